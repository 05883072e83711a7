package secret

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Masked stands where a secret was.
const Masked = "[masked]"

const (
	// MaxBytes is the most text around a byte that can decide whether it is secret: a whole private key.
	MaxBytes = 16 << 10
	// A token has at most before bytes ahead of its keyword and after bytes from there on, and at least shortest in all.
	before, after, shortest = 64, 2048, 16
)

// format is a kind of token. Its pattern, or the first group of that, is the
// secret, and holds one of the keywords in some letter case.
type format struct {
	keywords, pattern string
	// entropy is the least bits a character, where the keyword alone says little.
	entropy float64
}

// ownFormats are Paddock's tokens, and looser forms of those that their makers change most often.
var ownFormats = []format{
	{"pdk_", `\bpdk_(?:ac|at|rt)\.[\w.]{30,}`, 0},
	{"ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- npm_ hf_", `\b(?:gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w.-]{20,}|(?:npm|hf)_[A-Za-z0-9]{30,})`, 0},
	{"sk- pypi- xox aiza", `\b(?:sk-[\w-]*[A-Z\d][A-Za-z\d]{15}[\w-]{4,}|pypi-[\w-]{50,}|xox[a-z]-\d[\w-]{9,}|AIza[\w-]{35})`, 0},
	{"akia asia", `\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`, 0},
	{"eyj", `\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*`, 0},
}

type keyword struct {
	text    []byte
	format  *format
	pattern func() *regexp.Regexp
}

// distinct holds for a keyword that no ordinary word begins with.
func (k keyword) distinct() bool { return len(k.text) >= 4 && bytes.ContainsAny(k.text, "_-") }

// index finds the keywords that begin with two given bytes. A pattern is compiled when its keyword is first seen.
type index struct {
	buckets [][]keyword
	byPair  [1 << 14]uint8
}

func pair(a, b byte) int { return int(a|' ')&0x7f<<7 | int(b|' ')&0x7f }

var keywords = sync.OnceValue(func() *index {
	x := &index{buckets: make([][]keyword, 1)}
	for _, f := range slices.Concat(ownFormats, publicFormats) {
		pattern := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(f.pattern) })
		for word := range strings.FieldsSeq(f.keywords) {
			at := &x.byPair[pair(word[0], word[1])]
			if *at == 0 {
				*at, x.buckets = uint8(len(x.buckets)), append(x.buckets, nil)
			}
			x.buckets[*at] = append(x.buckets[*at], keyword{[]byte(word), &f, pattern})
		}
	}
	return x
})

// each visits every keyword in text.
func (x *index) each(text []byte, visit func(at int, k keyword)) {
	for at := range len(text) - 1 {
		for _, k := range x.buckets[x.byPair[pair(text[at], text[at+1])]] {
			if len(text)-at >= len(k.text) && bytes.EqualFold(text[at:at+len(k.text)], k.text) {
				visit(at, k)
			}
		}
	}
}

// Span is the bytes from one offset up to another.
type Span struct{ From, To int }

func inWord(b byte) bool { return b > ' ' && b <= '~' && b != '"' && b != '\'' }

// Find returns, in order, the tokens and the bodies of the private keys in text. It goes by their form alone, so a hash is none.
func Find(text []byte) []Span {
	spans, _ := findKeys(text)
	keywords().each(text, func(at int, k keyword) {
		from, to := at, at
		for from > max(at-before, 0) && inWord(text[from-1]) {
			from--
		}
		for to < min(at+after, len(text)) && inWord(text[to]) {
			to++
		}
		if to-from < shortest || len(spans) > 0 && spans[len(spans)-1].From <= at && to <= spans[len(spans)-1].To {
			return
		}
		for _, match := range k.pattern().FindAllSubmatchIndex(text[from:to], -1) {
			found := Span{from + match[0], from + match[1]}
			// A group that is a mere detail of the token does not stand for it.
			if len(match) > 2 && 2*(match[3]-match[2]) > match[1]-match[0] {
				found = Span{from + match[2], from + match[3]}
			}
			if from+match[0] <= at && at < from+match[1] && (k.distinct() || entropy(text[found.From:found.To]) >= k.format.entropy) {
				spans = append(spans, found)
			}
		}
	})
	return Merge(spans)
}

// Merge sorts spans, and joins those that touch.
func Merge(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return a.From - b.From })
	merged := spans[:0]
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && span.From <= merged[last].To {
			merged[last].To = max(merged[last].To, span.To)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

func entropy(text []byte) (bits float64) {
	var counts [256]float64
	for _, b := range text {
		counts[b]++
	}
	for _, count := range counts {
		if share := count / float64(len(text)); share > 0 {
			bits -= share * math.Log2(share)
		}
	}
	return bits
}

// Pending returns where the end of a text that is still being printed may be the start of a secret, or else its length.
func Pending(text []byte) int {
	// No word that a prompt ends with begins as a token does and is this long.
	const suspicious = 12
	word := len(text)
	for word > max(len(text)-after, 0) && (isAlphanumeric(text[word-1]) || strings.IndexByte("_-.+/=~", text[word-1]) >= 0) {
		word--
	}
	if _, open := findKeys(text[max(len(text)-MaxBytes, 0):]); open {
		return word
	}
	pending := len(text)
	keywords().each(text[word:], func(at int, k keyword) {
		at += word
		random := len(text)-at >= suspicious && bytes.ContainsAny(text[at:], "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
		if (at == 0 || !isAlphanumeric(text[at-1])) && (k.distinct() || random) {
			pending = min(pending, at)
		}
	})
	return pending
}

func isAlphanumeric(b byte) bool { return b >= '0' && b <= '9' || b|' ' >= 'a' && b|' ' <= 'z' }

// replace puts Masked in place of each span.
func replace(text string, spans []Span) string {
	var out strings.Builder
	done := 0
	for _, span := range spans {
		out.WriteString(text[done:span.From] + Masked)
		done = span.To
	}
	return out.String() + text[done:]
}
