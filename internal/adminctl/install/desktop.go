package install

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"paddock/deploy"
	"paddock/internal/fault"
	"paddock/internal/paths"
)

// MakeIdentity is the script that makes a lasting signer.
const MakeIdentity = "deploy/macos/make-identity.sh, in Paddock's source or its installed share/doc/paddock,"

// AdHoc is the signer for which macOS ties permissions to the very bytes of the program.
const AdHoc = "-"

// AppName is the directory of the app that holds desktopd on macOS.
const AppName = "Paddock Desktop.app"

// signTimeout leaves the operator time to find the keychain's password, which macOS asks for.
const signTimeout = 10 * time.Minute

const appProgram = "Contents/MacOS/" + paths.Desktopd

// AppFile lies within that app.
type AppFile struct {
	Path    string
	Content []byte
	Mode    fs.FileMode
}

// AppFiles are the whole app, before it is signed.
func AppFiles(desktopd []byte) []AppFile {
	return []AppFile{{"Contents/Info.plist", deploy.DesktopInfo, 0o644}, {appProgram, desktopd, 0o755}}
}

func (m Manager) bundle() string { return filepath.Join(string(m.State), AppName) }

func (m Manager) signerFile() string { return filepath.Join(string(m.State), "desktop-signer") }

// Desktopd is the daemon for the built program. On macOS it runs from an app, since System Settings lists no bare program.
func (m Manager) Desktopd(built string) Daemon {
	if m.OS != "darwin" {
		return Daemon{Program: built}
	}
	return Daemon{Program: filepath.Join(m.bundle(), appProgram)}
}

// Signer is the identity that last signed the app.
func (m Manager) Signer() string {
	saved, _ := os.ReadFile(m.signerFile())
	return cmp.Or(string(saved), AdHoc)
}

// Bundle makes that app and signs it, with the last signer unless another is named. If it fails, the old app stays.
func (m Manager) Bundle(ctx context.Context, built, signer string) error {
	signer = cmp.Or(signer, m.Signer())
	program, err := os.ReadFile(built)
	if err != nil {
		return err
	}
	temp, err := os.MkdirTemp(string(m.State), ".app-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	app := filepath.Join(temp, AppName)
	for _, file := range AppFiles(program) {
		path := filepath.Join(app, file.Path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), paths.Replace(path, file.Content, file.Mode)); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, signTimeout)
	defer cancel()
	// The hardened runtime keeps another program from loading code into it, and so from using its permissions.
	if output, err := m.Run(ctx, "/usr/bin/codesign", "--force", "--options", "runtime", "--timestamp=none", "--sign", signer, app); err != nil {
		return fault.New(fault.Unavailable, "cannot sign desktopd as %q (%v): %.300s", signer, err, strings.Join(strings.Fields(output), " ")).
			WithHint("`security find-identity -p codesigning` lists your identities, and %s makes one", MakeIdentity)
	}
	if err := os.RemoveAll(m.bundle()); err != nil {
		return err
	}
	return errors.Join(os.Rename(app, m.bundle()), paths.Replace(m.signerFile(), []byte(signer), 0o600))
}
