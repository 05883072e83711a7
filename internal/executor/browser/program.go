package browser

import (
	"os"
	"path/filepath"
	"strings"

	"paddock/internal/fault"
)

// ProgramVariable names, in the executor's environment, the browser to run.
const ProgramVariable = "PADDOCK_BROWSER"

// Candidates lists the browsers to look for, best first: names on the PATH, and whole paths.
func Candidates(goos, home string) []string {
	if goos != "darwin" {
		// On Ubuntu, the Chromium names lead to a snap, which cannot start inside a sandbox.
		return []string{"google-chrome-stable", "google-chrome", "microsoft-edge", "brave-browser", "chromium", "chromium-browser"}
	}
	var programs []string
	for _, name := range []string{"Google Chrome", "Chromium", "Microsoft Edge", "Brave Browser"} {
		for _, dir := range []string{"/Applications", filepath.Join(home, "Applications")} {
			programs = append(programs, filepath.Join(dir, name+".app", "Contents", "MacOS", name))
		}
	}
	return programs
}

// ErrNotInstalled is the answer when no candidate is there.
var ErrNotInstalled = fault.New(fault.Unavailable, "no Chromium-family browser is installed outside the workspaces").
	WithHint("the operator can install Chrome, Chromium, Edge or Brave, or name one in the executor's " + ProgramVariable)

// programPaths are what a sandbox must show, beyond the system, for the program to run.
func programPaths(program string) []string {
	// Distributions' launchers read the first two, and an administrator's policies lie in all.
	shown := []string{"/etc/chromium", "/etc/chromium.d", "/etc/chromium-browser", "/etc/opt/chrome", "/etc/opt/edge", "/etc/brave", program}
	if resolved, err := filepath.EvalSymlinks(program); err == nil {
		if _, err := os.Stat(filepath.Join(filepath.Dir(resolved), "resources.pak")); err == nil {
			shown = append(shown, filepath.Dir(resolved))
		}
	}
	return shown
}

// disabledFeatures call home, connect where no page asked to, or keep pages out of the protocol's sight.
var disabledFeatures = []string{
	"AutofillServerCommunication", "BackForwardCache", "DestroyProfileOnBrowserClose", "DialMediaRouteProvider", "HttpsFirstBalancedModeAutoEnable",
	"HttpsUpgrades", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints", "PaintHolding", "Prerender2",
	"ProcessPerSiteUpToMainFrameThreshold", "Translate",
	// It builds a tab's compositor afresh for each page.
	"RenderDocument",
	// Each would start a process for every window, to draw an address bar that nobody sees.
	"WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "WebUIOmniboxPopup",
}

// flags is the command line after the program. No debugging port is ever opened.
func flags(profile, proxy string, visible, root bool) []string {
	all := []string{
		"--remote-debugging-pipe", "--user-data-dir=" + profile, "--no-startup-window", "--site-per-process",

		// The bypass rule takes the loopback off the list of what goes direct.
		"--proxy-server=http://" + proxy, "--proxy-bypass-list=<-loopback>", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--webrtc-ip-handling-policy=disable_non_proxied_udp", "--disable-quic",

		"--no-first-run", "--no-default-browser-check", "--disable-background-networking", "--disable-breakpad", "--disable-component-update",
		"--disable-component-extensions-with-background-pages", "--disable-default-apps", "--disable-domain-reliability", "--disable-extensions",
		"--disable-field-trial-config", "--disable-search-engine-choice-screen", "--disable-sync", "--no-pings",
		"--disable-features=" + strings.Join(disabledFeatures, ","),

		// The keyring is out of reach in a sandbox, and asks a person outside one.
		"--password-store=basic", "--use-mock-keychain",
	}
	if !visible {
		all = append(all, "--headless", "--mute-audio", "--hide-scrollbars", "--disable-gpu", "--deny-permission-prompts", "--window-size=1280,900",
			"--disable-background-timer-throttling", "--disable-backgrounding-occluded-windows", "--disable-renderer-backgrounding")
	}
	if root {
		all = append(all, "--no-sandbox") // It refuses to start otherwise.
	}
	return all
}
