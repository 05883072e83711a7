package patch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"paddock/internal/executor/charset"
	"paddock/internal/executor/edit"
	"paddock/internal/fault"
)

const header = "--- a/f\n+++ b/f\n"

// patched applies every section of a patch to one text.
func patched(raw, text string) (string, error) {
	files, err := Parse(text)
	if err != nil {
		return "", err
	}
	named, _ := charset.Lookup("")
	doc, err := edit.Open("f", []byte(raw), named)
	if err != nil {
		return "", err
	}
	for _, file := range files {
		if err := Apply(doc, file.Hunks); err != nil {
			return "", err
		}
	}
	result, err := doc.Bytes()
	return string(result), err
}

func TestFormsOfOnePatch(t *testing.T) {
	const before, after, body = "one\n\ntwo\nthree\n", "one\n\n2\nthree\n", " one\n \n-two\n+2\n three\n"
	const clean = header + "@@ -1,4 +1,4 @@\n" + body
	for name, text := range map[string]string{
		"clean":             clean,
		"no final newline":  strings.TrimSuffix(clean, "\n"),
		"counts too small":  header + "@@ -1,1 +1,1 @@\n" + body,
		"counts end early":  header + "@@ -1,3 +1,2 @@\n" + body,
		"counts too large":  header + "@@ -70,9 +70,12 @@\n" + body + "\n\n",
		"bare":              header + "@@\n" + body,
		"dots":              header + "@@ ... @@\n" + body,
		"no hunk header":    header + body,
		"lost blank space":  header + "@@\n one\n\n-two\n+2\n three\n",
		"lost every space":  header + "@@\none\n\n-two\n+2\nthree\n",
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":               charset.BOM + clean,
		"indented":          "1. Apply:\n   " + strings.ReplaceAll(clean, "\n", "\n   "),
		"fenced":            "Here:\n- a list\n\n```diff\n" + clean + "```\n- renames two\n\n---\nDone.\n",
		"prose and a list":  header + "@@\n" + body + "\nThis patch:\n- renames two\n",
		"a list at once":    clean + "\n- renames two\n",
		"mail":              "Subject: x\n\n---\n f | 2 +-\n\ndiff --git a/f b/f\nindex 1..2 100644\n" + clean + "-- \n2.39.0\n\n",
		"envelope":          "*** Begin Patch\n*** Update File: f\n@@\n" + body + "*** End Patch\n",
		"envelope, no @@":   "*** Begin Patch\r\n*** Update File: f\r\n" + strings.ReplaceAll(body, "\n", "\r\n") + "*** End of File\r\n*** End Patch",
		"envelope, headers": "*** Begin Patch\n*** Update File: f\n" + clean + "*** End Patch\n",
		"twice":             header + "@@ -3,2 +3,2 @@\n-two\n+too\n" + header + "@@\n-too\n+2\n",
	} {
		for _, ending := range []string{"\n", "\r\n"} {
			got, err := patched(strings.ReplaceAll(before, "\n", ending), text)
			if got != strings.ReplaceAll(after, "\n", ending) {
				t.Errorf("%s, with %q: got %q, %v", name, ending, got, err)
			}
		}
	}
}

