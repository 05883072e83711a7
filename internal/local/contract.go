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

const maxContractBytes = 64 << 10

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
	// A pipe has no path to resolve.
	if resolved, failed := filepath.EvalSymlinks(path); failed == nil {
		path = resolved
	}
	return &pb.ContractFile{Path: path, Text: text}, err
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
