package main

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Go links statically, and the notices quote each licence as its module does.
const lintianOverrides = `paddock: statically-linked-binary
paddock: copyright-file-contains-full-apache-2-license
paddock: copyright-not-using-common-license-for-apache2
`

// nfpmConfig is the part of nfpm's configuration that is used.
type nfpmConfig struct {
	Name            string        `json:"name"`
	Arch            string        `json:"arch"`
	Version         string        `json:"version"`
	VersionSchema   string        `json:"version_schema"`
	Section         string        `json:"section"`
	Maintainer      string        `json:"maintainer"`
	Description     string        `json:"description"`
	Homepage        string        `json:"homepage"`
	Depends         []string      `json:"depends"`
	Suggests        []string      `json:"suggests"`
	MTime           time.Time     `json:"mtime"`
	DisableGlobbing bool          `json:"disable_globbing"`
	Contents        []nfpmContent `json:"contents"`
}

type nfpmContent struct {
	Src      string `json:"src"`
	Dst      string `json:"dst"`
	FileInfo struct {
		Mode  fs.FileMode `json:"mode"`
		MTime time.Time   `json:"mtime"`
	} `json:"file_info"`
}

// debVersion sorts a pre-release before its release.
func (r release) debVersion() string { return strings.Replace(r.version, "-", "~", 1) }

// debian moves and adds files as Debian's policy wants them.
func (b build) debian() (tree, error) {
	files, err := b.prefix()
	if err != nil {
		return nil, err
	}
	own := "Paddock's source states no licence of its own.\n\n"
	if licence, err := os.ReadFile("LICENSE"); err == nil {
		own = string(licence) + "\n"
	}
	files = append(files,
		file{path: docDir + "/copyright", content: slices.Concat([]byte(own), b.notices.content)},
		file{path: "share/lintian/overrides/paddock", content: []byte(lintianOverrides)},
		file{path: docDir + "/changelog", content: fmt.Appendf(nil, "paddock (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n",
			b.debVersion(), b.maintainer, b.date.Format(time.RFC1123Z))})
	for i := range files {
		f := &files[i]
		f.path = strings.Replace(f.path, zshDir, "share/zsh/vendor-completions", 1)
		if strings.HasPrefix(f.path, "share/man/") || f.path == docDir+"/changelog" {
			f.path += ".gz"
			if f.content, err = compress(f.content, gzip.BestCompression); err != nil {
				return nil, err
			}
		}
	}
	return files.under("usr"), nil
}

// findNfpm builds it, once for packages that are made at the same time.
var findNfpm = sync.OnceValues(func() (string, error) {
	path, err := goCommand(".", nil, "tool", "-modfile=tools/nfpm/go.mod", "-n", "nfpm")
	return strings.TrimSpace(string(path)), err
})

func (b build) deb() (file, error) {
	files, err := b.debian()
	if err != nil {
		return file{}, err
	}
	dir, err := os.MkdirTemp("", "paddock-deb-")
	if err != nil {
		return file{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	config := nfpmConfig{
		Name: "paddock", Arch: b.arch, Version: b.debVersion(), VersionSchema: "none", Section: "devel",
		Maintainer: b.maintainer, Description: summary + "\n" + description, Homepage: b.homepage,
		Depends: []string{"bubblewrap (>= 0.8)", "git"}, Suggests: []string{"chromium", "libnotify-bin", "libsecret-tools", "openssh-client"},
		MTime: b.date, DisableGlobbing: true,
	}
	for _, f := range files {
		content := nfpmContent{Src: filepath.Join(dir, f.path), Dst: "/" + f.path}
		content.FileInfo.Mode, content.FileInfo.MTime = f.mode(), b.date
		config.Contents = append(config.Contents, content)
	}
	// JSON is YAML.
	encoded, err := json.Marshal(config)
	if err != nil {
		return file{}, err
	}
	if err := append(files, file{path: "nfpm.yaml", content: encoded}).write(dir); err != nil {
		return file{}, err
	}
	name := "paddock_" + b.version + "_" + b.arch + ".deb"
	nfpm, err := findNfpm()
	if err != nil {
		return file{}, err
	}
	if out, err := exec.Command(nfpm, "package", "--config", filepath.Join(dir, "nfpm.yaml"), "--target", filepath.Join(dir, name)).CombinedOutput(); err != nil {
		return file{}, fmt.Errorf("nfpm: %w\n%s", err, out)
	}
	return source(filepath.Join(dir, name), name)
}
