package executor

import (
	"context"
	"fmt"
	"path/filepath"

	"paddock/internal/executor/backup"
	"paddock/internal/executor/registry"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

func (a admin) Backup(ctx context.Context, req *pb.BackupRequest) (*pb.BackupResponse, error) {
	if !filepath.IsAbs(req.GetFile()) {
		return nil, fault.New(fault.InvalidArgument, "%q is not an absolute path", req.GetFile()).WithHint("give the file's whole path")
	}
	file := filepath.Join(registry.Resolve(filepath.Dir(req.GetFile())), filepath.Base(req.GetFile()))
	if where := a.unfitForBackup(file); where != "" {
		return nil, fault.New(fault.Denied, "a backup cannot go to %s, which is in %s", file, where).
			WithHint("it holds the signing key and every workspace's history; choose a place that no job can read, such as your home directory")
	}
	w, err := backup.Create(file)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	// The key tells this installation's log from another once it has been pruned. With the disk full, a backup matters more.
	_, _ = a.signer.key()
	records, err := a.audit.Snapshot(ctx, w.Record)
	if err == nil {
		err = w.Files(ctx, a.state, func(id string) func() { return a.histories.Of(id).Pin() })
	}
	if err != nil {
		return nil, err
	}
	reply, err := w.Commit()
	if err != nil {
		return nil, err
	}
	reply.AuditRecords = &records
	return reply, nil
}

// unfitForBackup names the place that holds a link-free path, if an agent can read it or it would be lost with the state.
func (e *executor) unfitForBackup(file string) string {
	if paths.Within(file, string(e.state)) {
		return "Paddock's state"
	}
	for _, ws := range e.registry.List() {
		if paths.Within(file, ws.GetPath()) {
			return "the workspace " + ws.GetName()
		}
		for _, exposed := range ws.GetSettings().GetExpose() {
			if paths.Within(file, exposed) {
				return fmt.Sprintf("%s, which is exposed to the workspace %s", exposed, ws.GetName())
			}
		}
	}
	if paths.Within(file, "/usr") {
		return "a system directory that jobs can read"
	}
	return ""
}
