package registry

import (
	"slices"

	"paddock/internal/executor/policy"
	"paddock/internal/pb"
)

const maxRules = 1000

func applyRules(s *pb.Settings, change *pb.SettingsChange) error {
	drop := func(rule *pb.Rule) (found bool) {
		had := len(s.GetRules())
		s.Rules = slices.DeleteFunc(s.GetRules(), func(other *pb.Rule) bool {
			return other.GetTool() == rule.GetTool() && other.GetPath() == rule.GetPath()
		})
		return len(s.GetRules()) < had
	}
	for _, asked := range change.GetDropRules() {
		// A rule that names no tool of this build has no canonical form, and must still be removable.
		rule, err := policy.Canonical(&pb.Rule{Verdict: policy.Deny, Tool: asked.GetTool(), Path: asked.GetPath()})
		if !drop(asked) && (err != nil || !drop(rule)) {
			return notSet("there is no rule for %q", policy.Target(asked))
		}
	}
	for _, asked := range change.GetRules() {
		rule, err := policy.Canonical(asked)
		if err != nil {
			return err
		}
		drop(rule)
		if s.Rules = append(s.GetRules(), rule); len(s.GetRules()) > maxRules {
			return tooMany(maxRules, "rules")
		}
	}
	return nil
}
