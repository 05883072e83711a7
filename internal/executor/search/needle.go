package search

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strings"
)

const (
	// maxNeedleChars bounds the time spent on a near miss. The DFA checks the rest.
	maxNeedleChars = 32
	// caseBit is what sets a small ASCII letter apart from its capital.
	caseBit = 0x20
	// byFrequency lists the bytes of source code and English, commonest first.
	byFrequency = " etrnisoal\t0dc_fup,m.h()x/g1\"TEbIAS=yv2:CRNLPO*'-#Dw{}MkF43U8G6HB;5V[]>W9X7K\\<Yq+zj!%|&`Q@ZJ?$~^"
)

// needle is a string to find, with or without regard to ASCII letter case.
type needle struct {
	// A byte b of the haystack matches at i if b|mask[i] == text[i].
	text, mask []byte
	// rarest and second are the places of the two bytes least likely to occur.
	rarest, second int
	// cost is in the unit of filter.cost.
	cost float64
}

func newNeedle(text string, fold bool) needle {
	n := needle{text: []byte(text), mask: make([]byte, len(text))}
	odds := make([]float64, len(text))
	for i, b := range n.text {
		odds[i] = frequency(b)
		if small := b | caseBit; fold && 'a' <= small && small <= 'z' {
			n.text[i], n.mask[i] = small, caseBit
			odds[i] = frequency(small) + frequency(small&^caseBit)
		}
	}
	hits := 1.0
	for i := range odds {
		// Letters come in words, so each one says less than its frequency promises.
		hits *= min(3*odds[i], 1)
		if odds[i] < odds[n.rarest] {
			n.rarest, n.second = i, n.rarest
		} else if n.second == n.rarest || odds[i] < odds[n.second] {
			n.second = i
		}
	}
	// A pass is about a twelfth of the DFA's, and a hit sends a line through the DFA.
	n.cost = 0.08 + 20*hits
	return n
}

// frequency guesses what share of a text is b.
func frequency(b byte) float64 {
	if b >= 0xC0 {
		return 0.004 // A script's characters share a few leading bytes.
	}
	rank := strings.IndexByte(byFrequency, b)
	if rank < 0 {
		rank = len(byFrequency)
	}
	return 0.05 * math.Exp(-0.055*float64(rank))
}

func (n needle) same(other needle) bool {
	return bytes.Equal(n.text, other.text) && bytes.Equal(n.mask, other.mask)
}

// index returns where the needle first occurs in data at or after from, or len(data).
func (n *needle) index(data []byte, from int) int {
	// IndexByte is vectorised, and unbeatable while the byte proves to be rare.
	const bytesPerMiss, grace = 128, 8
	last := len(data) - len(n.text)
	at := from
	for misses := 0; n.mask[n.rarest] == 0 && at <= last && misses < grace+(at-from)/bytesPerMiss; misses++ {
		skip := bytes.IndexByte(data[at+n.rarest:last+n.rarest+1], n.text[n.rarest])
		if skip < 0 {
			return len(data)
		}
		if at += skip; n.starts(data[at:]) {
			return at
		}
		at++
	}
	for ; at <= last; at++ {
		at += n.skipToPair(data[at+n.rarest:last+n.rarest+1], data[at+n.second:])
		if at <= last && n.starts(data[at:]) {
			return at
		}
	}
	return len(data)
}

// skipToPair returns how many places can be passed before a holds the rarest
// byte where b holds the second. It tests a word of places at a time, and may
// stop short: near the end, or at bytes that differ only in the bits it leaves out.
func (n *needle) skipToPair(a, b []byte) int {
	const ones, lows, highs = 0x0101010101010101, 0x7F7F7F7F7F7F7F7F, 0x8080808080808080
	wantA, wantB := ones*uint64(n.text[n.rarest]), ones*uint64(n.text[n.second])
	compared := lows &^ (ones * uint64(n.mask[n.rarest]|n.mask[n.second]))
	// The high bit of a byte of the result is set where the pair is not.
	absent := func(x, y []byte) uint64 {
		return ((binary.LittleEndian.Uint64(x)^wantA)|(binary.LittleEndian.Uint64(y)^wantB))&compared + lows
	}
	b = b[:len(a)]
	i := 0
	for ; i < len(a)-31; i += 32 {
		x, y := (*[32]byte)(a[i:i+32]), (*[32]byte)(b[i:i+32])
		if absent(x[:], y[:])&absent(x[8:], y[8:])&absent(x[16:], y[16:])&absent(x[24:], y[24:])&highs != highs {
			break
		}
	}
	for ; i < len(a)-7; i += 8 {
		if present := ^absent(a[i:], b[i:]) & highs; present != 0 {
			return i + bits.TrailingZeros64(present)/8
		}
	}
	return i
}

func (n *needle) starts(data []byte) bool {
	if data[n.second]|n.mask[n.second] != n.text[n.second] {
		return false
	}
	for i, want := range n.text {
		if data[i]|n.mask[i] != want {
			return false
		}
	}
	return true
}
