// Package guard decides which paths of a workspace are protected or hidden, keeps
// that current, and quarantines what a job leaves for the host to run.
//
// The tree is untrusted, and a job may change it at any moment. What is there
// while no job runs is the operator's. The guard only decides: file tools enforce
// a View's verdicts, and sandboxes its masks.
//
// The watcher feeds leads, the entries whose own name matters. When a lead changes,
// or anything that the last survey looked at, a new survey works everything out
// afresh from them. Only the ledger, which says whose each path is, carries over.
package guard

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"paddock/internal/executor/git"
	"paddock/internal/executor/policy"
	"paddock/internal/executor/watch"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// maxMasks bounds what one sandbox is asked to enforce.
const maxMasks = 4096

// Config is what a Guard needs. Only Root is required. The funcs may be nil, and
// may call the Guard, except that Save must not change it.
type Config struct {
	// Root is absolute, with no link in it.
	Root string
	// Repository is nil outside a repository.
	Repository *pb.Repository
	// Git is asked what is tracked, in nested repositories too. Without it nothing is.
	Git          *git.Runner
	Hide, Unhide []string
	// Getenv looks in the environment that the operator's git has. Without it, that is this process's.
	Getenv func(name string) string
	// Rules are the workspace's. Those with a path count here.
	Rules []*pb.Rule
	// Protect lists the absolute paths of Paddock's own programs.
	Protect []string
	// QuarantineDir may be on another file system. It is made when first needed.
	QuarantineDir string
	// State is what was last given to Save, which must make it durable.
	State *pb.GuardState
	Save  func(*pb.GuardState) error
	// MasksChanged is called, from a goroutine of its own, after the masks changed or a masked path was replaced.
	MasksChanged func()
	Quarantined  func(*pb.Quarantined)
}

// Guard guards one workspace. It is safe for concurrent use.
type Guard struct {
	config Config
	rules  *rules
	pace   pace
	// life ends at Close. Git runs under it, since every caller shares the answer.
	life   context.Context
	end    context.CancelFunc
	lapsed chan struct{}
	// busy wakes the follower when a job starts.
	busy chan struct{}

	// saving is taken before mu, and keeps saves in order.
	saving sync.Mutex
	saved  *pb.GuardState

	mu         sync.Mutex
	tree       *watch.Tree
	leads      *leads
	view       *View
	ledger     *ledger
	indexes    *indexes
	quarantine *quarantine
	expected   map[*Expectation]bool
	// globals are the config files that the last survey started from.
	globals []string
	// jobs can write; readers cannot.
	jobs, readers int
	// unfinished means that not all that jobs did has been looked at.
	unfinished bool
	// stuck is why a job's file could not be taken out.
	stuck      error
	jobsMayRun bool
	unsaved    bool
	// firstJob is when the count of jobs last left zero, and lastJob when one last ended.
	firstJob, lastJob time.Time
	// unreported waits for the Quarantined func, and unclaimed for EndJob.
	unreported, unclaimed []*pb.Quarantined

	timer     *time.Timer
	due       time.Time
	refreshed time.Time
	cost      time.Duration
}

// Open scans the workspace and starts following it. After a crash it first quarantines what jobs left.
func Open(config Config) (*Guard, error) { return open(config, usualPace) }

func open(config Config, pace pace) (*Guard, error) {
	hide, hideErr := parsePatterns(config.Hide)
	unhide, unhideErr := parsePatterns(config.Unhide)
	if err := errors.Join(hideErr, unhideErr); err != nil {
		return nil, err
	}
	if config.Getenv == nil {
		config.Getenv = os.Getenv
	}
	g := &Guard{
		config: config, pace: pace, rules: &rules{filepath.Clean(config.Root), hide, unhide, policy.Compile(config.Rules)},
		expected: map[*Expectation]bool{}, busy: make(chan struct{}, 1),
		lapsed: make(chan struct{}, 1), saved: config.State, ledger: loadLedger(config.State),
		unfinished: config.State.GetJobsMayRun(), jobsMayRun: config.State.GetJobsMayRun(),
	}
	g.life, g.end = context.WithCancel(context.Background())
	g.indexes = &indexes{life: g.life, runner: config.Git}
	g.quarantine = newQuarantine(g.rules, config.QuarantineDir, config.State.GetQuarantined())
	g.leads = newLeads(g.rules)
	g.tree = watch.New(watch.Config{Root: g.rules.root, Observer: g.leads, Scan: pace.scan})
	if _, err := g.update(true); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	g.mu.Lock()
	g.unclaimed = nil // They are an earlier job's.
	g.mu.Unlock()
	go g.follow()
	go g.announce()
	return g, nil
}

// View is the view for one file call. Where the system has no events, a large
// tree is rescanned only in the background; the rules on names hold regardless.
func (g *Guard) View(ctx context.Context) (*View, error) {
	return g.updateFor(ctx, false)
}

// Sync is a view that reflects every change made before the call.
func (g *Guard) Sync(ctx context.Context) (*View, error) {
	return g.updateFor(ctx, true)
}

// BeginJob comes before a job that can write, and gives the masks for it. Unless it fails, EndJob must follow.
func (g *Guard) BeginJob(ctx context.Context) (*View, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	g.mu.Lock()
	// The operator's login shell may have answered since, which no event tells.
	g.leads.dirty = g.leads.dirty || !slices.Equal(g.globals, g.globalConfigFiles())
	err := g.refresh(true)
	view := g.view
	if err == nil {
		err = g.admit()
	}
	g.unlock()
	if err != nil {
		return nil, err
	}
	// Another job's save may still be under way, so this waits even if it has nothing new.
	if err := g.save(); err != nil {
		g.mu.Lock()
		g.jobs--
		g.mu.Unlock()
		return nil, err
	}
	return view, nil
}