func TestApply(t *testing.T) {
	const (
		bom       = charset.BOM
		noNewline = "\\ No newline at end of file\n"
		twins     = "def a():\n  x\n  y\n\n\n\n\ndef b():\n  x\n  y\n"
		second    = "def a():\n  x\n  y\n\n\n\n\ndef b():\n  x\n  z\n"
		xyz       = "   x\n-  y\n+  z\n"
	)
	for name, c := range map[string]struct{ raw, hunks, want string }{
		"a number breaks a tie":   {twins, "@@ -9,2 +9,2 @@\n" + xyz, second},
		"a near number does":      {twins, "@@ -11,2 +11,2 @@\n" + xyz, second},
		"an anchor does":          {twins, "@@ def b():\n" + xyz, second},
		"the start of an anchor":  {twins, "@@ -5,2 +5,2 @@ def b\n" + xyz, second},
		"the end of the file":     {twins, "@@\n" + xyz + "*** End of File\n", second},
		"an earlier hunk does":    {twins, "@@\n def b():\n@@\n" + xyz, second},
		"two hunks, two places":   {"x\n-\nx\n", "@@\n-x\n+1\n@@\n-x\n+2\n", "1\n-\n2\n"},
		"nested anchors":          {"A\nf\nx\nB\ng\nx\nf\nx\n", "@@ B\n@@ f\n-x\n+y\n", "A\nf\nx\nB\ng\nx\nf\ny\n"},
		"context beats a number":  {"a\nb\nc\n", "@@ -1 +1 @@\n-c\n+C\n", "a\nb\nC\n"},
		"out of order":            {"a\nb\nc\n", "@@\n-c\n+C\n@@\n-a\n+A\n", "A\nb\nC\n"},
		"shared context":          {"a\nb\nc\n", "@@\n-a\n+A\n b\n@@\n b\n-c\n+C\n", "A\nb\nC\n"},
		"no context, by number":   {"a\nb\n", "@@ -1,0 +2 @@\n+x\n", "a\nx\nb\n"},
		"no context, by anchor":   {"a\nb\n", "@@ a\n+x\n", "a\nx\nb\n"},
		"dashes":                  {"-- old\nx\n", "@@\n--- old\n+++ new\n x\n", "++ new\nx\n"},
		"dashes, counted":         {"-- x\ny\n", "@@ -1,2 +1,2 @@\n--- x\n+++ x\n y\n", "++ x\ny\n"},
		"a removed rule and item": {"a\n\n--\n b\n", "@@\n a\n\n---\n- b\n", "a\n\n"},
		"a block comment":         {"a\n\n/*\n * b\n */\n", "@@\n-a\n+A\n\n/*\n- * b\n  */\n", "A\n\n/*\n */\n"},
		"a fence as context":      {"```\na\n```\nb\n", "@@\n```\n-a\n+A\n```\n-b\n+B\n", "```\nA\n```\nB\n"},
		"gains a newline":         {"a", "@@\n-a\n" + noNewline + "+a\n", "a\n"},
		"loses its newline":       {"a\n", "@@\n-a\n+a\n" + noNewline, "a"},
		"no marker, no newline":   {"a\r\nb", "@@\n b\n+c\n", "a\r\nb\r\nc"},
		"needless markers":        {"a\n", "@@\n-a\n" + noNewline + "+b\n" + noNewline, "b\n"},
		"a change of ending":      {"a\r\nb\r\n", "@@\n-a\r\n+a\n b\r\n", "a\nb\r\n"},
		"mixed endings":           {"a\nb\r\nc\n", "@@\n-a\n-b\n+A\n+B\n+X\n c\n", "A\nB\r\nX\r\nc\n"},
		"after a BOM":             {bom + "a\n", "@@\n+x\n-a\n", bom + "x\n"},
		"git's view of a BOM":     {bom + "a\n", "@@\n-" + bom + "a\n+" + bom + "b\n", bom + "b\n"},
		"a BOM is removed":        {bom + "a\n", "@@\n-" + bom + "a\n+a\n", "a\n"},
		"UTF-16":                  {"\xFF\xFEa\x00\r\x00\n\x00", "@@\n a\n+é\n", "\xFF\xFEa\x00\r\x00\n\x00\xE9\x00\r\x00\n\x00"},
		"stray bytes stay":        {"a\n\xE9\n", "@@\n-a\n+b\n", "b\n\xE9\n"},
	} {
		if got, err := patched(c.raw, header+c.hunks); got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const file = "x\n\ty\nx\nlast line\n"
	for _, c := range []struct {
		text string
		code fault.Code
		says string
	}{
		{header + "@@\n-x\n+z\n", fault.Conflict, "fits at lines 1 and 3"},
		{header + "@@ -2 +2 @@\n-x\n+z\n", fault.Conflict, "fits at lines 1 and 3"},
		{header + "@@ -900 +900 @@\n-x\n+z\n", fault.Conflict, "fits at lines 1 and 3"},
		{header + "@@ -1 +1 @@\n-x\n+z\n@@ -2 +2 @@\n-last line\n", fault.Conflict, "fits at lines 1 and 3"},
		{header + "@@\n x\n-    y\n+z\n", fault.Conflict, "line 2 differs in tabs versus spaces"},
		{header + "@@\n-last\n+first\n", fault.Conflict, "the closest line is 4"},
		{header + "@@\n x\n-final line\n+last line\n", fault.Conflict, "already applied"},
		{header + "@@\n-last line\n...\n+z\n", fault.Conflict, "does not fit"},
		{header + "@@\n+z\n", fault.Conflict, "no context"},
		{header + "@@ -9,0 +9 @@\n+z\n", fault.Conflict, "no context"},
		{header + "@@\n-last line\n@@\n-last line\n+z\n", fault.Conflict, "same place"},
		{"please fix it", fault.InvalidArgument, "names no file"},
		{"@@\n-x\n", fault.InvalidArgument, "no header"},
		{header, fault.InvalidArgument, "no hunk"},
		{header + "@@\n-last line\n*** note\n+z\n", fault.InvalidArgument, "outside any hunk"},
		{header + "@@@ -1 -1 +1 @@@\n", fault.InvalidArgument, "combined"},
		{"--- /dev/null\n+++ f\n@@\n+a\nb\n+c\n", fault.InvalidArgument, "does not start with +"},
		{"*** Begin Patch\n*** Rename File: f\n", fault.InvalidArgument, "Rename File"},
		{"diff --git a/f b/f\nindex 1..2 100644\nGIT binary patch\nliteral 1\n", fault.InvalidArgument, "binary"},
		{header + "@@\n-last line\nBinary files a/g and b/g differ\n", fault.InvalidArgument, "binary"},
		{"diff --git a/f b/f\nnew file mode 120000\n", fault.InvalidArgument, "symbolic link"},
		{"diff --git a/f b/f\nindex 1..2 120000\n", fault.InvalidArgument, "symbolic link"},
		{"diff --git a/f b/f\nindex 1..2 160000\n", fault.InvalidArgument, "submodule"},
		{strings.Repeat("*** Delete File: f\n", MaxFiles+1), fault.TooLarge, "files"},
	} {
		if got, err := patched(file, c.text); !fault.Is(err, c.code) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.80q: got %q, %v; want %v with %q", c.text, got, err, c.code, c.says)
		}
	}
}

