// Package backup writes and reads the one file that holds an installation's state, and puts
// what it has read in place. It decides nothing about what of a store may come back.
//
// The file is a tar archive under gzip, whose checksum covers all of it. It holds the store's
// records, not its pages, so bbolt never opens what a stranger may have made. The scratch
// workspaces that are written to it are untrusted, and so is the whole of one that is read.
package backup

import (
	"context"
	"io"
	"regexp"
	"sync"
)

// The names of the entries. Those of files are also their paths in the state directory.
const (
	manifestName = "paddock-backup.json"
	// Records are in entries named store/BUCKET/NUMBER, as a key and a value that each follow their length.
	recordsDir = "store"
	keyName    = "signing-key"

	historyDir, quarantineDir, scratchDir = "history", "quarantine", "scratch"
)

// trees each hold one directory for each workspace, named by its id.
var trees = []string{historyDir, quarantineDir, scratchDir}

var idPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z]+_[a-z0-9]{1,32}$`) })

// IsID reports whether text has the form of an id, and so is safe in a path.
func IsID(text string) bool { return idPattern().MatchString(text) }

// heeding is a reader that fails once ctx has ended.
type heeding struct {
	ctx context.Context
	io.Reader
}

func (h heeding) Read(into []byte) (int, error) {
	if err := h.ctx.Err(); err != nil {
		return 0, err
	}
	return h.Reader.Read(into)
}
