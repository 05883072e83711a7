// Package version names the build.
package version

// Name is set by the linker in a build made with make.
var Name = "dev"
