package jobs

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"paddock/internal/executor/call"
	"paddock/internal/executor/job"
	"paddock/internal/executor/secret"
	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// Linux refuses one string over 128 KiB, and macOS all of them over 1 MiB.
	maxWordBytes  = 120_000
	maxWordsBytes = 512_000
	titleBytes    = 200
)

// specify checks a request and turns it into a job.
func specify(ctx context.Context, c *call.Call, request *pb.RunJobRequest) (job.Spec, error) {
	spec := job.Spec{
		Caller: c.Caller, RequestID: c.ID, Workspace: c.Workspace, Launch: c.Launch,
		Argv: request.GetArgv(), Dir: c.Dir.Root(), Stdin: request.GetStdin(), Terminal: request.GetPty(), ScheduleID: c.ScheduleID,
		Timeout: time.Duration(request.GetTimeoutMs()) * time.Millisecond,
	}
	switch command := request.GetCommand(); {
	case (command == "") == (len(spec.Argv) == 0):
		return job.Spec{}, fault.New(fault.InvalidArgument, "give exactly one of command and argv").
			WithHint("command is a shell command line; argv is a program and its arguments, run with no shell")
	case command != "":
		spec.Argv = []string{toolchain.Shell(), "-c", command}
	case spec.Argv[0] == "":
		return job.Spec{}, fault.New(fault.InvalidArgument, "argv[0] is empty").WithHint("it names the program to run")
	}
	if _, given := request.GetEnv()["TERM"]; spec.Terminal && !given {
		spec.Env = []string{"TERM=xterm-256color"}
	}
	for _, name := range slices.Sorted(maps.Keys(request.GetEnv())) {
		if !isVariable(name) {
			return job.Spec{}, fault.New(fault.InvalidArgument, "%q cannot name an environment variable", tool.Clip(name, 100)).
				WithHint("a name has letters, digits and underscores, and does not start with a digit")
		}
		spec.Env = append(spec.Env, name+"="+request.GetEnv()[name])
	}
	if err := checkWords(slices.Concat(spec.Argv, spec.Env)); err != nil {
		return job.Spec{}, err
	}
	if request.GetCwd() != "" && request.GetHost() == "" {
		folder, err := c.Dir.Folder(ctx, request.GetCwd())
		if err != nil {
			return job.Spec{}, err
		}
		spec.Dir = filepath.Join(spec.Dir, folder.Path)
		_ = folder.Close() // It was only looked at.
	}
	spec.Title = title(request)
	return spec, nil
}

func isVariable(name string) bool {
	const digits, letters = "0123456789", "_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	return name != "" && strings.IndexByte(digits, name[0]) < 0 && strings.Trim(name, letters+digits) == ""
}

// checkWords refuses what the system could not hand to a program.
func checkWords(words []string) error {
	total := 0
	for _, word := range words {
		if strings.ContainsRune(word, 0) {
			return fault.New(fault.InvalidArgument, "command, argv and env cannot hold a NUL character").WithHint("stdin can")
		}
		if total += len(word); len(word) > maxWordBytes || total > maxWordsBytes {
			return fault.New(fault.TooLarge, "an argument or variable may have %d bytes, and all of them %d", maxWordBytes, maxWordsBytes).
				WithHint("pass long text in stdin or in a file")
		}
	}
	return nil
}

// title is the command as one short line that is safe to store and to print. It
// is masked before it is cut, since half a secret is no longer recognised.
func title(request *pb.RunJobRequest) string {
	return tool.Clip(tool.Escape(tool.Clip(masked(request), titleBytes), ""), titleBytes)
}

// masked is the command as text, less its secrets.
func masked(request *pb.RunJobRequest) string {
	line := request.GetCommand()
	if line == "" {
		var masker secret.Words
		words := make([]string, len(request.GetArgv()))
		for i, word := range request.GetArgv() {
			words[i] = masker.Mask(word)
			if word == "" || strings.ContainsFunc(word, unicode.IsSpace) {
				words[i] = "'" + words[i] + "'"
			}
		}
		line = strings.Join(words, " ")
	}
	return secret.Mask(line)
}