func (g *Guard) admit() error {
	if g.stuck != nil {
		return g.stuck
	}
	if masks := g.view.masks; len(masks.Hidden)+len(masks.ReadOnly)+len(masks.Scrubbed) > maxMasks {
		return fault.New(fault.TooLarge, "the workspace has more than %d protected or hidden paths, too many to keep from a job", maxMasks).
			WithHint("the operator can delete some, give a hidden pattern or a rule a whole directory in place of its files, or exempt some with %s",
				fault.Command("adminctl", "workspace", "set", g.rules.root, "--unhide", "GLOB"))
	}
	if !g.suspect() && g.ledger.forgetLost() || !g.jobsMayRun {
		g.jobsMayRun, g.unsaved = true, true
	}
	if g.jobs++; g.jobs == 1 {
		g.firstJob = time.Now()
	}
	signal(g.busy)
	return nil
}

// EndJob comes once every process of the job is gone. It returns what was quarantined
// since the last EndJob. It counts the job as ended even if it fails or ctx is done.
func (g *Guard) EndJob(ctx context.Context) ([]*pb.Quarantined, error) {
	g.mu.Lock()
	err := g.refresh(true)
	for deadline := time.Now().Add(2 * g.pace.grace); g.undecided() && ctx.Err() == nil && g.life.Err() == nil && time.Now().Before(deadline); {
		g.unlock()
		time.Sleep(g.pace.retry)
		g.mu.Lock()
		err = g.refresh(true)
	}
	g.jobs--
	g.lastJob = time.Now()
	if g.jobs == 0 {
		g.quarantine.freeze(0)
	}
	taken := g.unclaimed
	g.unclaimed = nil
	if err == nil {
		err = g.stuck
	}
	if err == nil && g.undecided() {
		err = fault.New(fault.Unavailable, "the workspace keeps changing, so what the job left in it is still being checked")
	}
	g.unlock()
	return taken, errors.Join(err, g.save())
}

// Observe keeps MasksChanged prompt, until stop is called once, for a job that cannot write.
func (g *Guard) Observe() (stop func()) {
	count := func(by int) {
		g.mu.Lock()
		g.readers += by
		g.unlock()
	}
	count(1)
	signal(g.busy)
	return func() { count(-1) }
}

// CheckHide refuses a bad pattern, and one that matches a tracked file, whose contents history would still show.
func (g *Guard) CheckHide(ctx context.Context, text string) error {
	parsed, err := parsePatterns([]string{text})
	if err != nil {
		return err
	}
	view, err := g.Sync(ctx)
	if err != nil {
		return err
	}
	tracked := g.firstTracked(ctx, view, func(_, rel string) bool {
		key := fold(rel)
		return parsed.cover(key) && !g.rules.unhide.cover(key)
	})
	if tracked != "" {
		return fault.New(fault.InvalidArgument, "%q matches %q, which git tracks, so its history would still show it", text, tracked).
			WithHint("use a narrower pattern, or stop tracking the file with %s and change the secrets in it",
				fault.Command("git", "rm", "--cached", "--", tracked))
	}
	return ctx.Err()
}

// firstTracked finds a file that git tracks and that matches. top is the absolute path of its working tree.
func (g *Guard) firstTracked(ctx context.Context, view *View, matches func(top, rel string) bool) (tracked string) {
	for _, top := range view.workTrees {
		repository := g.repositoryAt(top)
		if repository == nil || g.config.Git == nil {
			continue
		}
		// Where git cannot run, nothing counts as tracked: narrowing must stay possible.
		_ = g.config.Git.Files(ctx, repository, func(rel, _ string) {
			if tracked == "" && matches(top, rel) {
				tracked = rel
			}
		})
	}
	return tracked
}

// repositoryAt returns the repository of one of the operator's working trees, or nil if it fails verification.
func (g *Guard) repositoryAt(top string) *pb.Repository {
	if top == g.config.Repository.GetWorkTree() {
		return g.config.Repository
	}
	repository, _ := git.At(top)
	return repository
}

// Release puts a quarantined file back, as the operator's. It never replaces a file,
// other than the cleaned config that the guard itself left in its place.
func (g *Guard) Release(ctx context.Context, idOrPath string) (*pb.Quarantined, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	g.mu.Lock()
	var record *pb.Quarantined
	err := g.refresh(true)
	if err == nil {
		record, err = g.quarantine.release(idOrPath)
	}
	if err == nil {
		g.ledger.give(pathOf(record))
		g.leads.dirty, g.unsaved = true, true
		err = g.refresh(true)
	}
	g.unlock()
	return record, errors.Join(err, g.save())
}

// Held lists what is in quarantine, oldest first.
func (g *Guard) Held() []*pb.Quarantined {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.quarantine.list()
}

// Close stops following the workspace. End every job first: with one live, the
// state stays as after a crash.
func (g *Guard) Close() error {
	g.end()
	g.mu.Lock()
	if g.timer != nil {
		g.timer.Stop()
	}
	g.tree.Close()
	g.quarantine.freeze(0)
	g.rest()
	g.mu.Unlock()
	return g.save()
}
