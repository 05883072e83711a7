package executor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"paddock/internal/executor/audit"
	"paddock/internal/executor/auth"
	"paddock/internal/executor/backup"
	"paddock/internal/executor/clock"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/latch"
	"paddock/internal/local"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/proof"
	"paddock/internal/socket"
)

const maxPassphraseInput = 8 << 10

// restoration is one run of `paddock-executor --restore`. It is no rpc, since it must work when no executor can start.
type restoration struct {
	state paths.State
	file  string
	stage *backup.Stage
	// saved is the backup's store, and current the installation's, or nil if that is damaged or gone.
	saved, current *store.Store
	// savedHead is the end of the backup's chain.
	savedHead *pb.VerifyAuditResponse
	report    *pb.RestoreReport
}

// runRestore prints a RestoreOutcome.
func runRestore(ctx context.Context, state paths.State, file string, stdin io.Reader, stdout io.Writer) error {
	r := &restoration{state: state, file: file, report: &pb.RestoreReport{}}
	outcome := &pb.RestoreOutcome{Outcome: &pb.RestoreOutcome_Report{Report: r.report}}
	passphrase, err := io.ReadAll(io.LimitReader(stdin, maxPassphraseInput))
	if err == nil {
		err = r.run(ctx, string(passphrase))
	}
	if err != nil {
		outcome.Outcome = &pb.RestoreOutcome_Fault{Fault: fault.From(err).Proto()}
	}
	_, printErr := stdout.Write(store.Encode(outcome))
	return cmp.Or(err, printErr)
}

