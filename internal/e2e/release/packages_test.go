//go:build release

package release

import (
	"archive/zip"
	"debug/buildinfo"
	"embed"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"howett.net/plist"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
)

const (
	notices = "THIRD-PARTY-NOTICES.txt"
	// registryModule holds the schema of server.json.
	registryModule = "github.com/modelcontextprotocol/registry@v1.7.0"
)

//go:embed package.json package-lock.json resolve.mjs
var project embed.FS

// wantNotices compares a notices file with what the linker says that the programs hold.
func wantNotices(t *testing.T, text, platform string, programs ...string) {
	t.Helper()
	wantIn(t, text, "The Go runtime and standard library, "+runtime.Version(), "The Go Authors", "gitleaks", "Zachary Rice")
	for _, program := range programs {
		info := rig.Must(buildinfo.ReadFile(program))
		goos, goarch, _ := strings.Cut(platform, "_")
		wantIn(t, info.String(), "GOOS="+goos, "GOARCH="+goarch)
		for _, dep := range info.Deps {
			wantIn(t, text, "\n"+dep.Path+" "+dep.Version+"\n\n--- ")
		}
	}
	if strings.Contains(text, "ebitengine/purego") != strings.HasPrefix(platform, "darwin") || strings.Contains(text, "pgregory.net/rapid") {
		t.Errorf("the notices for %s name a module that is not linked", platform)
	}
}

func programsIn(dir string) (programs []string) {
	for _, name := range paths.Programs {
		programs = append(programs, filepath.Join(dir, name))
	}
	return programs
}

func testNotices(t *testing.T, dist string) {
	t.Helper()
	for _, platform := range platforms("") {
		dir := t.TempDir()
		run(t, dir, "tar", "-xzf", filepath.Join(dist, "paddock_"+version+"_"+platform+".tar.gz"), "--strip-components=1")
		wantNotices(t, read(dir, "share/doc/paddock", notices), platform, programsIn(filepath.Join(dir, "bin"))...)
	}
}

func testApp(t *testing.T, dist string) {
	t.Helper()
	for _, platform := range platforms("darwin_") {
		dir := t.TempDir()
		run(t, dir, "unzip", "-q", filepath.Join(dist, "paddock-desktop_"+version+"_"+platform+".zip"))
		contents := filepath.Join(dir, "Paddock Desktop.app/Contents")
		var info struct{ CFBundleExecutable string }
		rig.Must(plist.Unmarshal([]byte(read(contents, "Info.plist")), &info))
		program := filepath.Join(contents, "MacOS", info.CFBundleExecutable)
		if mode := rig.Must(os.Stat(program)).Mode(); mode != 0o755 {
			t.Errorf("the app's program has the mode %v", mode)
		}
		wantNotices(t, read(contents, "Resources", notices), platform, program)
	}
}

func testDeb(t *testing.T, dist string) {
	t.Helper()
	for _, platform := range platforms("linux_") {
		arch := strings.TrimPrefix(platform, "linux_")
		r, name := rig.New(t), "paddock_"+version+"_"+arch+".deb"
		wantIn(t, run(t, dist, "dpkg-deb", "--field", name), "Version: "+version+"\n", "Architecture: "+arch, "Depends: bubblewrap (>= 0.8), git\n")
		for line := range strings.Lines(run(t, dist, "dpkg-deb", "--contents", name)) {
			if mode, rest, _ := strings.Cut(line, " "); !strings.HasPrefix(rest, "root/root") || mode[1:] != "rwxr-xr-x" && mode != "-rw-r--r--" {
				t.Errorf("the package has %s", line)
			}
		}
		root := filepath.Join(r.Home, "unpacked")
		run(t, dist, "dpkg-deb", "--extract", name, root)
		r.Bin = filepath.Join(root, "usr/bin")
		wantIn(t, filesIn(t, root), "usr/share/man/man1/adminctl.1.gz", "usr/share/zsh/vendor-completions/_adminctl")
		wantNotices(t, read(root, "usr/share/doc/paddock/copyright"), platform, programsIn(r.Bin)...)
		if host == platform {
			doWork(r)
		}
	}
}

