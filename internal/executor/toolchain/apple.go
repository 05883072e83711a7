package toolchain

import (
	"path/filepath"
	"strings"
)

// mktempScript stands in for macOS's mktemp, which prefers the account's shared
// temporary directory to TMPDIR. Jobs cannot write there.
const mktempScript = `#!/bin/sh
flags= prefix=
while getopts :dqut: option; do
	case $option in
	[dqu]) flags="$flags -$option" ;;
	t) prefix=$OPTARG ;;
	*) exec /usr/bin/mktemp "$@" ;;
	esac
done
shift $((OPTIND - 1))
if [ $# -eq 0 ] || [ -n "$prefix" ]; then
	set -- "${TMPDIR%/}/${prefix:-tmp}.XXXXXXXXXX" "$@"
fi
exec /usr/bin/mktemp $flags -- "$@"
`

// addAppleTools returns the directories that go before /usr/bin, where git, make,
// cc and python3 are xcrun shims that need services and files outside the sandbox.
func (s *survey) addAppleTools() []string {
	dirs := s.addDeveloperDir()
	if s.jobHome != "" {
		dirs = append(dirs, filepath.Dir(s.addOwnFile("bin/mktemp", mktempScript)))
	}
	// /usr/bin/java is a shim too.
	s.show("/Library/Java/JavaVirtualMachines")
	return dirs
}

// addDeveloperDir shows Xcode or the Command Line Tools, and returns their directories of programs.
func (s *survey) addDeveloperDir() []string {
	developer, ok := s.admit(s.locate("DEVELOPER_DIR",
		"/var/db/xcode_select_link", "/Applications/Xcode.app/Contents/Developer", "/Library/Developer/CommandLineTools"))
	if !ok {
		return nil
	}
	if strings.HasSuffix(developer, ".app") {
		developer = filepath.Join(developer, "Contents/Developer")
	}
	s.show(strings.TrimSuffix(developer, "/Contents/Developer"))
	s.env["DEVELOPER_DIR"] = developer
	// Without xcrun, the compilers learn of the SDK only from this.
	s.env.add(variables{"SDKROOT": s.locate("",
		filepath.Join(developer, "Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk"), filepath.Join(developer, "SDKs/MacOSX.sdk"))})
	var dirs []string
	for _, bin := range []string{"Toolchains/XcodeDefault.xctoolchain/usr/bin", "usr/bin"} {
		if dir := filepath.Join(developer, bin); isDir(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
