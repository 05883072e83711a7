package browser

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/tool"
)

const (
	maxEntries    = 500
	maxEntryBytes = 4000
)

// journal holds a tab's latest console messages, or failed requests.
type journal struct {
	entries []string
	dropped int
	// news counts the notable entries that no reply has counted yet.
	news int
}

func (j *journal) add(entry string, notable bool) {
	if len(j.entries) == maxEntries {
		j.entries, j.dropped = slices.Delete(j.entries, 0, 1), j.dropped+1
	}
	// Only an entry's first line starts at the margin, so a page cannot forge another.
	j.entries = append(j.entries, strings.ReplaceAll(tool.Clip(entry, maxEntryBytes), "\n", "\n "))
	if notable {
		j.news++
	}
}

func (j *journal) text() string {
	j.news = 0
	if j.dropped > 0 {
		return fmt.Sprintf("(%d earlier entries were dropped)\n%s", j.dropped, strings.Join(j.entries, "\n"))
	}
	return strings.Join(j.entries, "\n")
}

func isFavicon(address string) bool { return strings.HasSuffix(address, "/favicon.ico") }

// followConsole needs the browser's lock held.
func (t *Tab) followConsole(event cdp.Event) {
	on(event, func(e proto.RuntimeConsoleAPICalled) {
		failed := e.Type == proto.RuntimeConsoleAPICalledTypeError || e.Type == proto.RuntimeConsoleAPICalledTypeAssert
		entry := fmt.Sprintf("%s: %s", e.Type, format(e.Args))
		if failed && e.StackTrace != nil && len(e.StackTrace.CallFrames) > 0 {
			entry += at(e.StackTrace.CallFrames[0].URL, e.StackTrace.CallFrames[0].LineNumber)
		}
		t.console.add(entry, failed)
	})
	on(event, func(e proto.RuntimeExceptionThrown) {
		t.console.add("uncaught: "+thrown(e.ExceptionDetails)+at(e.ExceptionDetails.URL, e.ExceptionDetails.LineNumber), true)
	})
	on(event, func(e proto.LogEntryAdded) {
		if e.Entry.Source != proto.LogLogEntrySourceNetwork && e.Entry.Level != proto.LogLogEntryLevelVerbose {
			t.console.add(fmt.Sprintf("%s: %s", e.Entry.Level, e.Entry.Text), e.Entry.Level == proto.LogLogEntryLevelError)
		}
	})
}

func at(address string, line int) string {
	if address == "" {
		return ""
	}
	return fmt.Sprintf(" (%s:%d)", tool.Clip(address, 200), line+1)
}

func thrown(details *proto.RuntimeExceptionDetails) string {
	if details.Exception == nil {
		return details.Text
	}
	return describe(details.Exception)
}

var placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%[sdifoOc]`) })

// format joins a console call's arguments as the console does.
func format(args []*proto.RuntimeRemoteObject) string {
	var parts []string
	for _, arg := range args[:min(len(args), 100)] {
		parts = append(parts, tool.Clip(describe(arg), maxEntryBytes))
	}
	if len(parts) < 2 || args[0].Type != proto.RuntimeRemoteObjectTypeString {
		return strings.Join(parts, " ")
	}
	rest := parts[1:]
	first := placeholder().ReplaceAllStringFunc(parts[0], func(mark string) (value string) {
		if len(rest) == 0 {
			return mark
		}
		if value, rest = rest[0], rest[1:]; mark == "%c" {
			return ""
		}
		return value
	})
	return strings.Join(append([]string{first}, rest...), " ")
}

func describe(value *proto.RuntimeRemoteObject) string {
	switch {
	case value.Type == proto.RuntimeRemoteObjectTypeString:
		return value.Value.Str()
	case value.Type == proto.RuntimeRemoteObjectTypeUndefined:
		return "undefined"
	case value.Preview == nil || value.Subtype != "" && value.Subtype != proto.RuntimeRemoteObjectSubtypeArray:
		return cmp.Or(value.Description, value.Value.JSON("", ""))
	}
	var members []string
	for _, property := range value.Preview.Properties {
		if value.Subtype == "" {
			members = append(members, property.Name+": "+property.Value)
		} else {
			members = append(members, property.Value)
		}
	}
	if value.Preview.Overflow {
		members = append(members, "…")
	}
	if value.Subtype == "" {
		return "{" + strings.Join(members, ", ") + "}"
	}
	return "[" + strings.Join(members, ", ") + "]"
}
