package pb

import "strings"

// Verb is the method as HTTP spells it.
func (m HttpMethod) Verb() string { return strings.TrimPrefix(m.String(), "HTTP_METHOD_") }

// Verbs lists methods as `adminctl service add --methods` takes them.
func Verbs(methods []HttpMethod) string {
	verbs := make([]string, len(methods))
	for i, m := range methods {
		verbs[i] = m.Verb()
	}
	return strings.Join(verbs, ",")
}

// Text is the route as `adminctl service add` takes it.
func (r *Route) Text() string {
	if r.GetMethod() == HttpMethod_HTTP_METHOD_UNSPECIFIED {
		return r.GetPattern()
	}
	return r.GetMethod().Verb() + " " + r.GetPattern()
}

// Routes lists routes in one line.
func Routes(routes []*Route) string {
	texts := make([]string, len(routes))
	for i, r := range routes {
		texts[i] = r.Text()
	}
	return strings.Join(texts, ", ")
}
