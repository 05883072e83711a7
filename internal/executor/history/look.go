package history

import (
	"errors"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/nofollow"
	"paddock/internal/executor/watch"
)

// Why a path is not covered.
const (
	whyHidden     = "hidden"
	whyIgnored    = "ignored"
	whyGit        = "a repository's own"
	whySpecial    = "no file, directory or link"
	whyDeep       = "nested too deeply"
	whyMany       = "too many files"
	whyUnreadable = "unreadable"
	// WhyStranded is of an Entry.
	WhyStranded = "moved here from a path that is not covered"
)

// looker reads entries of the tree into states, and their contents into the store.
type looker struct {
	store *Store
	view  *guard.View
	// quota is the store's, and maxFile the size of the largest file that is kept.
	quota, maxFile int64
}

// barred says why an entry must not be stored, whoever changes it.
func (l *looker) barred(rel, name string, stamp nofollow.Stamp) (why string) {
	_, scrubbed := l.view.Scrubbed(rel)
	switch {
	case strings.EqualFold(name, ".git"):
		return whyGit
	case scrubbed, l.view.Classify(rel).Class == guard.Hidden, l.hiddenFile(stamp):
		return whyHidden
	case !stamp.IsRegular() && !stamp.IsDir() && !stamp.IsLink():
		return whySpecial
	case stamp.IsDir() && strings.Count(rel, "/") >= watch.MaxDepth:
		return whyDeep
	}
	return ""
}

func (l *looker) hiddenFile(stamp nofollow.Stamp) bool {
	return stamp.IsRegular() && l.view.Identify(stamp.ID).Class == guard.Hidden
}

// outline is a state without contents.
func outline(stamp nofollow.Stamp) State {
	switch mode := stamp.Mode &^ unix.S_IFMT; {
	case stamp.IsDir():
		return State{Kind: Dir, Mode: mode}
	case stamp.IsLink():
		return State{Kind: Link}
	default:
		return State{Kind: File, Mode: mode, Size: stamp.Size, Modified: stamp.Modified}
	}
}

// read is the state of an entry that was just stamped. Unless it is sure, the stamp may stay the same while the state does not.
func (l *looker) read(dir int, name string, stamp nofollow.Stamp) (state State, sure bool) {
	state, sure = outline(stamp), stamp.Settled(time.Now())
	switch {
	case stamp.IsLink():
		buf := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, name, buf)
		state.Target, sure = string(buf[:max(n, 0)]), sure && err == nil
	case stamp.IsRegular() && stamp.Size <= l.maxFile:
		sum, err := l.keep(dir, name, stamp)
		if err == nil {
			state.Sum = sum
		}
		sure = sure && (err == nil || errors.Is(err, unix.EACCES))
	}
	return state, sure
}

func (l *looker) keep(dir int, name string, stamp nofollow.Stamp) (Sum, error) {
	file, err := openStamped(dir, name, stamp)
	if err != nil {
		return Sum{}, err
	}
	defer file.Close()
	return l.store.objects.put(file, stamp.Size, l.quota)
}

// openStamped opens the very file that was judged.
func openStamped(dir int, name string, stamp nofollow.Stamp) (*os.File, error) {
	file, now, err := nofollow.OpenFileAt(dir, name)
	if err == nil && now.ID != stamp.ID {
		file.Close()
		return nil, unix.ESTALE
	}
	return file, err
}

func listNames(dir int) ([]string, error) {
	fd, err := nofollow.OpenDirAt(dir, ".")
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), ".")
	defer file.Close()
	return file.Readdirnames(-1)
}

// join and split take "" for the top.
func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

func split(rel string) (dir, name string) {
	at := strings.LastIndexByte(rel, '/')
	return rel[:max(at, 0)], rel[at+1:]
}
