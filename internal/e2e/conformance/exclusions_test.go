//go:build conformance

package conformance

var required = map[string][]string{}

var exclusions = []struct {
	why      string
	patterns []string
}{}
