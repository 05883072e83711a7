package toolchain

import "context"

// Registries lists, as HOST[:PORT], what the operator's own go, npm, pip and cargo download from.
func (h *Host) Registries(ctx context.Context, workspaces []string) ([]string, error) {
	return nil, nil
}

// Online returns the settings to lay over the environment of a job that has a network.
func (h *Host) Online(ctx context.Context, workspaces []string) ([]string, error) { return nil, nil }
