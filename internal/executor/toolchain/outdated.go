package toolchain

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"paddock/internal/sandbox"
)

// startUpFiles are where an installer adds itself to the PATH.
var startUpFiles = []string{".profile", ".bash_profile", ".bashrc", ".zshenv", ".zprofile", ".zshrc", ".config/fish/config.fish", ".config/fish/conf.d"}

// stamps holds when each path was last changed, or zero for a missing one.
type stamps map[string]int64

func changedAt(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
}

func stamp(list []string) stamps {
	all := make(stamps, len(list))
	for _, path := range list {
		all[path] = changedAt(path)
	}
	return all
}

// changed lists the paths that are no longer as they were.
func (s stamps) changed() (list []string) {
	for path, then := range s {
		if changedAt(path) != then {
			list = append(list, path)
		}
	}
	return list
}

func (h *Host) stampStartUpFiles() stamps {
	var list []string
	for _, name := range startUpFiles {
		list = append(list, filepath.Join(h.home, name))
	}
	return stamp(list)
}

// provided is what a sandbox was given, and what that was worked out from.
type provided struct {
	asked  sandbox.Spec
	denied []string
	plan   plan
	// startUps is how often the login shell had been asked again.
	startUps int
}

// Outdated reports whether the sandbox in dir would now be provisioned otherwise,
// because the operator has installed a program or changed a setting. It usually
// costs a look at a few dozen files. Calls for one dir must not overlap.
func (h *Host) Outdated(ctx context.Context, dir string, otherWorkspaces []string) bool {
	h.mu.Lock()
	was, known := h.provided[dir]
	h.mu.Unlock()
	if !known {
		return false
	}
	startUps := h.askLoginAgain(ctx, append(slices.Clone(otherWorkspaces), was.asked.Workspace))
	if startUps == was.startUps && was.plan.inputs.changed() == nil {
		return false
	}
	now := h.plan(h.settingsNow(), was.asked, otherWorkspaces, was.denied)
	if !now.givesSame(was.plan) {
		return true
	}
	was.plan, was.startUps = now, startUps
	h.remember(was)
	return false
}

func (h *Host) remember(p provided) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.provided[p.asked.Dir] = p
}

// forgetRemoved drops the plans of sandboxes that went with their workspaces.
func (h *Host) forgetRemoved() {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.provided, func(dir string, _ provided) bool { return !exists(dir) })
}

// askLoginAgain does so if the operator has changed a start-up file, and returns how often it has.
// The shell is not confined, so a change that a job could have made does not count.
func (h *Host) askLoginAgain(ctx context.Context, workspaces []string) int {
	h.asking.Lock()
	defer h.asking.Unlock()
	changed := h.startUp.changed()
	if changed == nil {
		return h.startUps
	}
	s := h.survey(h.settingsNow(), workspaces)
	byOperator := func(file string) bool {
		_, ok := s.resolve(file)
		return ok
	}
	if slices.ContainsFunc(changed, byOperator) && h.login.wait(ctx) == nil {
		h.login.refresh(ctx, h.askLoginShell)
		h.startUps++
	}
	if ctx.Err() == nil {
		h.startUp = h.stampStartUpFiles()
	}
	return h.startUps
}
