package mirror

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// maxPointer is the size from which Git LFS no longer takes a file for a pointer.
const maxPointer = 1024

var pointer = regexp.MustCompile(`^\s*version \S*(git-lfs|hawser|git-media)\S*\r?\n(.*\n)*oid sha256:`)

// Pointers names some of the Git LFS pointers that commit's history holds and that of published does not.
// It goes by content, since attributes can be forged or dropped.
func (m *Mirror) Pointers(ctx context.Context, commit string, published ...Refs) (paths []string, err error) {
	const most = 5
	scan := func(blobs io.Reader) error {
		for from := bufio.NewReader(blobs); ; {
			header, err := from.ReadString('\n')
			if header == "" && errors.Is(err, io.EOF) {
				return nil
			}
			number, path, _ := strings.Cut(strings.TrimSuffix(header, "\n"), " ")
			size, err := strconv.Atoi(number)
			if err != nil || size > maxPointer {
				return fmt.Errorf("git cat-file printed %q", header)
			}
			content := make([]byte, size+1)
			if _, err := io.ReadFull(from, content); err != nil {
				return err
			}
			if len(paths) < most && pointer.Match(content) {
				paths = append(paths, clip(path))
			}
		}
	}
	_, err = m.host.run(ctx, command{
		gitDir: m.gitDir, stdin: strings.NewReader(revisions(Refs{"": commit}, published...)),
		args: []string{"rev-list", "--stdin", "--objects", "--filter-provided-objects", "--filter=object:type=blob", fmt.Sprint("--filter=blob:limit=", maxPointer)},
		read: func(small io.Reader) error {
			_, err := m.host.run(ctx, command{gitDir: m.gitDir, stdin: small, read: scan, args: []string{"cat-file", "--buffer", "--batch=%(objectsize) %(rest)"}})
			return err
		},
	})
	return paths, err
}
