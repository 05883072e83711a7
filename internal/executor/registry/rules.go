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
		// Only a whole rule has a canonical form, and not every verdict suits every tool and path.
		if !drop(asked) && !slices.ContainsFunc([]pb.Verdict{pb.Verdict_VERDICT_DENY, pb.Verdict_VERDICT_ASK, pb.Verdict_VERDICT_ALLOW}, func(verdict pb.Verdict) bool {
			rule, err := policy.Canonical(&pb.Rule{Verdict: verdict, Tool: asked.GetTool(), Path: asked.GetPath()})
			return err == nil && drop(rule)
		}) {
			return notSet("there is no rule for the tool %q and the path %q", asked.GetTool(), asked.GetPath())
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
