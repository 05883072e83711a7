package browser

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/native"
	"paddock/internal/tool"
	"paddock/internal/unconfined"
)

// overPipe moves the standard input and output to the descriptors where a browser expects its pipe.
var overPipe = []string{"/bin/sh", "-c", `exec "$@" 3<&0 4>&1 </dev/null >&2`, "sh"}

// files is the one directory that the browser shares with the executor, besides a lasting profile.
func (b *Browser) files() string { return filepath.Join(b.config.Dir, "files") }

func (b *Browser) profile() string {
	if b.lasting() {
		return b.config.LastingProfile
	}
	return filepath.Join(b.files(), "profile")
}

// launch starts the program. Seatbelt cannot hold a program that applies it itself, and
// a window needs the operator's screen, so only Linux's headless browsers get a sandbox.
func (b *Browser) launch(ctx context.Context) error {
	if err := b.prepareFiles(); err != nil {
		return err
	}
	command := sandbox.Command{Dir: b.files(), Env: append([]string{"PATH=/usr/bin:/bin", "LANG=C.UTF-8", "HOME=" + b.files()}, b.config.Display...)}
	start := func() (sandbox.Process, error) { return unconfined.Start(b.config.Records, command) }
	var listener net.Listener
	if runtime.GOOS == "linux" && b.Kind != Login {
		box, err := native.Start(ctx, sandbox.Spec{
			Dir: b.config.Dir, Workspace: b.files(), Writable: true, AlsoWritable: []string{b.profile()},
			ReadOnly: programPaths(b.config.Program), Deny: b.config.Deny, Nests: os.Geteuid() != 0,
		})
		if err != nil {
			return err
		}
		b.undo = append(b.undo, func() { report(box.Close()) })
		if listener, err = box.Proxy(ctx); err != nil {
			return err
		}
		command.Limits.MemoryBytes = b.config.MemoryBytes
		start = func() (sandbox.Process, error) { return box.Start(ctx, command) }
	}
	var err error
	if b.proxy, err = b.config.Network.Browse(b.ctx, listener, b.config.Grants, b.config.Bounds, &b.traffic); err != nil {
		return err
	}
	command.Argv = slices.Concat(overPipe, []string{b.config.Program}, flags(b.profile(), b.proxy.Address(), b.Kind == Login, os.Geteuid() == 0))
	l, said, err := b.run(&command, start)
	if err != nil {
		return err
	}
	if err := b.connect(ctx, l); errors.Is(err, errGone) {
		return errNoStart(b.config.Program, said())
	} else if err != nil {
		return err
	}
	if listener == nil {
		if err := b.giveCredential(ctx); err != nil {
			return err
		}
	}
	behavior := proto.BrowserSetDownloadBehavior{Behavior: "allowAndName", DownloadPath: filepath.Join(b.files(), downloadDir), EventsEnabled: true}
	if b.Kind == Login {
		behavior = proto.BrowserSetDownloadBehavior{Behavior: "deny"}
	}
	return behavior.Call(b.conn.on(ctx, ""))
}

func report(err error) {
	if err != nil {
		slog.Warn("ending a browser", "error", err)
	}
}

func (b *Browser) prepareFiles() error {
	b.undo = append(b.undo, func() { report(os.RemoveAll(b.config.Dir)) })
	// A crash may have left the last one's.
	if err := errors.Join(os.RemoveAll(b.files()), os.MkdirAll(b.files(), 0o700), os.MkdirAll(b.profile(), 0o700)); err != nil {
		return fault.From(err)
	}
	profile, err := os.OpenRoot(b.profile())
	if err != nil {
		return err
	}
	defer profile.Close()
	// The pool is the lock. No page of one user of the profile may come back to life under the next.
	for _, name := range []string{"SingletonLock", "SingletonCookie", "SingletonSocket", "Default/Sessions", "Default/Service Worker"} {
		err = errors.Join(err, profile.RemoveAll(name))
	}
	return errors.Join(err, blockOtherApps(profile))
}

