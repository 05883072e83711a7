package guard

import (
	"context"
	"strings"
)

// Expectation tells the guard what one file call is about to make under an ask
// rule, so that it is not taken for the work of a job that runs meanwhile.
type Expectation struct {
	guard *Guard
	// temp starts the names under which the call stages its files.
	temp  string
	paths map[string]bool
}

// Expect starts an Expectation. Done must follow.
func (g *Guard) Expect(temp string) *Expectation {
	e := &Expectation{guard: g, temp: temp, paths: map[string]bool{}}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.expected[e] = true
	return e
}

// Add comes before a path is made.
func (e *Expectation) Add(rel string) {
	e.guard.mu.Lock()
	defer e.guard.mu.Unlock()
	e.paths[rel] = true
}

// Done gives the operator those of the paths that now exist.
func (e *Expectation) Done() {
	if len(e.paths) > 0 {
		_, _ = e.guard.Sync(context.Background()) // At worst they are quarantined.
	}
	e.guard.mu.Lock()
	defer e.guard.mu.Unlock()
	delete(e.guard.expected, e)
}

func (g *Guard) expects(rel string) bool {
	for e := range g.expected {
		if e.paths[rel] {
			return true
		}
	}
	return false
}

// staging reports whether rel is, or lies in, a file call's temporary file.
func (g *Guard) staging(rel string) bool {
	for e := range g.expected {
		if strings.Contains(rel, e.temp) {
			return true
		}
	}
	return false
}
