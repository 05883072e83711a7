package main

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"paddock/internal/paths"
)

const growthLimit = 30 * time.Minute

// growth is how far an installation is from its first day.
type growth struct {
	files, records int
	// pruned has the records, and their request keys, outlive their retention.
	pruned bool
}

var (
	unused, aged, pruned = growth{}, growth{records: 1_000_000}, growth{records: 1_000_000, pruned: true}
	usual, large         = growth{files: 10_000}, growth{files: 100_000}
)

func scaleRows() (rows []row) {
	const target, fresh = 1.25, "a fresh store"
	for _, size := range []struct {
		name, peer   string
		grown, plain growth
	}{{"At a million records: ", fresh, aged, unused}, {"At 100,000 files: ", "10,000 files", large, usual}} {
		for _, call := range []struct {
			name   string
			rounds int
			work   func(*rig) (sample, error)
		}{
			{"read", 2000, reading},
			{"keyed write", 500, keyedWriting},
			{"run `true`", 300, running},
			{"a shell command that writes a file", 300, writingInShell},
			{"`workspace_info`", 300, describing},
			{"`change_list`", 300, listingChanges},
			{"`adminctl status`", 100, showingStatus},
			{"`adminctl audit tail`", 100, tailing},
			{"cold start to the first read", 30, starting},
		} {
			rows = append(rows, row{size.name + call.name, size.peer, ms, target, call.rounds, scale(size.grown, size.plain, call.work)})
		}
	}
	return append(rows, row{"At a million records, pruned: keyed write", fresh, ms, target, 500, scale(pruned, unused, keyedWriting)})
}

// scale compares Paddock with itself: the same work on a grown installation and on a plain one.
func scale(grown, plain growth, work func(*rig) (sample, error)) func(*rig) (sample, sample, error) {
	return func(r *rig) (sample, sample, error) {
		if err := errors.Join(r.install(grown), r.install(plain)); err != nil {
			return nil, nil, err
		}
		r.allow(rowLimit)
		ours, oursErr := r.visit(grown, work)
		theirs, theirsErr := r.visit(plain, work)
		return ours, theirs, errors.Join(oursErr, theirsErr)
	}
}

// install makes an installation, once in a run.
func (r *rig) install(g growth) error {
	if r.grown[g] != nil {
		return nil
	}
	made, err := newRig(r.whole, r.tools)
	if err != nil {
		return err
	}
	made.allow(growthLimit)
	if err := made.grow(g); err != nil {
		return errors.Join(err, made.close())
	}
	r.grown[g] = made
	return nil
}

// visit prepares work on an installation. The servers that it starts end with the row.
func (r *rig) visit(g growth, work func(*rig) (sample, error)) (sample, error) {
	made := r.grown[g]
	visitor := &rig{tools: r.tools, ctx: r.ctx, dir: made.dir, ours: made.ours, theirs: made.theirs, state: made.state}
	r.cleanUps = append(r.cleanUps, func() { _ = visitor.hangUp() }) // The end of the run tries again, and reports.
	if err := visitor.put(fileName, page(0)); err != nil {
		return nil, err
	}
	return work(visitor)
}

func (r *rig) hangUp() error {
	for _, c := range r.clients {
		c.close()
	}
	r.clients = nil
	return r.stopExecutor()
}

func reading(r *rig) (sample, error) {
	c, err := r.paddock()
	return func() (float64, error) { return r.readOurs(c) }, err
}

func keyedWriting(r *rig) (sample, error) {
	c, err := r.paddock()
	return revising(r.ours, c, "file_write", func(path string, from, to int) args {
		return args{
			"path": path, "content": page(to), "mode": "replace", "expected_sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(page(from)))),
			"request_key": rand.Text(),
		}
	}), err
}

func running(r *rig) (sample, error) {
	c, err := r.paddock()
	return func() (float64, error) {
		got, took, err := c.runJob("true")
		return took, expect(err, "the output", got.body, "")
	}, err
}

func writingInShell(r *rig) (sample, error) {
	c, err := r.paddock()
	return func() (float64, error) {
		text := rand.Text()
		got, took, err := c.callPaddock("shell_run", args{"command": "echo " + text + " | tee by-a-shell"})
		return took, expect(err, "the output, and whether history saw it", fmt.Sprint(got.body, got.ChangeID != ""), text+"\ntrue")
	}, err
}

func describing(r *rig) (sample, error) {
	c, err := r.paddock()
	return func() (float64, error) {
		text, took, err := c.call("workspace_info", args{})
		return took, expect(err, "whether it names the workspace", strconv.FormatBool(strings.Contains(text, r.ours)), "true")
	}, err
}

// listingChanges gets a full page on both sides.
func listingChanges(r *rig) (sample, error) {
	const writes, pageBytes = 100, 4096
	write, err := keyedWriting(r)
	for i := 0; i < writes && err == nil; i++ {
		_, err = write()
	}
	return func() (float64, error) {
		got, took, err := r.clients[0].callPaddock("change_list", args{"max_bytes": pageBytes})
		return took, expect(err, "whether writes fill the page", strconv.FormatBool(got.NextCursor != "" && strings.Count(got.body, " file_write") == strings.Count(got.body, "\n")), "true")
	}, err
}

func showingStatus(r *rig) (sample, error) {
	read, err := reading(r)
	if err == nil {
		_, err = read()
	}
	return r.counting("audit_records", 1, "status", "--json"), err
}

// counting times an adminctl command, whose output must hold a word so many times.
func (r *rig) counting(word string, times int, command ...string) sample {
	return func() (float64, error) {
		start := time.Now()
		out, err := r.command(r.ctx, filepath.Join(r.bin, paths.Adminctl), command...).Output()
		return since(start), expect(err, "the count of "+word, strconv.Itoa(strings.Count(string(out), word)), strconv.Itoa(times))
	}
}

func starting(r *rig) (sample, error) {
	return func() (float64, error) {
		c, err := r.paddock()
		if err != nil {
			return 0, err
		}
		_, err = r.readOurs(c)
		return since(c.started), errors.Join(err, r.hangUp())
	}, nil
}

// tailing shows the same number of records on both sides.
func tailing(r *rig) (sample, error) {
	const shown = 20
	read, err := reading(r)
	for i := 0; i < shown && err == nil; i++ {
		_, err = read()
	}
	return r.counting("file_read", shown, "audit", "tail", "-n", strconv.Itoa(shown)), err
}

// plant fills a directory with a tree of small files, 20 to a directory.
func plant(root string, files int) error {
	for i := range files {
		dir := filepath.Join(root, fmt.Sprintf("package%d/part%d", i/1000, i/20))
		if err := errors.Join(os.MkdirAll(dir, 0o750), os.WriteFile(filepath.Join(dir, fmt.Sprintf("file%d.go", i)), fmt.Appendf(nil, "package p%d\n", i), 0o600)); err != nil {
			return err
		}
	}
	return nil
}