func (r *restoration) run(ctx context.Context, passphrase string) (err error) {
	// Neither a wrong passphrase nor a bad file may cost a running executor its jobs.
	if err := r.tryOnRunning(ctx, passphrase); err != nil {
		return err
	}
	if r.stage, err = backup.NewStage(r.state); err != nil {
		return err
	}
	defer r.stage.Close()
	defer r.closeStores()
	if err := r.unpack(ctx); err != nil {
		return err
	}
	unlock, err := r.displaceExecutor(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := backup.Settle(r.state); err != nil {
		return err
	}
	if err := r.openCurrent(); err != nil {
		return err
	}
	if err := r.authorise(passphrase); err != nil {
		return err
	}

	r.report.StoreWasCurrent = new(r.currentContinues(ctx))
	if r.report.GetStoreWasCurrent() {
		err = r.keepAuthority()
	} else {
		err = r.keepRestrictions()
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	r.closeStores()
	// An empty pending file sends the current one away with its store.
	if err := cmp.Or(os.WriteFile(r.stage.Dir.Store()+store.PendingSuffix, nil, 0o600), r.pairKey(), r.setLatch()); err != nil {
		return err
	}
	r.report.Replaced, err = r.stage.Commit()
	return err
}

func (r *restoration) tryOnRunning(ctx context.Context, passphrase string) error {
	if !auth.NewPassphrase(r.state.Passphrase()).IsSet() {
		return auth.CheckNew(passphrase)
	}
	conn, err := local.Attach(r.state.AdminSocket())
	if err != nil {
		return nil // None runs, and authorise has the last word anyway.
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(socket.WithPassphrase(ctx, passphrase), local.Patience)
	defer cancel()
	switch _, err = pb.NewAdminServiceClient(conn).Unlock(ctx, &pb.UnlockRequest{}); {
	case ctx.Err() != nil:
		return local.Executor{State: r.state}.Unresponsive()
	case local.Lost(err), local.Leaving(err):
		return nil
	}
	return err
}

// unpack fills the stage, and checks all of it.
func (r *restoration) unpack(ctx context.Context) (err error) {
	if r.saved, err = store.Open(r.stage.Dir.Store()); err != nil {
		return err
	}
	manifest, err := backup.Read(ctx, r.file, string(r.stage.Dir), r.saved.Load)
	if err != nil {
		return err
	}
	if err := r.saved.Flush(); err != nil {
		return err
	}
	r.report.BackupCreated = manifest.GetCreated()
	log, err := audit.Open(r.saved, r.key)
	if err == nil {
		r.savedHead, err = log.Verify(ctx, "", 0)
	}
	if err = cmp.Or(err, checkNames(r.saved)); err != nil {
		return cmp.Or(ctx.Err(), backup.Damaged(r.file, errors.New(fault.From(err).Message)))
	}
	return nil
}

// checkNames refuses a record that would lead the executor out of its own directories.
func checkNames(s *store.Store) (problem error) {
	check := func(what string, fine bool) {
		if !fine {
			problem = fmt.Errorf("it has %s with a name that Paddock does not give", what)
		}
	}
	err := errors.Join(
		store.Workspaces.Each(s, "", func(id string, ws *pb.Workspace) { check("a workspace", backup.IsID(id) && id == ws.GetId()) }),
		store.Guards.Each(s, "", func(id string, state *pb.GuardState) {
			check("a workspace", backup.IsID(id))
			for _, file := range state.GetQuarantined() {
				check("a quarantined file", backup.IsID(file.GetId()) && filepath.IsLocal(cmp.Or(string(file.GetExactPath()), file.GetPath())))
			}
		}),
	)
	return cmp.Or(err, problem)
}

// key is the backup's, and makes none.
func (r *restoration) key() (proof.Key, error) {
	seed, err := os.ReadFile(r.stage.Dir.SigningKey())
	if errors.Is(err, fs.ErrNotExist) {
		return proof.Key{}, errors.New("it has no signing key")
	} else if err != nil {
		return proof.Key{}, err
	}
	return proof.NewKey(seed), nil
}

// displaceExecutor takes the executor's lock for good, and keeps clients waiting until unlock.
func (r *restoration) displaceExecutor(ctx context.Context) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, local.Patience)
	defer cancel()
	other := local.Executor{State: r.state}
	if unlock, err = other.LockStart(ctx); err != nil {
		return nil, err
	}
	// A service manager may start another, and whoever looks for one holds the lock for a moment.
	for err = ErrRunning; errors.Is(err, ErrRunning) && ctx.Err() == nil; {
		if _, err = other.Stop(ctx); err == nil {
			err = lock(r.state)
		}
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// openCurrent fails for a store that may be sound, such as a newer or a read-only one: it may know of revocations.
func (r *restoration) openCurrent() (err error) {
	if _, err := os.Lstat(r.state.Store()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if r.current, err = store.Open(r.state.Store()); store.IsUnusable(err) {
		return nil
	}
	return err
}

// authorise checks the passphrase. Where none is set, anyone may set one, and this does.
func (r *restoration) authorise(given string) error {
	passphrase := auth.NewPassphrase(r.state.Passphrase())
	if !passphrase.IsSet() {
		r.report.LeftOut = append(r.report.LeftOut, "the passphrase, which no backup holds; the one that you gave is now set")
		return passphrase.Set("", given, clock.Now())
	}
	refusal := passphrase.Check(given, "restore a backup", clock.Now())
	if refusal != nil && r.current != nil {
		_ = r.record(r.current, "", refusal) // The passphrase's own file has counted it.
	}
	return refusal
}

func (r *restoration) record(in *store.Store, message string, outcome error) error {
	log, err := audit.Open(in, r.key)
	if err != nil {
		return err
	}
	return in.Wait(log.Append(withOutcome(&pb.AuditRecord{
		Kind: pb.AuditKind_AUDIT_KIND_OPERATOR, Caller: audit.Operator, Action: "restore", Message: message,
		Arguments: audit.Arguments(&pb.BackupRequest{File: r.file}),
	}, nil, outcome), nil).Ticket)
}

// currentContinues reports whether the current store is whole and is the backup's own, at a later time.
func (r *restoration) currentContinues(ctx context.Context) bool {
	if r.current == nil || r.current.RolledBack || r.current.Check() != nil {
		return false
	}
	log, err := audit.Open(r.current, r.key)
	if err != nil {
		return false
	}
	retention, err := log.Retention()
	hash, seq := r.savedHead.GetHeadHash(), r.savedHead.GetRecords()
	switch {
	case err != nil:
		return false
	case seq == 0:
		saved, _ := os.ReadFile(r.stage.Dir.SigningKey())
		current, err := os.ReadFile(r.state.SigningKey())
		if hash = ""; err != nil || !bytes.Equal(saved, current) {
			return false
		}
	case retention.GetPrunedSeq() > seq:
		// The checkpoint is then checked with the backup's key.
		hash, seq = "", 0
	}
	_, err = log.Verify(ctx, hash, seq)
	return err == nil
}

// finish completes the store that is to take the current one's place.
func (r *restoration) finish(next *store.Store, message string) error {
	watch, err := clock.Open(next, clock.Read)
	if err != nil {
		return err
	}
	made := r.report.GetBackupCreated().AsTime()
	watch.Discount(made)
	return r.record(next, fmt.Sprintf("a backup of %s, whose chain ends at record %d; %s", made.Format("2006-01-02T15:04:05Z"), r.savedHead.GetRecords(), message), nil)
}

// setLatch never clears it.
func (r *restoration) setLatch() error {
	l, err := latch.Open(r.state.Latch())
	if err != nil {
		return err
	}
	if !r.report.GetStoreWasCurrent() {
		err = l.Throw()
	}
	r.report.Killed = new(l.Thrown())
	return errors.Join(err, l.Close())
}

// pairKey stages the public half of the backup's key, if that has one.
func (r *restoration) pairKey() error {
	if key, err := r.key(); err == nil {
		return paths.Replace(r.stage.Dir.ProofKey(), key.PEM(), 0o600)
	}
	return nil
}

// closeStores comes after all that matters has been flushed.
func (r *restoration) closeStores() {
	for _, s := range []*store.Store{r.saved, r.current} {
		if s != nil {
			_ = s.Close()
		}
	}
	r.saved, r.current = nil, nil
}
