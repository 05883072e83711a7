package deploy

import _ "embed" // For the property list.

// DesktopInfo is the Info.plist of the app that holds desktopd on macOS.
//
//go:embed macos/Info.plist
var DesktopInfo []byte
