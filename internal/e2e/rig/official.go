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
	dir, err := os.MkdirTemp(BinDir(), "official-")
	if err != nil {
		return "", err
	}
	sources, err := fs.Sub(official, "official")
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(dir, sources); err != nil {
		return "", err
	}
	install := exec.Command("sh", "-c", "npm ci --ignore-scripts --prefer-offline --no-audit --no-fund && chmod -R a+rX .")
	install.Dir = dir
	if out, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing the official client: %w\n%s", err, out)
	}
	return dir, nil
})
