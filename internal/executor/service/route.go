package service

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	get       = pb.HttpMethod_HTTP_METHOD_GET
	head      = pb.HttpMethod_HTTP_METHOD_HEAD
	anyMethod = pb.HttpMethod_HTTP_METHOD_UNSPECIFIED

	maxRoutes       = 256
	maxPatternBytes = 512
)

// defineRoutes fills in the defaults, and refuses a route that could never match.
func defineRoutes(s *pb.Service) error {
	if len(s.GetMethods()) == 0 {
		s.Methods = []pb.HttpMethod{get}
	}
	if s.Methods = slices.Compact(slices.Sorted(slices.Values(s.GetMethods()))); len(s.GetAllow()) == 0 {
		s.Allow = []*pb.Route{{Pattern: "/**"}}
	}
	s.DenyParams = strings.FieldsFunc(strings.Join(s.GetDenyParams(), ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(s.GetAllow())+len(s.GetDeny())+len(s.GetDenyParams()) > maxRoutes {
		return fault.New(fault.TooLarge, "a service has at most %d routes and parameters", maxRoutes).WithHint("* and ** cover many paths at once")
	}
	for _, route := range slices.Concat(s.GetAllow(), s.GetDeny()) {
		pattern, err := Normalise(route.GetPattern())
		if err != nil || !strings.HasPrefix(route.GetPattern(), "/") || len(pattern) > maxPatternBytes || !doublestar.ValidatePattern(string(pattern)) {
			return invalid("%q is not a route", tool.Clip(route.GetPattern(), 200)).
				WithHint("write a path under the base URL, with no query, such as '/repos/*/*/issues/**' or 'POST /items'")
		}
		route.Pattern = pattern.bare()
		if err := checkIntent(route.GetPattern()); err != nil {
			return err
		}
	}
	denyUnderBase(s)
	for _, route := range s.GetAllow() {
		if m := route.GetMethod(); m != anyMethod && !hasMethod(s, m) {
			return invalid("the route %q has a method that the service lacks", route.Text()).WithHint("add --methods %s,%s", pb.Verbs(s.GetMethods()), m.Verb())
		}
	}
	return nil
}

var (
	placeholder  = regexp.MustCompile(`\{[^,{}]*\}|/:\w|/<[^/]*>`)
	alternatives = regexp.MustCompile(`\{.*\}`)
	list         = regexp.MustCompile(`[, ]/`)
)

// checkIntent refuses a pattern that would be taken literally where that cannot be meant, and so would deny nothing.
func checkIntent(pattern string) error {
	switch {
	case placeholder.MatchString(pattern):
		return invalid("the route %q has a placeholder", pattern).WithHint("write * for any one segment, as in '/users/*/tokens'")
	case list.MatchString(alternatives.ReplaceAllString(pattern, "*")):
		return invalid("the route %q is a list", pattern).WithHint("repeat --allow or --deny for each route")
	}
	return nil
}

// denyUnderBase makes a deny route hold that repeats the base URL's path, as an API's documentation writes it.
func denyUnderBase(s *pb.Service) {
	b, err := parseBase(s.GetUrl())
	if err != nil || b.url.Path == "" {
		return
	}
	for _, route := range s.GetDeny() {
		if rest, found := strings.CutPrefix(fold(route.GetPattern()), fold(b.url.Path)+"/"); found {
			s.Deny = append(s.Deny, &pb.Route{Method: route.GetMethod(), Pattern: "/" + rest})
		}
	}
}

// bare is the path with no slash at its end, which makes no difference to a route.
func (p Path) bare() string { return path.Clean(string(p)) }

// covers lets GET stand for HEAD, which shows a part of the same.
func covers(listed, method pb.HttpMethod) bool {
	return listed == method || listed == get && method == head
}

func hasMethod(s *pb.Service, method pb.HttpMethod) bool {
	return slices.ContainsFunc(s.GetMethods(), func(listed pb.HttpMethod) bool { return covers(listed, method) })
}

// Judge refuses what a service's methods and routes do not allow.
func Judge(s *pb.Service, method pb.HttpMethod, p Path) error {
	const change = "no approval lifts this; the operator can remove the service and add it again"
	applies := func(route *pb.Route) bool { return route.GetMethod() == anyMethod || covers(route.GetMethod(), method) }
	shown := method.Verb() + " " + tool.Clip(p.Escaped(), 200)
	if !hasMethod(s, method) {
		return fault.New(fault.Denied, "the service %s allows only %s", s.GetName(), pb.Verbs(s.GetMethods())).
			WithHint(change+" with --methods %s,%s", pb.Verbs(s.GetMethods()), method.Verb())
	}
	folded, exact := readingsOf(fold(p.bare())), readingsOf(p.bare())
	for _, route := range s.GetDeny() {
		// Folding widens most routes, but narrows some, such as /[^a-z]* and /*.*, so each is also tried as it was written.
		if applies(route) && (matchesAny(fold(route.GetPattern()), folded) || matchesAny(route.GetPattern(), exact)) {
			return fault.New(fault.Denied, "the service %s denies %s, by its route %q", s.GetName(), shown, route.Text()).WithHint(change)
		}
	}
	if !slices.ContainsFunc(s.GetAllow(), func(route *pb.Route) bool {
		return applies(route) && doublestar.MatchUnvalidated(route.GetPattern(), p.bare())
	}) {
		return fault.New(fault.Denied, "the service %s does not allow %s", s.GetName(), shown).
			WithHint("it allows %s; "+change+" with --allow", tool.Clip(pb.Routes(s.GetAllow()), 1000))
	}
	return nil
}

func matchesAny(pattern string, readings []string) bool {
	return slices.ContainsFunc(readings, func(reading string) bool { return doublestar.MatchUnvalidated(pattern, reading) })
}

// readingsOf is all that a deny route is tried on: the path and each path above it, and each
// also without a suffix such as .json, which many frameworks take for a format, or :cancel, which names an action.
func readingsOf(bare string) []string {
	readings, above := []string{"/"}, ""
	for segment := range strings.SplitSeq(bare[1:], "/") {
		for i := 1; i < len(segment); i++ {
			if segment[i] == '.' || segment[i] == ':' {
				readings = append(readings, above+"/"+segment[:i])
			}
		}
		above += "/" + segment
		readings = append(readings, above)
	}
	return readings
}

// fold makes equal what a lenient server might: letter case, Unicode forms, and the spaces and dots that end a name.
func fold(text string) string {
	segments := strings.Split(norm.NFKC.String(text), "/")
	for i, segment := range segments {
		segments[i] = strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, strings.TrimLeft(strings.TrimRight(segment, ". "), " "))
	}
	return strings.Join(segments, "/")
}
