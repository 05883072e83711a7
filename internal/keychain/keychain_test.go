package keychain

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/pb"
)

// security imitates the macOS tool, with a file for each item. Like it, `-i` succeeds whatever its command does.
const security = `#!/bin/sh
cd "$(dirname "$0")"
echo "$@" >> arguments
case $1 in
-i) read -r verb update s service a account x digits
	[ "$verb $update $s $a $x" = "add-generic-password -U -s -a -X" ] && [ ! -e locked ] || exit 0
	python3 -c 'import sys; print(bytes.fromhex(sys.argv[1]).decode())' "$digits" > "$service.$account" ;;
find-generic-password) [ "$2 $4 $6" = "-s -a -w" ] && cat "$3.$5" || exit 44 ;;
delete-generic-password) rm "$3.$5" || exit 44 ;;
*) exit 2 ;;
esac
`

func TestTheMacOSKeychain(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	k, err := Open("darwin", os.Environ(), nil)
	must(err)
	k.Program = filepath.Join(dir, "security")
	must(os.WriteFile(k.Program, []byte(security), 0o700))
	s, secret := &pb.Service{Name: "api", Url: "https://a.test/v1"}, `sk "quoted" $(x) \`+strings.Repeat("long", 50)
	missing := func(s *pb.Service) {
		t.Helper()
		if _, err := k.Get(ctx, s); err == nil || !strings.Contains(err.Error(), "no secret") {
			t.Errorf("%v: %v", s, err)
		}
	}

	missing(s)
	must(k.Set(ctx, s, secret))
	if got, err := k.Get(ctx, s); got != secret {
		t.Errorf("got %q, %v", got, err)
	}
	missing(&pb.Service{Name: "api", Url: "https://b.test/v1"})
	if k.Set(ctx, s, "two\nlines") == nil {
		t.Error("two lines were stored")
	}
	must(os.WriteFile(filepath.Join(dir, "locked"), nil, 0o600))
	if k.Set(ctx, s, "another") == nil {
		t.Error("a locked keychain seemed to take a secret")
	}
	must(k.Delete(ctx, s))
	must(k.Delete(ctx, s))
	missing(s)
	arguments, err := os.ReadFile(filepath.Join(dir, "arguments"))
	if err != nil || strings.Contains(string(arguments), "long") || strings.Contains(string(arguments), "6c6f6e67") {
		t.Errorf("the secret was in a command line: %s, %v", arguments, err)
	}
}
