package rig

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

//go:embed official/package.json official/package-lock.json official/*.mjs
var official embed.FS

// OfficialClient is the path of a script that uses the official TypeScript client,
// installed where the rig's user can read it.
func (r *Rig) OfficialClient(script string) string {
	r.T.Helper()
	dir, err := installOfficial()
	r.Must(err)
	return filepath.Join(dir, script)
}

var installOfficial = sync.OnceValues(func() (string, error) {
	sources, err := fs.Sub(official, "official")
	if err != nil {
		return "", err
	}
	return InstallNode(sources)
})

// InstallNode installs a Node project, where any user can read it, for as long as the suite runs.
func InstallNode(sources fs.FS) (string, error) {
	dir, err := os.MkdirTemp(BinDir(), "node-")
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(dir, sources); err != nil {
		return "", err
	}
	install := exec.Command("sh", "-c", "npm ci --ignore-scripts --prefer-offline --no-audit --no-fund && chmod -R a+rX .")
	install.Dir = dir
	if out, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing npm packages: %w\n%s", err, out)
	}
	return dir, nil
}
