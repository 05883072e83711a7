package remote

import (
	"cmp"
	"slices"
	"strings"

	"paddock/internal/executor/git"
	"paddock/internal/executor/mirror"
	"paddock/internal/fault"
)

// config is the operator's settings and then the repository's, as git would see them there.
type config struct{ *git.Settings }

func (c config) all(key string) (values []string) {
	for _, s := range c.All {
		if s.FullKey() == key {
			values = append(values, s.Value)
		}
	}
	return values
}

func (c config) partial() bool {
	return slices.ContainsFunc(c.All, func(s git.Setting) bool {
		return s.Key() == "remote.*.promisor" && c.Bool(s.FullKey()) || s.Key() == "extensions.partialclone"
	})
}

func (c config) remotes() (names []string) {
	for _, s := range c.All {
		if s.Key() == "remote.*.url" && validName(s.Subsection) && !slices.Contains(names, s.Subsection) {
			names = append(names, s.Subsection)
		}
	}
	return names
}

// remote chooses the one that was asked for, or else the first that one of the keys names.
// No error quotes a name, since a URL with a password may stand in its place.
func (c config) remote(asked string, keys ...string) (string, error) {
	names := c.remotes()
	for _, key := range keys {
		if value := c.Get(key); value != "." {
			asked = cmp.Or(asked, value)
		}
	}
	switch {
	case len(names) == 0:
		return "", fault.New(fault.NotFound, "the repository has no remote").WithHint("the operator can add one with `git remote add origin URL`")
	case asked == "" && len(names) == 1:
		return names[0], nil
	case slices.Contains(names, cmp.Or(asked, "origin")):
		return cmp.Or(asked, "origin"), nil
	}
	return "", fault.New(fault.NotFound, "the repository has no such remote").
		WithHint("set remote to one of these names, not to a URL: %s", strings.Join(names, ", "))
}

// rewrite applies the longest of the rules url.BASE.NAME that matches.
func (c config) rewrite(url, name string) (rewritten string, matched bool) {
	rewritten, longest := url, -1
	for _, s := range c.All {
		if s.Key() == "url.*."+name && strings.HasPrefix(url, s.Value) && len(s.Value) > longest {
			rewritten, longest = s.Subsection+url[len(s.Value):], len(s.Value)
		}
	}
	return rewritten, longest >= 0
}

// urls are those that git would use for a remote that exists.
func (c config) urls(remote string, push bool) (urls []string) {
	given := c.all("remote." + remote + ".url")
	if explicit := c.all("remote." + remote + ".pushurl"); push && len(explicit) > 0 {
		given = explicit
	} else if push {
		for _, url := range given {
			if url, matched := c.rewrite(url, "pushinsteadof"); matched {
				urls = append(urls, url)
			}
		}
	}
	if len(urls) == 0 {
		for _, url := range given {
			url, _ = c.rewrite(url, "insteadof")
			urls = append(urls, url)
		}
	}
	return urls
}

func (x *exchange) address(url string) (mirror.Address, error) {
	if mirror.IsPath(url) {
		url = follow("", x.ws.GetRepository().GetWorkTree(), x.config.Expand(url))
	}
	return mirror.ParseAddress(url)
}
