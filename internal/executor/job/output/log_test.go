package output

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"paddock/internal/executor/job/plain"
)

// numbered is output in which no stretch repeats, so that a misplaced byte shows.
func numbered(n int) []byte {
	var out []byte
	for i := 0; len(out) < n; i++ {
		out = fmt.Appendf(out, "%d\n", i)
	}
	return out[:n]
}

// verify checks every kept byte against what was printed, and returns the kept stretches.
func verify(t rapid.TB, l *Log, printed []byte) (kept []span) {
	t.Helper()
	buf := make([]byte, len(printed)+1)
	for at := int64(0); ; {
		data, from, err := l.Read(buf, at)
		if err != nil {
			t.Fatal(err)
		}
		if len(data) == 0 {
			return kept
		}
		at = from + int64(len(data))
		if !bytes.Equal(data, printed[from:at]) {
			t.Fatalf("the log has the wrong bytes at %d-%d", from, at)
		}
		kept = append(kept, span{from, at})
	}
}

func (l *Log) flushNow() {
	l.lock()
	defer l.mu.Unlock()
	l.flushWindow()
}

// refuse makes the disk fail each write, until the result is called.
func (l *Log) refuse(t rapid.TB) (relent func()) {
	t.Helper()
	readOnly, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	l.lock()
	defer l.mu.Unlock()
	writer := l.file.writer
	l.file.writer = readOnly
	return func() {
		l.lock()
		defer l.mu.Unlock()
		l.file.writer = writer
		readOnly.Close()
	}
}

func TestKeptBytesAreTrueThroughFlushesFailuresAndCrashes(t *testing.T) {
	path, all := filepath.Join(t.TempDir(), "log"), numbered(40_000)
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.Int64Range(minLimit, 2000).Draw(t, "limit")
		l, size, faultless := New(path, limit), 0, true
		defer func() { _ = os.Remove(path) }()
		for range rapid.IntRange(1, 25).Draw(t, "steps") {
			relent := func() {}
			if rapid.IntRange(0, 9).Draw(t, "disk") == 9 {
				relent, faultless = l.refuse(t), false
			}
			n := rapid.IntRange(1, 1500).Draw(t, "bytes")
			l.Append(all[size : size+n])
			size += n
			if rapid.Bool().Draw(t, "flush") {
				l.flushNow()
			}
			relent()
			if kept := verify(t, l, all); kept[len(kept)-1].to != int64(size) {
				t.Fatalf("the latest output is missing: %v of %d", kept, size)
			}
			verify(t, Stored(path, limit, 0), all)
		}
		l.Close()
		kept := verify(t, Stored(path, limit, 0), all)
		if info, err := os.Stat(path); err != nil || info.Size() > limit {
			t.Fatalf("the file is not within %d bytes: %v, %v", limit, info, err)
		}
		want := []span{{0, int64(size)}}
		if int64(size) > limit-trailerBytes {
			want = []span{{0, kept[0].to}, {int64(size) - l.file.ring, int64(size)}}
		}
		if faultless && (fmt.Sprint(kept) != fmt.Sprint(want) || kept[0].to != min(l.file.head, want[0].to) && len(want) > 1) {
			t.Fatalf("kept %v, want %v with a head of %d", kept, want, l.file.head)
		}
	})
}

func TestSilentJobLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	l := New(filepath.Join(dir, "log"), 1000)
	l.Close()
	if entries, _ := os.ReadDir(dir); len(entries) != 0 {
		t.Errorf("found %v", entries)
	}
}

func TestOutputPastTheCapReachesTheDiskWhileTheJobRuns(t *testing.T) {
	t.Parallel()
	path, all := filepath.Join(t.TempDir(), "log"), numbered(5000)
	l := New(path, 1000)
	defer l.Close()
	l.Append(all)
	for deadline := time.Now().Add(20 * time.Second); Stored(path, 1000, 0).Size() != 5000; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the window was never flushed")
		}
	}
	verify(t, Stored(path, 1000, 0), all)
}

func TestRefusingDiskStillLeavesTheLastOutput(t *testing.T) {
	l, all := New(filepath.Join(t.TempDir(), "missing", "log"), 1<<20), numbered(100_000)
	l.Append(all)
	l.Close()
	text, err := l.Excerpt(0, 1000, plain.Piped)
	if err != nil || !strings.HasSuffix(text.Body, string(all[len(all)-500:])) || text.Dropped != 100_000-lastResort {
		t.Errorf("got %+v, %v", text, err)
	}
}

func TestDamagedTrailerShowsNothingRatherThanWrongBytes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(path, bytes.Repeat([]byte{0x7f}, 1000), 0o600); err != nil {
		t.Fatal(err)
	}
	text, err := Stored(path, 1000, 5000).Page(0, 500, plain.Piped)
	if err != nil || text.Body != "[5000 bytes dropped from the log]\n" || text.Next != 5000 {
		t.Errorf("got %+v, %v", text, err)
	}
}

