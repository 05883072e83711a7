package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"paddock/internal/paths"
)

var (
	licenceName = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying)([._-].*)?$`)
	// Some licences ask for these to be passed on too.
	companionName = regexp.MustCompile(`(?i)^(notice|patents|copyright)(\.(txt|md))?$`)
)

// module is somebody else's work that the programs hold.
type module struct {
	Path, Version, Dir string
	Main               bool
	// used are the directories of its linked packages, which may have licences of their own.
	used []string
}

func goCommand(dir string, env []string, args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return out, nil
}

// linkedModules are those that packages import on one platform.
func linkedModules(dir, goos, goarch, tags string, packages []string) (map[string]module, error) {
	out, err := goCommand(dir, []string{"GOOS=" + goos, "GOARCH=" + goarch, "CGO_ENABLED=0"},
		append([]string{"list", "-deps", "-json=Dir,Module", "-tags=" + tags}, packages...)...)
	modules := map[string]module{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		var pkg struct {
			Dir    string
			Module *module
		}
		if err = decoder.Decode(&pkg); pkg.Module != nil && !pkg.Module.Main {
			pkg.Module.used = slices.Concat(modules[pkg.Module.Path].used, []string{pkg.Dir})
			modules[pkg.Module.Path] = *pkg.Module
		}
	}
	return modules, err
}

// texts are a module's licences, each under its file's name.
func (m module) texts() (string, error) {
	dirs := map[string]bool{m.Dir: true}
	for _, dir := range m.used {
		for ; paths.Within(dir, m.Dir); dir = filepath.Dir(dir) {
			dirs[dir] = true
		}
	}
	var out strings.Builder
	licensed := false
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return "", err
		}
		for _, entry := range entries {
			name, isLicence := filepath.Join(dir, entry.Name()), licenceName.MatchString(entry.Name())
			if entry.IsDir() || filepath.Ext(name) == ".go" || !isLicence && !companionName.MatchString(entry.Name()) {
				continue
			}
			text, err := os.ReadFile(name)
			if err != nil {
				return "", err
			}
			licensed = licensed || isLicence && dir == m.Dir && len(bytes.TrimSpace(text)) > 0
			fmt.Fprintf(&out, "\n--- %s\n\n%s\n", strings.TrimPrefix(name, m.Dir+"/"), bytes.Trim(text, "\r\n"))
		}
	}
	if !licensed {
		return "", fmt.Errorf("%s %s has no licence file, so it cannot be shipped", m.Path, m.Version)
	}
	return out.String(), nil
}

func notices(goVersion string, linked map[string]module) (file, error) {
	var rules module
	found, err := goCommand("tools/secretrules", nil, "mod", "download", "-json", "github.com/zricethezav/gitleaks/v8")
	if err == nil {
		err = json.Unmarshal(found, &rules)
	}
	if err != nil {
		return file{}, err
	}
	rules.Version += ", whose rules tell secrets in a job's output"
	// Distributions move the toolchain's own copy of these files, and this module has the same ones.
	runtime := module{Path: "The Go runtime and standard library,", Version: goVersion, Dir: linked["golang.org/x/sys"].Dir}
	modules := []module{runtime, rules}
	for _, path := range slices.Sorted(maps.Keys(linked)) {
		modules = append(modules, linked[path])
	}
	out := bytes.NewBufferString("Paddock's programs for this platform hold the following work of others, under these terms.\n")
	for _, m := range modules {
		texts, err := m.texts()
		if err != nil {
			return file{}, err
		}
		fmt.Fprintf(out, "\n%s\n%s %s\n%s", strings.Repeat("=", 80), m.Path, m.Version, texts)
	}
	return file{path: noticesName, content: out.Bytes()}, nil
}
