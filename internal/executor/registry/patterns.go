package registry

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// relate rewrites a change's patterns that are whole paths in the workspace at root,
// as a shell completes and expands them. Taken as they are, they would match nothing.
func (r *Registry) relate(change *pb.SettingsChange, root string) (err error) {
	var patterns []*string
	for _, list := range [][]string{change.GetHide(), change.GetUnhide()} {
		for i := range list {
			patterns = append(patterns, &list[i])
		}
	}
	for _, rule := range slices.Concat(change.GetRules(), change.GetDropRules()) {
		patterns = append(patterns, &rule.Path)
	}
	for _, pattern := range patterns {
		if *pattern, err = r.relative(*pattern, root); err != nil {
			return err
		}
	}
	return nil
}

func (r *Registry) relative(pattern, root string) (string, error) {
	refuse := func(why string) (string, error) {
		return "", fault.New(fault.InvalidArgument, "the pattern %q %s", pattern, why).WithHint("write it from the top of %s, as in ./config/*.key", root)
	}
	if strings.HasPrefix(pattern, "~/") {
		return refuse("starts at the home directory")
	}
	if !filepath.IsAbs(pattern) {
		return pattern, nil
	}
	for end := 1; end <= len(pattern); end++ {
		if end < len(pattern) && pattern[end] != '/' || Resolve(pattern[:end]) != root {
			continue
		}
		if _, err := os.Lstat(filepath.Join(root, pattern[:end])); err == nil {
			return refuse("could start at the top of the disk or of the workspace")
		}
		if rest := pattern[end:]; strings.Trim(rest, "/") != "" {
			return rest, nil
		}
		return refuse("is the workspace itself")
	}
	// Any other leading slash anchors a pattern at the top of the workspace, as in .gitignore.
	if slices.ContainsFunc(append([]string{filepath.Dir(root)}, r.homes...), func(dir string) bool {
		return strings.Count(dir, "/") > 1 && paths.Within(pattern, dir)
	}) {
		return refuse("lies outside the workspace")
	}
	return pattern, nil
}
