// Package deploy holds the templates from which `adminctl install` writes each daemon's service file.
package deploy

import _ "embed" // For the templates.

// Launchd is an agent's property list.
//
//go:embed launchd/agent.plist.tmpl
var Launchd string

// Systemd is a user unit.
//
//go:embed systemd/user.service.tmpl
var Systemd string
