package manage_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"paddock/internal/fault"
)

// tarOf makes a tar of entries written as "name", "dir/", "link -> target", "hard => file" or "device!".
func (f fixture) tarOf(entries ...string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		header := &tar.Header{Name: entry, Mode: 0o4755, Format: tar.FormatPAX}
		switch words := strings.Fields(entry); {
		case len(words) == 3:
			header.Name, header.Linkname = words[0], words[2]
			header.Typeflag = map[string]byte{"->": tar.TypeSymlink, "=>": tar.TypeLink}[words[1]]
		case strings.HasSuffix(entry, "!"):
			header.Typeflag = tar.TypeChar
		case entry == "pax_global_header":
			header = &tar.Header{Name: entry, Typeflag: tar.TypeXGlobalHeader, PAXRecords: files{"comment": "commit"}}
		case !strings.HasSuffix(entry, "/"):
			header.Size = 1
		}
		f.must(w.WriteHeader(header))
		_, err := w.Write([]byte("x")[:header.Size])
		f.must(err)
	}
	f.must(w.Close())
	return out.String()
}

// zipOf takes the same notation, without hard links.
func (f fixture) zipOf(entries ...string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, entry := range entries {
		name, content, isLink := strings.Cut(entry, " -> ")
		header := &zip.FileHeader{Name: name}
		switch {
		case isLink:
			header.SetMode(fs.ModeSymlink | 0o777)
		case strings.HasSuffix(name, "!"):
			header.SetMode(fs.ModeDevice)
		case !strings.HasSuffix(name, "/") && !strings.HasSuffix(name, `\`):
			content = "x"
		}
		file, err := w.CreateHeader(header)
		f.must(err)
		_, err = io.WriteString(file, content)
		f.must(err)
	}
	f.must(w.Close())
	return out.String()
}

func TestPackAndUnpack(t *testing.T) {
	want := files{"src/run.sh": "#!", "src/caf\u00e9/empty/": "", "src/sub/link": "-> ../run.sh", "src/" + strings.Repeat("long", 50): ""}
	for _, name := range []string{"a.zip", "a.tar", "a.tar.gz", "A.TGZ"} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, want)
			f.Write("src/.env", marker)
			f.must(os.Chmod(f.Path("src/run.sh"), 0o700))
			packed := f.do("pack src src/" + name)
			unpacked := f.do("unpack src/" + name + " out/here")
			if packed.GetNote() != "left out: src/.env (hidden)" || packed.GetEntries() != 7 || unpacked.GetEntries() != 7 {
				t.Errorf("the replies are %v and %v", packed, unpacked)
			}
			f.holds("out/here", want)
			f.hasMode("out/here/src/run.sh", 0o700)
			f.refuses("pack src src/"+name, fault.Conflict)
		})
	}
}

func TestPackTheRootOrOneFile(t *testing.T) {
	f := setUp(t, files{"d/a": "a"})
	for _, command := range []string{"pack . all.zip", "pack d/a one.tar", "unpack all.zip all", "unpack one.tar one"} {
		f.do(command)
	}
	f.holds("all", files{"d/a": "a"})
	f.holds("one", files{"a": "a"})
	f.refuses("pack d new/d.rar", fault.InvalidArgument, ".tar.gz")
	f.refuses("pack d new/d.tar.bz2", fault.InvalidArgument, "not made")
}

func TestTheSystemsTarAgrees(t *testing.T) {
	tree := files{"a": "a", "sub/link": "-> ../a"}
	f := setUp(t, files{"src/a": "a", "src/sub/link": "-> ../a", "theirs/": ""})
	f.do("pack src ours.tar.gz")
	for _, args := range []string{"-xzf ours.tar.gz -C theirs", "-czf made.tgz -C src ."} {
		command := exec.Command("tar", strings.Fields(args)...)
		command.Dir, command.Env = f.Root, append(os.Environ(), "COPYFILE_DISABLE=1")
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("tar %s: %v\n%s", args, err, out)
		}
	}
	f.do("unpack made.tgz ours")
	f.holds("theirs/src", tree)
	f.holds("ours", tree)
}

func TestArchivesAsPeopleMakeThem(t *testing.T) {
	f := setUp(t, nil)
	bzipped, err := os.ReadFile("testdata/hello.tar.bz2")
	f.must(err)
	for name, c := range map[string]struct {
		content string
		want    files
	}{
		"git.tar":     {f.tarOf("pax_global_header", "./", "./d/a", "./d/", "b => ./d/a", "d/up -> ./../b"), files{"d/a": "x", "b": "x", "d/up": "-> ./../b"}},
		"windows.zip": {f.zipOf(`d\`, `d\sub\a.txt`, "caf\x82"), files{"d/sub/a.txt": "x", "caf\u00e9": "x"}},
		"finder.zip":  {f.zipOf("d/", "d/a", "__MACOSX/", "__MACOSX/d/._a"), files{"d/a": "x"}},
		"empty.zip":   {f.zipOf(), files{}},
		"old.tar.bz2": {string(bzipped), files{"hello.txt": "hello\n"}},
	} {
		f.Write(name, c.content)
		f.do("unpack " + name + " " + name + ".d")
		f.holds(name+".d", c.want)
	}
	if info, err := os.Stat(f.Path("git.tar.d/b")); err != nil || info.Mode()&fs.ModeSetuid != 0 {
		t.Errorf("%v, %v", info, err)
	}
}

func TestUnpackIntoAnExistingDirectory(t *testing.T) {
	f := setUp(t, files{"d/mine": "mine", "d/link": "-> ../other", "other/": ""})
	f.Write("clash.tar", f.tarOf("a", "d/b", "d/mine"))
	f.Write("through.tar", f.tarOf("a", "d/link/x"))
	f.Write("fine.tar", f.tarOf("a", "d/b", "d/new/c"))
	f.refuses("unpack clash.tar .", fault.Conflict, "d/mine")
	f.refuses("unpack through.tar .", fault.Conflict, "d/link")
	f.refuses("unpack fine.tar d/mine", fault.Conflict)
	f.do("unpack fine.tar .")
	for _, name := range []string{"clash.tar", "through.tar", "fine.tar"} {
		f.do("delete " + name)
	}
	f.holds(".", files{"a": "x", "d/b": "x", "d/new/c": "x", "d/mine": "mine", "d/link": "-> ../other", "other/": ""})
}

func TestUnsafeArchivesAreRefusedWhole(t *testing.T) {
	f := setUp(t, files{"existing/mine": "", "../outside": marker})
	refused := func(name, content string) {
		t.Helper()
		f.Write(name, content)
		f.refuses("unpack "+name+" new/dir", fault.Denied)
		f.refuses("unpack "+name+" existing", fault.Denied)
	}
	for _, entries := range [][]string{
		{"../escaped"}, {"d/../../escaped"}, {f.Path("../escaped")}, {"l -> .."}, {"d/l -> ../../x"}, {"l -> " + f.Path("../outside")},
		{"d/up -> ..", "l -> d/up/.."}, {"d/", "l -> d", "l/through"}, {"l -> first", "l"}, {"first"}, {"first/x"}, {"first/"}, {"null!"},
		{".git/config"}, {"d/.vscode/tasks.json"}, {"d/.MCP.json"}, {".env"}, {"d/tasks.json", ".vscode -> d"},
		{"node_modules/r/HEAD", "node_modules/r/objects/x", "node_modules/r/refs/"},
	} {
		entries = append([]string{"first"}, entries...)
		refused("bad.tar", f.tarOf(entries...))
		refused("bad.zip", f.zipOf(entries...))
	}
	refused("bad.tar", f.tarOf("hard => ../outside"))
	refused("bad.tar", f.tarOf("hard => mine"))
	refused("bad.zip", f.zipOf(`..\escaped`))
	refused("bad.zip", f.zipOf(`C:\escaped`))
	f.Write("tasks.tar", f.tarOf("tasks.json"))
	f.refuses("unpack tasks.tar .vscode", fault.Denied)
	f.do("unpack tasks.tar plain")
	f.Write("deep.tar", f.tarOf(strings.Repeat("d/", 200)+"x"))
	f.refuses("unpack deep.tar new", fault.InvalidArgument, "deep")
}

func TestDamagedAndHugeArchives(t *testing.T) {
	f := setUp(t, files{"d/a": strings.Repeat("text ", 1000)})
	for i, name := range []string{"a.zip", "a.tar", "a.tgz"} {
		f.do("pack d " + name)
		whole := f.Read(name)
		f.Write(name, whole[:len(whole)/2])
		f.refuses(fmt.Sprint("unpack ", name, " out", i), fault.InvalidArgument, "damaged")
	}
	var bomb bytes.Buffer
	zipped := gzip.NewWriter(&bomb)
	f.must(tar.NewWriter(zipped).WriteHeader(&tar.Header{Name: "zeros", Size: 1 << 30}))
	f.must(zipped.Close())
	f.Write("bomb.tgz", bomb.String())
	f.refuses("unpack bomb.tgz out", fault.TooLarge, "128 MiB")
}
