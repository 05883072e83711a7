package workspace

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/guard"
	"paddock/internal/fault"
)

// Kinds of failure that a caller may want to answer in its own way. The errors
// that match them with errors.Is are faults too.
var (
	ErrNotDirectory = errors.New("not a directory")
	ErrIsDirectory  = errors.New("is a directory")
)

// kindedError is a fault that also matches one of the kinds.
type kindedError struct {
	fault *fault.Error
	kind  error
}

func (e kindedError) Error() string   { return e.fault.Error() }
func (e kindedError) Unwrap() []error { return []error{e.fault, e.kind} }

func notDirectory(rel string) error {
	return kindedError{fault.New(fault.InvalidArgument, "%s is not a directory", rel), ErrNotDirectory}
}

// notRegular explains why something that is not a regular file has no contents to offer.
func notRegular(rel string, st status) error {
	switch {
	case st.isDir():
		return kindedError{
			fault.New(fault.InvalidArgument, "%s is a directory", rel).WithHint("name a file in it; file_list shows them"),
			ErrIsDirectory,
		}
	case st.isLink():
		return fault.New(fault.InvalidArgument, "%s is a link", rel)
	}
	return fault.New(fault.InvalidArgument, "%s is not a regular file", rel).
		WithHint("file tools do not open pipes, sockets or devices")
}

func changed(rel string) error {
	return fault.New(fault.Conflict, "%s was changed by another program during the call", rel).
		WithHint("this call changed nothing; look at it again, then repeat the call")
}

func alreadyExists(rel string) *fault.Error {
	return fault.New(fault.Conflict, "%s already exists", rel).
		WithHint("nothing is overwritten; choose another name, or delete that one first")
}

// refusal is the denial of a guarded path.
func refusal(rel string, verdict guard.Verdict) error {
	return &fault.Error{Code: fault.Denied, Message: fmt.Sprintf("%s is %s: %s", rel, verdict.Class, verdict.Reason), Hint: verdict.Hint}
}

// osFault words the failure of an attempt to verb rel. A fault passes through.
func osFault(err error, verb, rel string) error {
	if _, known := errors.AsType[*fault.Error](err); known || err == nil {
		return err
	}
	// The path in such an error may be one outside the workspace, or a temporary one.
	if wrapped, ok := errors.AsType[*fs.PathError](err); ok {
		err = wrapped.Err
	}
	switch {
	case isAbsent(err), isNotDir(err), errors.Is(err, unix.EISDIR), errors.Is(err, unix.ESTALE):
		// Each name was looked at just before.
		return changed(rel)
	case errors.Is(err, fs.ErrExist):
		return alreadyExists(rel)
	case errors.Is(err, unix.ENAMETOOLONG), errors.Is(err, unix.EILSEQ):
		return fault.New(fault.InvalidArgument, "cannot %s %s: the file system does not take that name", verb, rel)
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EXDEV):
		return fault.New(fault.Conflict, "cannot %s %s: a mount point is in the way", verb, rel).
			WithHint("between file systems, copy and then delete")
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		return fault.New(fault.Unavailable, "cannot %s %s: too many files are open", verb, rel).WithHint("try again with fewer files")
	}
	return fault.From(fmt.Errorf("cannot %s %s: %w", verb, rel, err))
}
