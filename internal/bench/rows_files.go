package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"paddock/internal/tool"
)

const fileName = "notes.txt"

// page is 4 KiB of text, with one line that differs in each version.
func page(version int) string {
	var text strings.Builder
	for line := range 64 {
		content := fmt.Sprintf("line %d of a file of plain text", line)
		if line == 32 {
			content = versionLine(version)
		}
		fmt.Fprintf(&text, "%-63s\n", content)
	}
	return text.String()
}

func versionLine(version int) string { return fmt.Sprintf("version = %06d", version) }

// fileServers starts Paddock and the filesystem server, each on a workspace that has page 0.
func (r *rig) fileServers() (ours, theirs *client, err error) {
	if err := r.put(fileName, page(0)); err != nil {
		return nil, nil, err
	}
	return r.pair(r.filesystem)
}

func (r *rig) readOurs(c *client) (float64, error) {
	got, took, err := c.callPaddock("file_read", args{"path": fileName})
	return took, expect(err, "the text", got.body, page(0))
}

func (r *rig) readTheirs(c *client) (float64, error) {
	got, took, err := c.call("read_text_file", args{"path": filepath.Join(r.theirs, fileName)})
	return took, expect(err, "the text", got, page(0))
}

func readFile(r *rig) (sample, sample, error) {
	ours, theirs, err := r.fileServers()
	return func() (float64, error) { return r.readOurs(ours) }, func() (float64, error) { return r.readTheirs(theirs) }, err
}

func listEntries(r *rig) (sample, sample, error) {
	var names []string
	for i := range 1000 {
		names = append(names, fmt.Sprintf("file-%04d.txt", i))
		if err := r.put(names[i], ""); err != nil {
			return nil, nil, err
		}
	}
	want := strings.Join(names, "\n")
	ours, theirs, err := r.pair(r.filesystem)
	return func() (float64, error) {
			got, took, err := ours.pages("file_list", args{"max_bytes": tool.MaxReplyBytes})
			return took, expect(err, "the list", strings.TrimSpace(got), want)
		}, func() (float64, error) {
			got, took, err := theirs.call("list_directory", args{"path": r.theirs})
			return took, expect(err, "the list", strings.ReplaceAll(got, "[FILE] ", ""), want)
		}, err
}

// revising is a sample that takes a workspace's file to its next version, and checks the file.
func revising(workspace string, c *client, name string, arguments func(path string, from, to int) args) sample {
	version, path := 0, filepath.Join(workspace, fileName)
	return func() (float64, error) {
		version++
		_, took, err := c.call(name, arguments(path, version-1, version))
		got, readErr := os.ReadFile(path)
		return took, expect(errors.Join(err, readErr), "the file", string(got), page(version))
	}
}

func writeFile(r *rig) (sample, sample, error) {
	ours, theirs, err := r.fileServers()
	return revising(r.ours, ours, "file_write", func(path string, from, to int) args {
			return args{"path": path, "content": page(to), "mode": "replace", "expected_sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(page(from))))}
		}), revising(r.theirs, theirs, "write_file", func(path string, _, to int) args {
			return args{"path": path, "content": page(to)}
		}), err
}

func editFile(r *rig) (sample, sample, error) {
	ours, theirs, err := r.fileServers()
	return revising(r.ours, ours, "file_edit", func(path string, from, to int) args {
			return args{"edits": []args{{"path": path, "old": versionLine(from), "new": versionLine(to)}}}
		}), revising(r.theirs, theirs, "edit_file", func(path string, from, to int) args {
			return args{"path": path, "edits": []args{{"oldText": versionLine(from), "newText": versionLine(to)}}}
		}), err
}

// search looks through Go's source tree, where both sides must find the same lines.
func search(pattern string, literal bool) func(*rig) (sample, sample, error) {
	return func(r *rig) (sample, sample, error) {
		var err error
		if r.ours, err = goSource(r.ctx); err != nil {
			return nil, nil, err
		}
		ripgrep := func() (string, float64, error) {
			cmd := r.command(r.ctx, r.rg, "--line-number", "--no-heading", "--hidden", "--regexp", pattern)
			if cmd.Dir = r.ours; literal {
				cmd.Args = append(cmd.Args, "--fixed-strings")
			}
			start := time.Now()
			out, err := cmd.Output()
			return string(out), since(start), err
		}
		first, _, err := ripgrep()
		if err != nil {
			return nil, nil, fmt.Errorf("ripgrep: %w", err)
		}
		want := places(first)
		ours, err := r.paddock()
		return func() (float64, error) {
				got, took, err := ours.pages("file_search", args{"pattern": pattern, "literal": literal, "max_bytes": tool.MaxReplyBytes})
				return took, expect(err, "the matches", places(got), want)
			}, func() (float64, error) {
				got, took, err := ripgrep()
				return took, expect(err, "the matches", places(got), want)
			}, err
	}
}

// places reduces path:line:text lines to sorted path:line, since Paddock shortens long lines.
func places(matches string) string {
	var found []string
	for line := range strings.Lines(matches) {
		path, rest, _ := strings.Cut(line, ":")
		number, _, _ := strings.Cut(rest, ":")
		found = append(found, path+":"+number)
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}
