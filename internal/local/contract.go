package local

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

const (
	maxContractBytes = 64 << 10
	maxLinks         = 8
)

// ReadContract reads a file for the executor to parse.
func ReadContract(name string) (*pb.ContractFile, error) {
	if name == "" {
		// An unset variable in a client's configuration must not come to mean no contract.
		return nil, fault.New(fault.InvalidArgument, "the contract's file name is empty").WithHint("name a TOML file")
	}
	path, err := paths.Abs(name)
	if err != nil {
		return nil, err
	}
	text, err := ReadFile("contract", path, maxContractBytes)
	saved := &pb.ContractFile{Path: path, Text: text, Links: linksTo(path, maxLinks)}
	// A pipe has no path to resolve.
	if resolved, failed := filepath.EvalSymlinks(path); failed == nil {
		saved.Path = resolved
	}
	return saved, err
}

// linksTo lists the links on the way to a path, each under its real directory.
func linksTo(path string, hops int) (links []string) {
	for ; hops > 0 && path != filepath.Dir(path); path = filepath.Dir(path) {
		dir, dirErr := filepath.EvalSymlinks(filepath.Dir(path))
		if target, err := os.Readlink(path); err == nil && dirErr == nil {
			if !filepath.IsAbs(target) {
				target = filepath.Join(dir, target)
			}
			links = append(append(links, filepath.Join(dir, filepath.Base(path))), linksTo(target, hops-1)...)
		}
	}
	return links
}

// ReadFile reads a file that the operator named, of at most limit bytes.
func ReadFile(what, path string, limit int64) (content []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, limit+1))
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fault.New(fault.InvalidArgument, "cannot read the %s %s: %v", what, path, cause.Err).WithHint("check the path")
	}
	if int64(len(content)) > limit {
		return nil, fault.New(fault.TooLarge, "%s is larger than %d KiB, too large for a %s", path, limit>>10, what).WithHint("check the path")
	}
	return content, err
}