// blockOtherApps keeps a page from starting the operator's mail or news program, which
// the browser does without asking. It has a preference for that, and no flag.
func blockOtherApps(profile *os.Root) error {
	const name = "Default/Preferences"
	var preferences map[string]json.RawMessage
	if file, err := profile.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		_ = json.NewDecoder(io.LimitReader(file, maxMessageBytes)).Decode(&preferences) // The browser too starts afresh from a broken one.
		file.Close()
	}
	if preferences == nil {
		preferences = map[string]json.RawMessage{}
	}
	preferences["policy"] = json.RawMessage(`{"url_blocklist":["` + strings.Join(appSchemes, `:*","`) + `:*"]}`)
	text, err := json.Marshal(preferences)
	return errors.Join(err, profile.RemoveAll(name), profile.MkdirAll("Default", 0o700), profile.WriteFile(name, text, 0o600))
}

// run starts the command with its pipes. said waits a moment for the end of what it printed.
func (b *Browser) run(command *sandbox.Command, start func() (sandbox.Process, error)) (_ link, said func() string, err error) {
	var readers, writers [3]*os.File
	for i := range readers {
		var failure error
		readers[i], writers[i], failure = os.Pipe()
		err = errors.Join(err, failure)
	}
	commands, answers, diagnostics := writers[0], readers[1], readers[2]
	command.Stdin, command.Stdout, command.Stderr = readers[0], writers[1], writers[2]
	defer closeAll(command.Stdin, command.Stdout, command.Stderr)
	b.undo = append(b.undo, func() { closeAll(commands, answers, diagnostics) })
	if err != nil {
		return nil, nil, err
	}
	process, err := start()
	if err != nil {
		return nil, nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		process.Wait()
		b.end(errGone)
	}()
	b.undo = append(b.undo, func() {
		// A browser that quits closes its pipe before it has written all of its profile.
		if b.lasting() && errors.Is(context.Cause(b.ctx), errGone) {
			select {
			case <-exited:
			case <-time.After(2 * closePatience):
			}
		}
		process.Stop(0)
		<-exited
	})
	head := make(chan []byte, 1)
	go func() {
		start, _ := io.ReadAll(io.LimitReader(diagnostics, 16<<10)) // Whatever was read is of use.
		head <- start
		_, _ = io.Copy(io.Discard, diagnostics)
	}()
	return pipe{bufio.NewReaderSize(answers, 64<<10), commands}, func() string {
		select {
		case start := <-head:
			return string(start)
		case <-time.After(time.Second):
			return ""
		}
	}, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func errNoStart(program, said string) error {
	lines := strings.Split(strings.TrimSpace(said), "\n")
	cause := lines[len(lines)-1]
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "FATAL") || strings.Contains(line, "$DISPLAY") }); i >= 0 {
		cause = lines[i]
	}
	hint := "the operator can name another in the executor's " + ProgramVariable + "; a snap or a flatpak cannot start inside the sandbox"
	if strings.Contains(cause, "No usable sandbox") {
		hint = "its own sandbox needs user namespaces, and is never turned off; see docs/browser.md"
	}
	return fault.New(fault.Unavailable, "%s ended as it started: %s", program, cmp.Or(tool.Clip(cause, 400), "it said nothing")).WithHint("%s", hint)
}

// credentialURL is never reached: asking for it only makes the proxy ask for its credential.
const credentialURL = "http://" + credentialHost + "/"

const credentialHost = "paddock.invalid"

// giveCredential has the browser learn the proxy's credential, which it takes in no other
// way than as the answer to a challenge, and then sends with every request.
func (b *Browser) giveCredential(ctx context.Context) error {
	root := b.conn.on(ctx, "")
	if err := (proto.FetchEnable{Patterns: []*proto.FetchRequestPattern{{URLPattern: credentialURL}}, HandleAuthRequests: true}).Call(root); err != nil {
		return err
	}
	t, err := b.NewTab(ctx)
	if err != nil {
		return err
	}
	defer t.Close()
	if _, err := (proto.PageNavigate{URL: credentialURL}).Call(b.conn.on(ctx, t.session)); err != nil {
		return err
	}
	return proto.FetchDisable{}.Call(root)
}

func (b *Browser) authenticate(e proto.FetchAuthRequired) {
	answer := &proto.FetchAuthChallengeResponse{Response: proto.FetchAuthChallengeResponseResponseCancelAuth}
	if b.proxy != nil && e.AuthChallenge.Source == proto.FetchAuthChallengeSourceProxy {
		answer.Response = proto.FetchAuthChallengeResponseResponseProvideCredentials
		answer.Username, answer.Password = b.proxy.Credential()
	}
	b.conn.post("", proto.FetchContinueWithAuth{RequestID: e.RequestID, AuthChallengeResponse: answer})
}
