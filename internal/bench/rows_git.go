package main

import (
	"fmt"
	"time"
)

// gitAllowance is what git_read may cost beyond git itself, in milliseconds.
const gitAllowance = 5

// gitStatus has both sides look at one repository of 1,000 files, with one changed and an untracked .env.
func gitStatus(r *rig) (sample, sample, error) {
	git := func(args ...string) (string, error) {
		out, err := r.command(r.ctx, "git", append([]string{"-C", r.ours, "-c", "user.name=Bench", "-c", "user.email=bench@example.com"}, args...)...).Output()
		return string(out), err
	}
	for i := range 1000 {
		if err := r.put(fmt.Sprintf("dir%d/file%d.txt", i%50, i), fmt.Sprintln(i)); err != nil {
			return nil, nil, err
		}
	}
	// Git reads a file that is as new as its index, to be sure of it.
	time.Sleep(time.Second)
	for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "-m", "first"}} {
		if _, err := git(args...); err != nil {
			return nil, nil, err
		}
	}
	for _, name := range []string{"dir0/file0.txt", ".env"} {
		if err := r.put(name, "A=1\n"); err != nil {
			return nil, nil, err
		}
	}
	want, err := git("status")
	if err != nil {
		return nil, nil, err
	}
	ours, err := r.paddock()
	return func() (float64, error) {
			got, took, err := ours.callPaddock("git_read", args{"args": []string{"status"}})
			return took, expect(err, "the status", got.body, want)
		}, func() (float64, error) {
			start := time.Now()
			got, err := git("status")
			return since(start) + gitAllowance, expect(err, "the status", got, want)
		}, err
}
