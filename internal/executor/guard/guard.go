// Package guard decides which paths of a workspace are protected or hidden.
package guard

import (
	"context"

	"paddock/internal/executor/git"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Config is what a Guard needs. Only Root is required.
type Config struct {
	Root          string
	Repository    *pb.Repository
	Git           *git.Runner
	Hide, Unhide  []string
	Protect       []string
	QuarantineDir string
	State         *pb.GuardState
	Save          func(*pb.GuardState) error
	MasksChanged  func()
	Quarantined   func(*pb.Quarantined)
}

// Guard guards one workspace by the names of its paths.
type Guard struct{ view *View }

// Open starts guarding.
func Open(config Config) (*Guard, error) {
	hide, err := parsePatterns(config.Hide)
	if err != nil {
		return nil, err
	}
	unhide, err := parsePatterns(config.Unhide)
	return &Guard{&View{rules: &rules{config.Root, hide, unhide}}}, err
}

// View is the view for a file call.
func (g *Guard) View(context.Context) (*View, error) { return g.view, nil }

// Sync is a strictly current view.
func (g *Guard) Sync(context.Context) (*View, error) { return g.view, nil }

// BeginJob comes before a job that can write.
func (g *Guard) BeginJob(context.Context) (*View, error) { return g.view, nil }

// EndJob comes after it.
func (g *Guard) EndJob(context.Context) ([]*pb.Quarantined, error) { return nil, nil }

// CheckHide refuses a bad pattern.
func (g *Guard) CheckHide(_ context.Context, text string) error {
	_, err := parsePattern(text)
	return err
}

// Release puts a quarantined file back.
func (g *Guard) Release(_ context.Context, idOrPath string) (*pb.Quarantined, error) {
	return nil, fault.New(fault.NotFound, "%q is not in quarantine", idOrPath)
}

// Held lists the quarantine.
func (g *Guard) Held() []*pb.Quarantined { return nil }

// Close stops guarding.
func (g *Guard) Close() error { return nil }