func testFormula(t *testing.T, dist string) {
	t.Helper()
	run(t, dist, "ruby", "-wc", "paddock.rb")
	formula := strings.Join(strings.Fields(read(dist, "paddock.rb")), " ")
	macos, linux, _ := strings.Cut(formula, "on_linux do")
	for _, platform := range platforms("") {
		goos, arch, _ := strings.Cut(platform, "_")
		name := "paddock_" + version + "_" + platform + ".tar.gz"
		wantIn(t, map[string]string{"darwin": macos, "linux": linux}[goos],
			map[string]string{"amd64": "on_intel", "arm64": "on_arm"}[arch]+` do url "`+base+name+`" sha256 "`+sum(dist, name)+`"`)
	}
	// It must install all of the archive but the script, and nothing that is not there.
	files, top := run(t, dist, "tar", "-tzf", "paddock_"+version+"_"+host+".tar.gz"), "paddock_"+version+"_"+host+"/"
	left := files
	for _, match := range regexp.MustCompile(`\.install (?:Dir\[)?"([^"*]+)`).FindAllStringSubmatch(formula, -1) {
		wantIn(t, files, top+match[1])
		left = regexp.MustCompile(regexp.QuoteMeta(top+match[1])+`.*\n`).ReplaceAllString(left, "")
	}
	wantEqual(t, left, top+"install.sh\n")
}

func testBundle(t *testing.T, dist string) {
	t.Helper()
	r, node := rig.New(t), rig.Must(rig.InstallNode(project))
	t.Cleanup(func() { r.Must(os.RemoveAll(node)) })
	bundle := rig.Must(zip.OpenReader(filepath.Join(dist, "paddock_"+version+".mcpb")))
	defer func() { r.Must(bundle.Close()) }()
	// As Claude Desktop does: with a space in the path, and no execute bit.
	dir := filepath.Join(r.Home, "Claude Extensions/paddock")
	for _, f := range bundle.File {
		r.Must(os.Chmod(r.Write(filepath.Join(dir, f.Name), string(rig.Must(fs.ReadFile(bundle, f.Name)))), 0o600)) //nolint:gosec // The test made this archive.
	}
	for _, platform := range platforms("") {
		wantNotices(t, read(dir, "server", platform, notices), platform, programsIn(filepath.Join(dir, "server", platform))...)
	}
	run(t, node, "node", "node_modules/.bin/mcpb", "validate", filepath.Join(dir, "manifest.json"))

	second := r.Mkdir(filepath.Join(r.Home, "my notes"))
	var argv []string
	r.Must(json.Unmarshal([]byte(run(t, node, "node", "resolve.mjs", dir, r.Workspace, second)), &argv))
	server := r.Command(argv[0], argv[1:]...)
	server.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"job_run","arguments":` +
		`{"workspace":"` + second + `","command":"echo $((6 * 7)) | tee answer"}}}` + "\n")
	wantIn(t, string(rig.Must(server.Output())), `\n42\n`)
	wantIn(t, read(second, "answer"), "42")
	r.Bin = filepath.Join(dir, "server", host)
	doWork(r)
}

func testListing(t *testing.T, dist string) {
	t.Helper()
	var module struct{ Dir string }
	if err := json.Unmarshal([]byte(run(t, t.TempDir(), "go", "mod", "download", "-json", registryModule)), &module); err != nil {
		t.Fatal(err)
	}
	const revision = "2025-12-11"
	schema := rig.Must(jsonschema.NewCompiler().Compile(filepath.Join(module.Dir, "internal/validators/schemas", revision+".json")))
	validate := func(text string) error {
		return schema.Validate(rig.Must(jsonschema.UnmarshalJSON(strings.NewReader(text))))
	}
	listing, bundle := read(dist, "server.json"), "paddock_"+version+".mcpb"
	if err := validate(listing); err != nil {
		t.Error(err)
	}
	if validate(strings.Replace(listing, "com.example/", "", 1)) == nil {
		t.Error("the schema takes a name with no namespace")
	}
	wantIn(t, listing, "/"+revision+"/", base+bundle, sum(dist, bundle))
}
