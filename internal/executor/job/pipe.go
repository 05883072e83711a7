package job

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/job/output"
	"paddock/internal/sandbox"
)

// streams connect a command to its log and to its input.
type streams interface {
	// connect gives the command its ends.
	connect(*sandbox.Command)
	// Either pump follows the command's start and drain its end, or close follows its failure to start.
	pump(*output.Log)
	drain()
	close()
}

// pipes are the streams of a job with no terminal.
type pipes struct {
	// The command's ends. stdin is nil when there is no input.
	stdin, stdout *os.File
	// The executor's ends.
	input  *os.File
	output *source

	text    string
	hold    bool
	feeding sync.WaitGroup
}

// openPipes makes pipes that feed the command a text. With hold, its input then stays open.
func openPipes(text string, hold bool) (*pipes, error) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &pipes{stdout: theirs, text: text, hold: hold}
	p.output, err = newSource(ours)
	// Programs expect their standard streams to block.
	if err = errors.Join(err, unix.SetNonblock(int(p.stdout.Fd()), false)); err == nil && text != "" {
		if p.stdin, p.input, err = os.Pipe(); err == nil {
			err = unix.SetNonblock(int(p.stdin.Fd()), false)
		}
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *pipes) connect(command *sandbox.Command) {
	command.Stdin, command.Stdout, command.Stderr = p.stdin, p.stdout, p.stdout
}

func (p *pipes) pump(log *output.Log) { p.pumpTo(log.Append) }

func (p *pipes) pumpTo(sink func([]byte)) {
	p.stdin.Close()
	p.stdout.Close()
	if text := p.text; p.input != nil {
		p.text = "" // A long job must not pin its input.
		p.feeding.Go(func() {
			_, _ = io.WriteString(p.input, text) // A command need not read its input.
			if !p.hold {
				p.input.Close()
			}
		})
	}
	p.output.pump(sink)
}

func (p *pipes) drain() {
	p.input.Close()
	p.feeding.Wait()
	p.output.drain()
}

func (p *pipes) close() {
	for _, end := range []*os.File{p.stdin, p.stdout, p.input, p.output.file} {
		end.Close()
	}
}
