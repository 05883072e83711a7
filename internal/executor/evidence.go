package executor

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/executor/secret"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/proof"
	"paddock/internal/version"
)

// A proof has diffs of up to proofFileBytes each, until they take proofDiffBytes.
const (
	proofFileBytes = 64 << 10
	proofDiffBytes = 8 << 20
)

// signer holds the installation's key, which is made when it is first needed.
type signer struct {
	mu    sync.Mutex
	state paths.State
}

func (s *signer) key() (proof.Key, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seed, err := os.ReadFile(s.state.SigningKey())
	if errors.Is(err, fs.ErrNotExist) {
		seed = make([]byte, ed25519.SeedSize)
		_, _ = rand.Read(seed) // It never fails.
		err = paths.Replace(s.state.SigningKey(), seed, 0o600)
	}
	if err == nil && len(seed) != ed25519.SeedSize {
		err = errors.New("it is damaged")
	}
	if err != nil {
		return proof.Key{}, fault.New(fault.Unavailable, "cannot use the signing key %s: %v", s.state.SigningKey(), err).WithHint("put it back from a backup")
	}
	key := proof.NewKey(seed)
	if _, err := os.Stat(s.state.ProofKey()); err != nil {
		return key, paths.Replace(s.state.ProofKey(), key.PEM(), 0o600)
	}
	return key, nil
}

func (a admin) GetProofKey(context.Context, *pb.GetProofKeyRequest) (*pb.GetProofKeyResponse, error) {
	key, err := a.signer.key()
	if err != nil {
		return nil, err
	}
	return &pb.GetProofKeyResponse{Pem: string(key.PEM())}, nil
}

func (a admin) RetainAudit(ctx context.Context, req *pb.RetainAuditRequest) (*pb.RetainAuditResponse, error) {
	r, err := a.audit.Retention()
	if keep := req.GetKeep(); err == nil && keep != nil {
		if keep.AsDuration() <= 0 {
			return nil, fault.New(fault.InvalidArgument, "records must be kept for some time")
		} else if keep.AsDuration() < r.GetKeep().AsDuration() {
			err = a.checkPassphrase(ctx, "keep audit records for less time")
		}
		if err == nil {
			err = a.audit.Retain(keep)
		}
		if err == nil {
			err = a.audit.Prune(ctx, a.clock.Sure)
		}
		if err == nil {
			r, err = a.audit.Retention()
		}
	}
	return &pb.RetainAuditResponse{Keep: r.GetKeep(), PrunedRecords: new(r.GetPrunedSeq())}, err
}

func (e *executor) pruneAudit(ctx context.Context) {
	if err := e.audit.Prune(ctx, e.ageAt); err != nil && ctx.Err() == nil {
		slog.Warn("pruning the audit log", "error", err)
	}
}

func (a admin) CreateProof(ctx context.Context, req *pb.CreateProofRequest) (*pb.CreateProofResponse, error) {
	given := req.GetFilter()
	filter := &pb.AuditFilter{Caller: given.GetCaller(), Since: given.GetSince(), Until: given.GetUntil()}
	account := proof.Account{Created: time.Now().UTC(), Paddock: version.Name, Caller: filter.GetCaller(), Contracts: []proof.Contract{}}
	if given.GetWorkspace() != "" {
		ws, err := a.registry.FindEver(given.GetWorkspace())
		if err != nil {
			return nil, err
		}
		filter.Workspace, account.Workspace = ws.GetId(), ws.GetId()
	}
	if filter.GetSince() != nil {
		account.Since = filter.GetSince().AsTime()
	}
	if filter.GetUntil() != nil {
		account.Until = filter.GetUntil().AsTime()
	}
	key, err := a.signer.key()
	if err != nil {
		return nil, err
	}
	if account.Chain, err = a.audit.Evidence(ctx, filter); err != nil {
		return nil, err
	}
	retention, err := a.audit.Retention()
	if pruned := retention.GetPrunedTime(); pruned != nil && !pruned.AsTime().Before(account.Since) {
		account.PrunedUntil = pruned.AsTime()
	}
	records, broken := account.Chain.Records()
	if err = cmp.Or(err, broken); err == nil {
		account.Tally = proof.Count(records)
		err = a.addSubjects(ctx, &account, records, req.GetNoDiffs())
	}
	if err != nil {
		return nil, err
	}
	envelope, err := proof.Seal(ctx, account, key)
	return &pb.CreateProofResponse{Envelope: envelope}, err
}

