// Package workspace is the one layer through which tools touch a workspace's files.
package workspace

// Dir is an open workspace.
type Dir struct{}
