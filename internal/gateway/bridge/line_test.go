package bridge

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/tool"
)

// jsonText draws JSON whose strings are full of what a careless scanner takes for structure.
func jsonText(depth int) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		switch rapid.IntRange(0, min(1+depth*2, 3)).Draw(t, "kind") {
		case 0:
			return rapid.SampledFrom([]string{"null", "true", "-1.5e3"}).Draw(t, "word")
		case 1:
			parts := rapid.SliceOf(rapid.SampledFrom([]string{`\"`, `\\`, "{", "}", "[", "]", ",", ":", " ", `\"id\":9`, "é"})).Draw(t, "parts")
			return `"` + strings.Join(parts, "") + `"`
		case 2:
			return "[" + strings.Join(rapid.SliceOfN(jsonText(depth-1), 0, 3).Draw(t, "items"), ", ") + "]"
		default:
			name := rapid.SampledFrom([]string{"id", "params", "arguments"}).Draw(t, "name")
			return fmt.Sprintf("{%q:%s}", name, jsonText(depth-1).Draw(t, "value"))
		}
	})
}

func TestScannersAgreeWithTheDecoder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		object := func(members ...string) string {
			return "{" + strings.Join(rapid.Permutation(members).Draw(t, "order"), " , ") + "}"
		}
		want := jsonText(3).Draw(t, "arguments")
		params := object(`"arguments" :`+want, `"_meta":`+jsonText(3).Draw(t, "meta"))
		message := object(`"id": 7`, `"params": `+params, `"other":`+jsonText(3).Draw(t, "other"))

		rest, arguments := detachArguments([]byte(message))
		var decoded struct {
			ID     int
			Params struct{ Arguments json.RawMessage }
		}
		if err := json.Unmarshal(rest, &decoded); err != nil || string(decoded.Params.Arguments) != "null" ||
			strings.TrimSpace(string(arguments)) != want {
			t.Fatalf("%s was split into %s and %s (%v)", message, rest, arguments, err)
		}

		var o outline
		cut := rapid.IntRange(0, len(message)).Draw(t, "cut")
		o.add([]byte(message[:cut]))
		o.add([]byte(message[cut:]))
		decoded.ID = 0
		if err := json.Unmarshal(o.text, &decoded); err != nil || decoded.ID != 7 {
			t.Fatalf("%s has the outline %s (%v)", message, o.text, err)
		}
	})
}

func TestScannersSurviveAnyText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"{", "}", "[", "]", ",", ":", `"`, `\`, " ", `"params":`, `"arguments":`, "1"})
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), ""))
		new(outline).add(text)
		if rest, arguments := detachArguments(text); arguments != nil && len(rest)+len(arguments) != len(text)+len("null") {
			t.Fatalf("%s was split into %s and %s", text, rest, arguments)
		}
	})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'x'
	}
	return len(p), nil
}

func TestOversizedLineIsNotKept(t *testing.T) {
	in := bufio.NewReader(io.MultiReader(
		strings.NewReader(`{"padding":"`), io.LimitReader(endless{}, 2*tool.MaxRequestBytes), strings.NewReader("\",\"id\":3}\n")))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	line, tooLarge, err := readLine(in)
	runtime.ReadMemStats(&after)
	if err != nil || !tooLarge || string(line) != `{"padding":null,"id":3}` {
		t.Errorf("got %q, %v, %v", line, tooLarge, err)
	}
	if used := after.TotalAlloc - before.TotalAlloc; used > tool.MaxRequestBytes*5/4 {
		t.Errorf("draining the line took %d bytes", used)
	}
}
