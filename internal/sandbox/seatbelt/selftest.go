package seatbelt

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/version"
)

// In the root of all sandboxes.
const (
	selfTestDir  = "self-test"
	selfTestLock = "self-test.lock"
	passFile     = "self-test.passed"
)

const breachRemedy = "jobs stay refused on this build of macOS, and file tools still work; update Paddock, or report this as SECURITY.md describes"

// passKey changes with the OS build, Paddock's version and the profile's rules.
func (m *machine) passKey() (string, error) {
	build, err := m.build()
	some := []string{"/a/b"}
	plain := policy{
		shown: some, denied: []string{"/c"}, workspace: some, private: some, alsoWritable: []string{"/d"}, writable: true, own: some,
		masks: masks{hidden: some, readOnly: some}, ports: []int{firstPort}, proxy: firstPort + 1,
	}
	wide := plain
	wide.openLoopback, wide.online = true, true
	rules := slices.Concat(compile(plain).arguments(), compile(wide).arguments())
	return fmt.Sprintf("%s %s %x\n", build, version.Name, sha256.Sum256([]byte(strings.Join(rules, "\x00")))), err
}

func (m *machine) passed(root string) bool {
	key, err := m.passKey()
	saved, _ := os.ReadFile(filepath.Join(root, passFile))
	return err == nil && string(saved) == key
}

// verify runs the self-test unless it has passed here before. A failure is not remembered, so that a remedy works at once.
func (m *machine) verify(ctx context.Context, root string) error {
	if m.passed(root) {
		return nil
	}
	checks := m.selfTest(ctx, filepath.Join(root, selfTestDir), false)
	if ctx.Err() != nil {
		return fault.From(ctx.Err())
	}
	if i := slices.IndexFunc(checks, failed); i >= 0 {
		return fault.New(fault.Unavailable, "jobs are refused because the sandbox failed its self-test: %s", checks[i].GetDetail()).
			WithHint("%s", checks[i].GetRemedy())
	}
	return nil
}

func failed(check *pb.Check) bool { return check.GetHealth() == pb.Health_HEALTH_FAILED }

func (m *machine) probe(ctx context.Context, dir string) []*pb.Check {
	return m.selfTest(ctx, dir, true)
}