// mixed draws text of every character width, with or without broken bytes.
func mixed(t *rapid.T, binary bool) []byte {
	pieces := []string{"a", "line\n", "é", "語", "🐎", "\r\n", strings.Repeat("🐎é", 40)}
	if binary {
		pieces = append(pieces, "\xff", "\x80\x80\x80\x80\x80", "\xf0\x9f", "\x00", strings.Repeat("\xffa", 90))
	}
	return []byte(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 200).Draw(t, "pieces"), ""))
}

func TestFollowingTheCursorGivesEachCharacterOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	rapid.Check(t, func(t *rapid.T) {
		binary := rapid.Bool().Draw(t, "binary")
		all, l := mixed(t, binary), New(path, 1<<20)
		defer func() { _ = l.Remove() }()
		var got strings.Builder
		for rest, at := all, int64(0); at < int64(len(all)); {
			n := min(rapid.IntRange(1, 400).Draw(t, "arrives"), len(rest))
			l.Append(rest[:n])
			if rest = rest[n:]; len(rest) == 0 {
				l.Close()
			}
			budget := rapid.IntRange(100, 300).Draw(t, "budget")
			page, err := l.Page(at, budget, plain.Piped)
			if err != nil || len(page.Body) > budget || !utf8.ValidString(page.Body) || len(rest) == 0 && page.Next <= at {
				t.Fatalf("from %d within %d: %+v, %v", at, budget, page, err)
			}
			got.WriteString(page.Body)
			at = page.Next
		}
		if binary && strings.ReplaceAll(got.String(), "\uFFFD", "") != strings.ToValidUTF8(string(all), "") || !binary && got.String() != string(all) {
			t.Fatalf("got %q, want %q", got.String(), all)
		}
	})
}

func TestExcerptsAndPagesAccountForEveryByte(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	rapid.Check(t, func(t *rapid.T) {
		binary := rapid.Bool().Draw(t, "binary")
		all, l := mixed(t, binary), New(path, rapid.Int64Range(minLimit, 5000).Draw(t, "limit"))
		defer func() { _ = l.Remove() }()
		for i := 0; i < len(all); i += 50 {
			l.Append(all[i:min(i+50, len(all))])
		}
		l.Close()
		budget := rapid.IntRange(100, 1500).Draw(t, "budget")
		text, err := l.Excerpt(0, budget, plain.Piped)
		if err != nil || len(text.Body) > budget || text.Next != int64(len(all)) || text.Omitted < text.Dropped {
			t.Fatalf("within %d: %+v, %v", budget, text, err)
		}
		// A carriage return goes with its line feed, if both were kept.
		between := func(from, to int64) string {
			if from > 0 && from < to && all[from] == '\n' && l.runAround(from).from < from && all[from-1] == '\r' {
				from--
			}
			return strings.TrimSuffix(repair(all[from:to]), "\r")
		}
		want := repair(all)
		if text.Omitted > 0 {
			head := between(0, text.OmittedAt)
			if head != "" && !strings.HasSuffix(head, "\n") {
				head += "\n"
			}
			want = head + omission(text.Omitted, text.OmittedAt) + between(text.OmittedAt+text.Omitted, text.Size)
		}
		if text.Body != want || !binary && strings.Contains(text.Body, "\uFFFD") {
			t.Fatalf("got %q, want %q", text.Body, want)
		}

		for at := text.OmittedAt; at < text.Size; {
			page, err := l.Page(at, budget, plain.Piped)
			if err != nil || len(page.Body) > budget || page.Next <= at {
				t.Fatalf("from %d within %d: %+v, %v", at, budget, page, err)
			}
			var dropped int64
			body := page.Body
			if _, err := fmt.Sscanf(body, "[%d bytes dropped", &dropped); err == nil {
				_, body, _ = strings.Cut(body, "\n")
			}
			if body != between(at+dropped, page.Next) || !binary && strings.Contains(body, "\uFFFD") {
				t.Fatalf("from %d: %q is not what was printed", at, page.Body)
			}
			at = page.Next
		}
	})
}

func TestPageFromTheEndStartsOnACharacter(t *testing.T) {
	l := New(filepath.Join(t.TempDir(), "log"), 1000)
	l.Append([]byte("a語b"))
	l.Close()
	for at, want := range map[int64]string{-1: "b", -3: "b", -4: "語b", -99: "a語b"} {
		if page, err := l.Page(at, 100, plain.Piped); err != nil || page.Body != want {
			t.Errorf("from %d: %+v, %v", at, page, err)
		}
	}
}

func repair(raw []byte) string { return strings.ToValidUTF8(string(raw), "\uFFFD") }

func TestATokenThatEscapesSplitIsMasked(t *testing.T) {
	const tail = "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"
	for printed, style := range map[string]plain.Style{
		"\x1b[01;31mghp_\x1b[m" + tail + "\n": plain.AsPrinted, "ghp_" + tail[:10] + "\x1b[2;1H" + tail[10:] + "\r\n": plain.Terminal,
	} {
		l := New(filepath.Join(t.TempDir(), "log"), 1000)
		l.Append([]byte(printed))
		l.Close()
		if page, err := l.Page(0, 100, style); err != nil || !strings.HasSuffix(page.Body, "[masked]\n") || strings.Contains(page.Body, "ghp_") {
			t.Errorf("got %q, %v", page.Body, err)
		}
	}
}