func TestHeaders(t *testing.T) {
	const hunk = "@@ -1 +1 @@\n-a\n+b\n"
	for text, want := range map[string][]File{
		"--- d/f\n+++ d/f\n" + hunk:   {{Path: "d/f"}},
		"--- a/f\n+++ f\n" + hunk:     {{Path: "f"}},
		"--- a/f\n+++ a/f\n" + hunk:   {{Path: "a/f"}},
		"--- /w/f\n+++ /w/f\n" + hunk: {{Path: "/w/f"}},
		"--- old/d/f\t2026-01-02 03:04:05\n+++ new/d/f\t2026-01-02 03:04:06\n" + hunk:        {{Path: "d/f"}},
		"--- my f.orig  2026-01-02 03:04:05.0 +0000\n+++ my f  2026-01-02 03:04:05\n" + hunk: {{Path: "my f"}},
		"--- a/f\t2026-01-02\n+++ b/f\t1970-01-01 00:00:00\n@@ -1 +0,0 @@\n-a\n":             {{Action: Delete, Path: "f"}},
		"--- \"a/caf\\303\\251\"\n+++ \"b/caf\\303\\251\"\n" + hunk:                          {{Path: "café"}},
		"--- a/f\n+++ b/g\n" + hunk:                                                            {{Action: Rename, From: "f", Path: "g"}},
		"--- a/f\n+++ /dev/null\n--- /dev/null\n+++ b/g\n+a\n":                                 {{Action: Delete, Path: "f"}, {Action: Create, Path: "g"}},
		"diff --git b/f b/f\nnew file mode 100755\n--- /dev/null\n+++ b/f\n@@\n+a\n":           {{Action: Create, Path: "b/f", Mode: Executable}},
		"diff --git a/x y b/x y\nold mode 100755\nnew mode 100644\n" + header + hunk:           {{Path: "x y", Mode: NotExecutable}, {Path: "f"}},
		"diff --git a/f b/f\ndeleted file mode 100644\nindex e69de29..0000000\n":               {{Action: Delete, Path: "f"}},
		"diff --git a/f b/to g\nrename from f\nrename to to g\n--- a/f\n+++ b/to g\t\n" + hunk: {{Action: Rename, From: "f", Path: "to g"}},
		"diff --git a/f b/g\ncopy from f\ncopy to g\n" + header + hunk:                         {{Action: Copy, From: "f", Path: "g"}, {Path: "f"}},
		"diff --git a/f b/g\nrename from f\nrename to g\n--- /dev/null\n+++ b/f\n@@\n+a\n":     {{Action: Rename, From: "f", Path: "g"}, {Action: Create, Path: "f"}},
		"*** Add File: a/f\n+a\n*** Delete File: g\n*** Update File: h\n*** Move to: i\n":      {{Action: Create, Path: "a/f"}, {Action: Delete, Path: "g"}, {Action: Rename, From: "h", Path: "i"}},
	} {
		files, err := Parse(text)
		var got []File
		for _, file := range files {
			file.Hunks = nil
			got = append(got, *file)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
}

func TestManyMisnumberedHunks(t *testing.T) {
	var before, after, text strings.Builder
	text.WriteString(header)
	for i := range 20_000 {
		fmt.Fprintf(&before, "{\nold %d\n}\n", i)
		fmt.Fprintf(&after, "{\nnew %d\n}\n", i)
		fmt.Fprintf(&text, "@@ -1,3 +1,3 @@\n {\n-old %d\n+new %[1]d\n }\n", i)
	}
	if got, err := patched(before.String(), text.String()); got != after.String() {
		t.Errorf("got %.40q, %v", got, err)
	}
	_, err := patched(strings.Repeat("x\n", 100_000), header+"@@\n"+strings.Repeat(" x\n", 50_000)+"+y\n")
	if !fault.Is(err, fault.TooLarge) {
		t.Errorf("a search that would be quadratic: %v", err)
	}
}

func FuzzPatch(f *testing.F) {
	f.Add("a\nb\n", header+"@@ -1,2 +1,2 @@ a\n a\n-b\n+c\n\\ No newline at end of file\n")
	f.Add("a\r\na", "*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ a\n@@ a\n+b\n*** End of File\n*** End Patch\n")
	f.Add(charset.BOM+"\té “a”\n", "diff --git \"a/f\" \"b/f\"\nold mode 100644\nnew mode 100755\n"+header+"@@\n- É \"a\"\n")
	f.Fuzz(func(t *testing.T, raw, text string) {
		if _, err := patched(raw, text); err != nil && (fault.Is(err, fault.Internal) || fault.From(err).Hint == "") {
			t.Errorf("an error that gives no way on: %v", err)
		}
	})
}
