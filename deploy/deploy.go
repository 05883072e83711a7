// Package deploy holds the files from which `adminctl install` writes each daemon's service, and desktopd's app.
package deploy

import _ "embed" // For the files.

// Launchd is an agent's property list.
//
//go:embed launchd/agent.plist.tmpl
var Launchd string

// Systemd is a user unit.
//
//go:embed systemd/user.service.tmpl
var Systemd string

// DesktopInfo is the Info.plist of the app that holds desktopd on macOS.
//
//go:embed macos/Info.plist
var DesktopInfo []byte
