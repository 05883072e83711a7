package main

import (
	"bytes"
	"debug/buildinfo"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"paddock/internal/adminctl"
	"paddock/internal/adminctl/install"
	"paddock/internal/manual"
	"paddock/internal/paths"
)

const (
	docDir      = "share/doc/paddock"
	noticesName = "THIRD-PARTY-NOTICES.txt"
	zshDir      = "share/zsh/site-functions"
)

// shipped is what the manual and the programs' hints refer to. It keeps its place relative to the README.
var shipped = []string{
	"README.md", "SECURITY.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE*", "docs/*.md", "docs/*.png", "docs/*.svg", "docs/*/*.png", "docs/*/*.svg",
	"deploy/apparmor/paddock-bwrap", "deploy/caddy/Caddyfile", "deploy/cloudflared/*.yml", "deploy/haproxy/*.cfg", "deploy/macos/*.sh", "deploy/systemd/*.service",
}

// build is the programs for one platform.
type build struct {
	release
	os, arch string
	programs tree
	notices  file
}

func (r release) load(dir string) (b build, err error) {
	b.release = r
	var packages []string
	settings := map[string]string{}
	for _, name := range paths.Programs {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return b, err
		}
		info, err := buildinfo.Read(bytes.NewReader(content))
		if err != nil {
			return b, fmt.Errorf("%s: %w", name, err)
		}
		for _, setting := range info.Settings {
			settings[setting.Key] = setting.Value
		}
		b.programs, packages = append(b.programs, file{name, content, true}), append(packages, info.Path)
		settings["go"] = info.GoVersion
	}
	b.os, b.arch = settings["GOOS"], settings["GOARCH"]
	linked, err := linkedModules(".", b.os, b.arch, settings["-tags"], packages)
	if err != nil {
		return b, err
	}
	b.notices, err = notices(settings["go"], linked)
	return b, err
}

func (b build) platform() string { return b.os + "_" + b.arch }

// archiveDir is the one directory at the top of the archive.
func (b build) archiveDir() string { return "paddock_" + b.version + "_" + b.platform() }

func (b build) archiveName() string { return b.archiveDir() + ".tar.gz" }

// prefix is what goes under an installation's prefix.
func (b build) prefix() (tree, error) {
	files := append(b.programs.under("bin"), tree{b.notices}.under(docDir)...)
	for _, page := range []manual.Page{adminctl.Manual(), manual.Gateway, manual.Executor, manual.Desktopd} {
		files = append(files, file{path: "share/man/man1/" + page.Program + ".1", content: b.man(page)})
	}
	for shell, name := range map[string]string{
		"bash": "share/bash-completion/completions/adminctl", "zsh": zshDir + "/_adminctl", "fish": "share/fish/vendor_completions.d/adminctl.fish",
	} {
		var script bytes.Buffer
		if err := adminctl.WriteCompletion(&script, shell); err != nil {
			return nil, err
		}
		files = append(files, file{path: name, content: script.Bytes()})
	}
	for _, pattern := range shipped {
		names, _ := fs.Glob(os.DirFS("."), pattern) // The patterns are well formed.
		for _, name := range names {
			f, err := source(name, path.Join(docDir, name))
			if err != nil {
				return nil, err
			}
			files = append(files, f)
		}
	}
	return files.sorted(), nil
}

// installable is an unpacked archive.
func (b build) installable() (tree, error) {
	files, err := b.prefix()
	if err != nil {
		return nil, err
	}
	script, err := source("deploy/install.sh", "install.sh")
	return append(files, script), err
}

func (b build) archive() (file, error) {
	files, err := b.installable()
	if err != nil {
		return file{}, err
	}
	content, err := files.under(b.archiveDir()).tarGz(b.date)
	return file{path: b.archiveName(), content: content}, err
}

// app is the one that `adminctl install` makes, before it is signed.
func (b build) app() (file, error) {
	files := tree{b.notices}.under("Contents/Resources")
	desktopd := b.programs[slices.Index(paths.Programs, paths.Desktopd)]
	for _, f := range install.AppFiles(desktopd.content) {
		files = append(files, file{f.Path, f.Content, f.Mode&0o100 != 0})
	}
	content, err := files.under(install.AppName).zip(b.date)
	return file{path: "paddock-desktop_" + b.version + "_" + b.platform() + ".zip", content: content}, err
}