// addSubjects adds the contracts and the workspaces that the records name.
func (e *executor) addSubjects(ctx context.Context, account *proof.Account, records []*pb.AuditRecord, noDiffs bool) error {
	room := proofDiffBytes
	if noDiffs {
		room = 0
	}
	for _, record := range records {
		if hash := record.GetContract(); hash != "" && !slices.ContainsFunc(account.Contracts, func(c proof.Contract) bool { return c.SHA256 == hash }) {
			c, err := e.contracts.Get(hash)
			if err != nil {
				return err
			}
			account.Contracts = append(account.Contracts, proof.Contract{SHA256: hash, Terms: masked(c.Terms())})
		}
		if id := record.GetWorkspaceId(); id != "" && !slices.ContainsFunc(account.Workspaces, func(ws proof.Workspace) bool { return ws.ID == id }) {
			ws, err := e.accountFor(ctx, account, id, records, &room)
			if err != nil {
				return err
			}
			account.Workspaces = append(account.Workspaces, ws)
		}
	}
	return nil
}

func masked(texts []string) (safe []string) {
	for _, text := range texts {
		safe = append(safe, secret.Mask(text))
	}
	return safe
}

// accountFor spends room on diffs.
func (e *executor) accountFor(ctx context.Context, account *proof.Account, id string, records []*pb.AuditRecord, room *int) (proof.Workspace, error) {
	record := e.registry.Get(id)
	ws, named := proof.Workspace{ID: id, Name: record.GetName(), Changes: []proof.Change{}}, map[string]bool{}
	for _, r := range records {
		if r.GetWorkspaceId() == id {
			result := proof.ResultOf(r)
			ws.StartCommit, ws.EndCommit = cmp.Or(ws.StartCommit, r.GetHead()), cmp.Or(result.Head, r.GetHead(), ws.EndCommit)
			named[result.ChangeID] = true
		}
	}
	// With no view of what is hidden, as when the directory is gone, no contents are shown.
	var view *guard.View
	if record != nil && record.GetRemoved() == nil {
		if open, err := e.openSite(ctx, id); err == nil {
			defer open.Release()
			open.History.Catch()
			if whole, err := open.Guard.View(ctx); err == nil {
				view = whole.Within(e.fenceOf(account, records))
			}
		}
	}
	store := e.histories.Of(id)
	changes, err := store.Changes()
	if err != nil {
		return ws, err
	}
	first, last := records[0].GetTime().AsTime(), records[len(records)-1].GetTime().AsTime()
	for _, change := range changes {
		at := change.GetTime().AsTime()
		during := !at.Before(first) && (account.Until.IsZero() || at.Before(account.Until))
		// What is unattributed may be this caller's, for as long as it was there.
		if own := account.Caller == "" || change.GetCaller() == account.Caller; !named[change.GetId()] && (!during || !own && (change.GetCaller() != "" || at.After(last))) {
			continue
		}
		delete(named, change.GetId())
		described, err := describeChange(store, change, view, room)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return ws, err
		}
		ws.Changes = append(ws.Changes, described)
	}
	delete(named, "")
	ws.Forgotten = slices.Sorted(maps.Keys(named))
	return ws, nil
}

// fenceOf keeps out of one caller's proof what that caller could not read.
func (e *executor) fenceOf(account *proof.Account, records []*pb.AuditRecord) *guard.Fence {
	if account.Caller != "" {
		if c, err := e.contracts.Get(records[len(records)-1].GetContract()); err == nil {
			return c.Fence
		}
	}
	return nil
}

func describeChange(store *history.Store, change *pb.Change, view *guard.View, room *int) (proof.Change, error) {
	described := proof.Change{
		ID: change.GetId(), Time: change.GetTime().AsTime(), RequestID: change.GetRequestId(), Tool: change.GetTool(), Title: change.GetTitle(),
		Unattributed: change.GetUnattributed(), Shared: change.GetShared(), NotCovered: masked(history.AllVisible(view, change.GetNotCovered())),
	}
	_, entries, err := store.Read(change.GetId())
	for _, entry := range entries {
		diff := store.Describe(entry, view, max(min(proofFileBytes, *room), 0), secret.Mask)
		*room -= len(diff.GetHunks())
		described.Files = append(described.Files, proof.File{
			Path: secret.Mask(diff.GetPath()), What: secret.Mask(diff.GetWhat()), Before: diff.GetSha256Before(), After: diff.GetSha256After(), Diff: diff.GetHunks(), Note: diff.GetNote(),
		})
	}
	return described, err
}
