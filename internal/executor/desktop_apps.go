package executor

import (
	"path"
	"strings"
	"unicode"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

// appClass is a kind of app, with patterns for its executables and bundle ids in lower case.
type appClass struct{ what, patterns string }

var refusedApps = []appClass{
	{"a password manager", `*1password* com.agilebits.* *bitwarden* *keepass* *lastpass* *dashlane* *enpass* *nordpass* *roboform*
		*keepersecurity* keeperpasswordmanager *proton?pass* *strongbox* *macpass* *password* pwsafe qtpass secrets org.gnome.world.secrets
		seahorse kwallet* kleopatra *authenticator* *authy* com.apple.keychainaccess com.apple.ticket-viewer`},
	{"a system settings app", `com.apple.systempreferences* com.apple.settings* com.apple.*-settings* com.apple.preference*
		com.apple.controlcenter com.apple.directoryutility *control-center* systemsettings* kcmshell* gnome-tweaks dconf-editor
		xfce4-*settings* cinnamon-settings* lxqt-config* io.elementary.settings* io.elementary.switchboard cosmic-settings yast* users-admin
		nm-connection-editor`},
	{"an authentication dialog", `com.apple.securityagent com.apple.localauthentication* com.apple.coreauth* com.apple.loginwindow
		com.apple.usernotificationcenter com.apple.coreservices.uiagent com.apple.accessibility.universalaccessauthwarn com.apple.security.*
		com.apple.netauthagent com.apple.authkit* com.apple.authenticationservices* com.apple.screensaver* *polkit* *policykit* pkexec
		*pinentry* *askpass* gcr-prompter gksu* kdesu* lxqt-sudo *screensaver* *screenlock* *greeter* i3lock xsecurelock slock light-locker
		gnome-shell cinnamon xdg-desktop-portal*`},
	// One name would stand for any number of apps, password managers among them.
	{"a relay for other apps' windows", `xdg-dbus-proxy ssh sshd xwayland xwayland-satellite`},
	{"part of Paddock", `paddock-* paddock.desktopd adminctl`},
}

var hostApps = []appClass{
	{"a terminal", `*term *terminal* terminator terminology *konsole kgx ptyxis *alacritty *kitty *wezterm* *ghostty tilix guake yakuake
		foot *rxvt* st sakura tilda *tabby hyper co.zeit.hyper dev.warp.* com.googlecode.iterm2 *termius* putty`},
	{"an editor", `code code-* *codium* com.microsoft.vscode* cursor com.todesktop.* *windsurf* zed zed-editor dev.zed.* *sublime* *vim *vim.*
		neovide *emacs* *edit *editor* kate kwrite kdevelop geany mousepad pluma xed gnome-builder com.jetbrains.* idea* pycharm* goland* clion*
		webstorm* studio com.google.android.studio *eclipse* com.apple.dt.xcode com.apple.automator com.panic.nova com.macromates.*`},
	{"a file manager", `com.apple.finder *nautilus dolphin thunar nemo* caja pcmanfm* krusader doublecmd *forklift* com.cocoatech.pathfinder`},
	{"a launcher", `com.apple.spotlight com.apple.dock com.apple.shortcuts com.apple.siri com.raycast.* com.runningwithcrayons.* at.obdev.launchbar
		*launcher* krunner plasmashell rofi wofi dmenu albert *-panel lxpanel xfce4-appfinder xfdesktop openbox`},
	{"a program that runs any code", `python* pypy* perl* ruby* node nodejs gjs* java mono* dotnet electron* wine* wish* sh bash dash zsh org.python.*`},
}

func classOf(classes []appClass, app string) string {
	for _, class := range classes {
		for pattern := range strings.FieldsSeq(class.patterns) {
			if matched, _ := path.Match(pattern, app); matched {
				return class.what
			}
		}
	}
	return ""
}

// grantableApp gives an app's name as grants hold it, unless no grant may cover it.
func grantableApp(name string) (string, error) {
	app := strings.ToLower(strings.TrimSpace(name))
	if app == "" || app[0] == '-' || app[0] == '.' || strings.ContainsAny(app, "/*") || strings.ContainsFunc(app, unicode.IsControl) {
		return "", fault.New(fault.InvalidArgument, "%q is not an app's name", tool.Clip(name, 80)).
			WithHint("it is one executable's name, or on macOS a bundle id; desktop_observe with no app lists them")
	}
	if what := classOf(refusedApps, app); what != "" {
		return "", fault.New(fault.Denied, "%s is %s, which no grant can cover", app, what).WithHint("the operator must do this themselves")
	}
	return app, nil
}

func describeAppAccess(app, access string) []string {
	what := classOf(hostApps, app)
	switch {
	case access == accessObserve:
		return []string{"see the windows of " + app, "That is all that the app shows, as text and as pictures, except password fields."}
	case what != "":
		return []string{
			"control " + app + ", which is full host access",
			"It is " + what + ". Through it the client can run any command and reach any file as you, outside the sandbox.",
		}
	}
	return []string{
		"see and control " + app,
		"The client can do whatever you can in the app, outside the sandbox. That includes any file that it can open or save.",
	}
}