// selfTest records a pass, or takes one back. Unless again is set, it reports nothing if another caller has just passed.
func (m *machine) selfTest(ctx context.Context, dir string, again bool) []*pb.Check {
	root := filepath.Dir(dir)
	lock, err := takeLock(ctx, filepath.Join(root, selfTestLock), 2*launchPatience)
	if err != nil {
		return []*pb.Check{failedCheck(err)}
	}
	defer lock.Close() //nolint:errcheck // Nothing was written.
	if !again && m.passed(root) {
		return nil
	}
	checks, err := m.runTrials(ctx, dir)
	if err != nil {
		return []*pb.Check{failedCheck(err)}
	}
	if slices.ContainsFunc(checks, failed) {
		if err := os.Remove(filepath.Join(root, passFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			checks = append(checks, failedCheck(err))
		}
	} else if key, err := m.passKey(); err == nil {
		_ = os.WriteFile(filepath.Join(root, passFile), []byte(key), 0o600) // If this fails, the test runs again.
	}
	return checks
}

func (m *machine) runTrials(ctx context.Context, dir string) (_ []*pb.Check, err error) {
	ctx, cancel := context.WithTimeout(ctx, launchPatience)
	defer cancel()
	c := &canaries{}
	if c.root, err = os.MkdirTemp(m.tempRoot, tempPrefix); err != nil {
		return nil, err
	}
	defer c.remove()
	if err := c.makeFiles(); err != nil {
		return nil, err
	}
	b, err := m.open(ctx, c.spec(dir), func(context.Context) error { return nil })
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	if err := errors.Join(c.listen(ctx, b), b.Mask(ctx, c.masks())); err != nil {
		return nil, err
	}

	wide, plain := c.trials(b)
	wideChecks, _, err := b.try(ctx, wide, true)
	if err != nil {
		return nil, err
	}
	plainChecks, byMarker, err := b.try(ctx, plain, false)
	if err != nil {
		return nil, err
	}
	checks := slices.Concat([]*pb.Check{{Name: "sandbox", Health: pb.Health_HEALTH_OK, Detail: "Seatbelt starts"}}, plainChecks, wideChecks)
	strays := &pb.Check{Name: "sandbox processes", Health: pb.Health_HEALTH_OK, Detail: "a detached process can be traced to its job"}
	if !byMarker {
		strays.Health, strays.Detail = pb.Health_HEALTH_WARNING, "a process that detaches from its job may outlive it"
		strays.Remedy = "update Paddock; until then, look for leftovers in Activity Monitor"
	}
	return append(checks, strays), nil
}

// try runs the trials as one command.
func (b *box) try(ctx context.Context, trials []trial, wide bool) (checks []*pb.Check, byMarker bool, err error) {
	var acts []act
	for _, t := range trials {
		acts = append(append(acts, t.allowed), t.denied...)
	}
	failures, byMarker, err := b.performInside(ctx, acts, wide)
	if err != nil {
		return nil, false, err
	}
	for _, t := range trials {
		checks = append(checks, b.judge(t, failures[0], failures[1:1+len(t.denied)]))
		failures = failures[1+len(t.denied):]
	}
	return checks, byMarker, nil
}

func (m *machine) judge(t trial, allowedFailure string, deniedFailures []string) *pb.Check {
	check := &pb.Check{Name: "sandbox " + t.name, Health: pb.Health_HEALTH_FAILED, Remedy: breachRemedy}
	switch through := slices.Index(deniedFailures, ""); {
	case through >= 0:
		check.Detail = fmt.Sprintf("a job can %s (it could %s)", t.claim, t.denied[through])
	case allowedFailure == "":
		check.Health, check.Detail, check.Remedy = pb.Health_HEALTH_OK, "a job cannot "+t.claim, ""
	case m.perform(t.denied[0]) == nil:
		// The act works from outside, so the denial is real; the sandbox is only stricter than it was meant to be.
		check.Health, check.Remedy = pb.Health_HEALTH_WARNING, "some programs may fail in jobs; update Paddock"
		check.Detail = fmt.Sprintf("a job cannot %s, but neither could it %s: %s", t.claim, t.allowed, allowedFailure)
	default:
		check.Detail = fmt.Sprintf("cannot tell whether a job can %s, since it could not %s either: %s", t.claim, t.allowed, allowedFailure)
	}
	return check
}

// performInside tries the acts as a command, and returns the failure of each.
func (b *box) performInside(ctx context.Context, acts []act, wide bool) (failures []string, byMarker bool, err error) {
	stdin, feed, err := os.Pipe()
	if err != nil {
		return nil, false, err
	}
	defer feed.Close()
	defer stdin.Close()
	answers, stdout, err := os.Pipe()
	if err != nil {
		return nil, false, err
	}
	defer answers.Close()
	p, err := b.run(ctx, sandbox.Command{
		Argv: []string{b.launcher, probeArgument}, Dir: b.spec.Workspace, Stdin: stdin, Stdout: stdout, Stderr: stdout,
		OpenLoopback: wide, Online: wide,
	})
	stdin.Close()
	stdout.Close()
	if err != nil {
		return nil, false, err
	}
	defer context.AfterFunc(ctx, func() { p.Stop(0) })()
	_ = json.NewEncoder(feed).Encode(acts) // If it has died, the missing answer says so.
	answer, _ := io.ReadAll(answers)
	if exit := p.Wait(); exit.Code != 0 || json.Unmarshal(answer, &failures) != nil || len(failures) != len(acts) {
		return nil, false, fault.New(fault.Unavailable, "the probe gave no answer and exited with %d: %.300q", exit.Code, answer).WithHint("%s", breachRemedy)
	}
	return failures, p.byMarker, nil
}
