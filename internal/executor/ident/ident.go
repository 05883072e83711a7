// Package ident makes the short ids that name requests, workspaces and the like.
// An id is no secret: whatever it names is checked against the caller on each use.
package ident

import (
	"crypto/rand"
	"strings"
)

// New returns prefix, an underscore and 60 random bits. It is safe in a file name.
func New(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:12]) }
