package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/pb"
)

// historyLimit is what history may add to a command that changes nothing, in ms.
const historyLimit = 2

// tracked fills the workspace with a committed tree, and returns what times the two looks around one command.
func tracked(r *rig, files int, scan bool) (sample, error) {
	if err := plant(r.ours, files); err != nil {
		return nil, err
	}
	g, err := guard.Open(guard.Config{Root: r.ours, QuarantineDir: filepath.Join(r.dir, "quarantine")})
	if err != nil {
		return nil, err
	}
	shelf := &history.Shelf{Dir: filepath.Join(r.dir, "history"), Limits: func(string) *pb.Limits {
		return &pb.Limits{HistoryBytes: 2 << 30, HistoryAge: durationpb.New(time.Hour)}
	}}
	tracker := history.Open(history.Config{Root: r.ours, Store: shelf.Of("bench"), Guard: g, Scan: scan})
	r.cleanUps = append(r.cleanUps, func() {
		tracker.Close()
		_ = g.Close() // It has nothing to save.
	})
	around := func(command func() error) (took float64, changed int, err error) {
		start := time.Now()
		act, err := tracker.Begin(r.ctx, history.Origin{})
		if err == nil {
			err = command()
		}
		act.End()
		return since(start), len(act.Summary().GetChanged()), err
	}
	// The first look stores the tree, and must then notice one file in it.
	_, changed, err := around(func() error {
		return os.WriteFile(filepath.Join(r.ours, "package0/part0/file0.go"), []byte("changed"), 0o600)
	})
	return func() (float64, error) {
		took, changed, err := around(func() error { return nil })
		return took, expect(err, "the count of changes", fmt.Sprint(changed), "0")
	}, expect(err, "the count of changes", fmt.Sprint(changed), "1")
}

func historyCost(files int) func(*rig) (sample, sample, error) {
	return func(r *rig) (sample, sample, error) {
		ours, err := tracked(r, files, false)
		return ours, func() (float64, error) { return historyLimit, nil }, err
	}
}

func historyScan(files int) func(*rig) (sample, sample, error) {
	return func(r *rig) (sample, sample, error) {
		both, err := tracked(r, files, true)
		git := func(args ...string) (string, error) {
			out, err := r.command(r.ctx, "git", append([]string{"-C", r.ours, "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"}, args...)...).Output()
			return string(out), err
		}
		// The pause lets git's index, and history's, trust the times of the files.
		time.Sleep(time.Second)
		for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "-qm", "all"}} {
			if err == nil {
				_, err = git(args...)
			}
		}
		return func() (float64, error) {
				took, err := both()
				return took / 2, err
			}, func() (float64, error) {
				start := time.Now()
				out, err := git("status", "--porcelain")
				return since(start), expect(err, "the status", out, "")
			}, err
	}
}
