package libsystem

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func build(t *testing.T, flags ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "fake.so")
	if output, err := exec.Command("gcc", append(flags, "-shared", "-fPIC", "-o", file, "testdata/fake.c")...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return file
}

func TestBindings(t *testing.T) {
	const known, unknown = 42, 43
	for stackVariadics, flag := range map[bool]string{false: "-DSKIPPED=0", true: "-DSKIPPED=5"} {
		l, err := Open(build(t, flag), stackVariadics)
		if err != nil {
			t.Fatal(err)
		}
		for path, want := range map[string]bool{"/marker": true, "/guard": false} {
			if got, err := l.MayRead(known, path); got != want || err != nil {
				t.Errorf("%s: MayRead(%s) = %t, %v", flag, path, got, err)
			}
		}
		if bytes, err := l.Footprint(known); bytes != 5<<32 || err != nil {
			t.Errorf("Footprint = %d, %v", bytes, err)
		}
		if l.LookUpService("open") != nil || l.ReadArguments(known) != nil {
			t.Error("an allowed call failed")
		}
		_, checked := l.MayRead(unknown, "/marker")
		_, measured := l.Footprint(unknown)
		if checked == nil || measured == nil || l.LookUpService("closed") == nil || l.ReadArguments(unknown) == nil {
			t.Error("a refused call succeeded")
		}
	}
}

func TestAMissingFunctionIsAnError(t *testing.T) {
	_, err := Open(build(t, "-DSKIPPED=0", "-Dsandbox_check=renamed"), false)
	if err == nil || !strings.Contains(err.Error(), "sandbox_check") {
		t.Errorf("got %v", err)
	}
}
