// Package version names the build.
package version

import (
	"cmp"
	"runtime/debug"
	"strings"
)

// stamp is set by the linker in a build made with make.
var stamp string

// Name is a semantic version with no leading v, or "dev" for a build that knows neither a tag nor a commit.
var Name = cmp.Or(stamp, recorded(), "dev")

// recorded is what `go build` notes of the clone that it runs in.
func recorded() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		if number, known := strings.CutPrefix(info.Main.Version, "v"); known {
			return number
		}
	}
	return ""
}
