package toolchain

import (
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestADeniedProgramRunsByNoName(t *testing.T) {
	const ran, modules = ": #!/bin/sh\necho ran", "~/node/lib/node_modules"
	f := newFixture(t, runtime.GOOS,
		"~/bin/plain*"+ran, "~/bin/other*"+ran,
		"~/bin/native -> ~/.local/share/native/versions/1.0", "~/.local/share/native/versions/1.0*"+ran,
		"~/node/bin/agent -> ../lib/node_modules/@corp/agent/bin/cli", modules+"/@corp/agent/bin/cli*"+ran, modules+"/@corp/agent/dist/main*"+ran,
		modules+"/@corp/agent-linux-x64/agent*"+ran, modules+"/@corp/linter/cli*"+ran,
		"~/.pyenv/shims/snake*"+ran, "~/.pyenv/versions/3.12/bin/snake*"+ran, "~/.pyenv/versions/3.12/lib/python3.12/site-packages/snake/main*"+ran,
		"~/bin/mise*"+ran, "~/bin/shimmed -> mise", "~/apart/shown*"+ran)
	f.exposed = []string{"~/apart"}
	h := f.host("PATH=~/bin:~/node/bin:~/.pyenv/shims")
	byName := words("plain, native, agent, snake, shimmed, shown")
	byPath := words("~/bin/plain, ~/bin/native, ~/.local/share/native/versions/1.0, ~/node/bin/agent, ~/.pyenv/versions/3.12/bin/snake, ~/apart/shown, " + modules + "/@corp/agent/bin/cli")
	inPackage := words(modules + "/@corp/agent/dist/main, " + modules + "/@corp/agent-linux-x64/agent, ~/.pyenv/versions/3.12/lib/python3.12/site-packages/snake/main")
	bystanders := words("other, mise, " + modules + "/@corp/linter/cli")

	t.Run("denied", func(t *testing.T) {
		f := *f
		f.t, f.denied = t, append(slices.Clone(byName), "absent")
		run := f.jobs(h)
		for _, program := range slices.Concat(byName, byPath, inPackage) {
			explains := slices.Contains(byName, program) || slices.Contains(byPath, program) && runtime.GOOS == "linux"
			output, code := run("'" + f.expand(program) + "'")
			if code == 0 || output == "ran\n" || explains && !strings.Contains(output, f.expand("`adminctl workspace set '~/work/app' --allow-model-runtimes`")) {
				t.Errorf("%s: exit %d: %s", program, code, output)
			}
		}
		for _, program := range bystanders {
			if output, _ := run("'" + f.expand(program) + "'"); output != "ran\n" {
				t.Errorf("%s: %s", program, output)
			}
		}
		if output, code := run("command -v absent"); code == 0 {
			t.Errorf("a program that is not installed was found: %s", output)
		}
		if output, code := run(`rm -r "$HOME/.paddock/denied" && plain`); code == 0 || output == "ran\n" {
			t.Errorf("without the stand-ins on the PATH: exit %d: %s", code, output)
		}
	})
	run := f.jobs(h)
	for _, program := range slices.Concat(byName, byPath, inPackage) {
		if output, _ := run("'" + f.expand(program) + "'"); output != "ran\n" {
			t.Errorf("once allowed, %s: %s", program, output)
		}
	}
}

func TestAJobDoesNotChooseWhatIsDenied(t *testing.T) {
	f := newFixture(t, "linux", "~/bin/tool*", "~/work/other/bin/agent -> ~/bin/tool", "~/work/app/bin/agent -> ~/bin/tool")
	f.denied = []string{"agent"}
	if spec, _ := f.provision(f.host("PATH=~/work/app/bin:~/work/other/bin:~/bin")); len(spec.DenyPrograms) > 0 {
		t.Errorf("%q is denied", spec.DenyPrograms)
	}
}
