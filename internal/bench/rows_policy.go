package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"paddock/internal/executor/grant"
	"paddock/internal/executor/pattern"
	"paddock/internal/executor/policy"
	"paddock/internal/executor/store"
	"paddock/internal/pb"
)

const (
	policySize = 1000
	// decisionLimit is a decision's allowance in microseconds.
	decisionLimit = 5
)

// decide times all three lookups that one call can need: its tool, its path and its grant.
func decide(r *rig) (sample, sample, error) {
	s, err := store.Open(filepath.Join(r.home(), "grants.db"))
	if err != nil {
		return nil, nil, err
	}
	book, err := grant.Open(s)
	var rules []*pb.Rule
	var paths, hosts []string
	for i := 0; i < policySize && err == nil; i++ {
		shape := [...][2]string{
			{"src/pkg%d/**", "src/pkg%d/internal/Main.go"}, {"*.ext%d", "docs/guide/page.ext%d"},
			{"name%d", "a/b/name%d/file.txt"}, {"build%d/*.o", "build%d/main.o"},
		}[i%4]
		rules = append(rules, &pb.Rule{Verdict: policy.Ask, Tool: "file_write", Path: fmt.Sprintf(shape[0], i)})
		paths, hosts = append(paths, fmt.Sprintf(shape[1], i)), append(hosts, fmt.Sprintf("host%d.test", i))
		var subject grant.Subject
		if subject, err = grant.NewSubject("w", "", pb.GrantKind_GRANT_KIND_SSH, hosts[i:]); err == nil {
			_, err = book.Add(subject, nil, time.Now())
		}
	}
	set := policy.Compile(rules)
	return func() (float64, error) {
		start := time.Now()
		for i := range policySize {
			decision := set.Tool("file_write").Or(set.Path(policy.Write, pattern.Fold(paths[i])))
			subject, err := grant.NewSubject("w", "c", pb.GrantKind_GRANT_KIND_SSH, hosts[i:i+1])
			if err != nil || decision.Rule != rules[i] || !book.Covers(subject, time.Now()) {
				return 0, fmt.Errorf("the decision about %s and %s is wrong", paths[i], hosts[i])
			}
		}
		return since(start) * 1000 / policySize, nil
	}, func() (float64, error) { return decisionLimit, nil }, errors.Join(err, s.Close())
}
