package edit

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// fold appends what is left of the character at the start of text once space,
// letter case, Unicode form and typographic variants are ignored. It returns the character's size too.
func fold(folded, text []byte) ([]byte, int) {
	if c := text[0]; c < utf8.RuneSelf {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if !isBlank(rune(c)) {
			folded = append(folded, c)
		}
		return folded, 1
	}
	_, size := utf8.DecodeRune(text)
	parts := norm.NFKD.Properties(text).Decomposition()
	if parts == nil {
		// Hangul has no entry, since it decomposes by arithmetic.
		parts = norm.NFD.Bytes(text[:size])
	}
	for _, r := range string(parts) {
		switch {
		case isUnseen(r):
		case '‘' <= r && r <= '‛' || r == '′':
			folded = append(folded, '\'')
		case '“' <= r && r <= '‟':
			folded = append(folded, '"')
		case '‐' <= r && r <= '―' || r == '−':
			folded = append(folded, '-')
		default:
			folded = utf8.AppendRune(folded, unicode.ToLower(r))
		}
	}
	return folded, size
}

func foldAll(text []byte) []byte {
	folded := make([]byte, 0, len(text))
	for size := 0; len(text) > 0; text = text[size:] {
		folded, size = fold(folded, text)
	}
	return folded
}

// nearMatch finds the part of text that is old once both are folded. Of several, it takes the most like old.
func nearMatch(text, old []byte) (start, end int, found bool) {
	const candidates = 64
	want := foldAll(old)
	if len(want) == 0 {
		return 0, 0, false
	}
	// at and atFolded move together through the text and its folded form.
	var scratch []byte
	at, atFolded := 0, 0
	reach := func(target int) (lastStart int) {
		for size := 0; atFolded < target; at += size {
			scratch, size = fold(scratch[:0], text[at:])
			lastStart, atFolded = at, atFolded+len(scratch)
		}
		return lastStart
	}
	best, solid := -1, withoutBlanks(string(old))
	for _, place := range occurrences(foldAll(text), want, len(want), candidates) {
		if place < atFolded {
			continue // It starts inside the character that the last one ended in.
		}
		from := reach(place + 1)
		reach(place + len(want))
		from, to := widen(text, from, at, old)
		head, tail := shared(text[from:to], old)
		score := head + tail
		if withoutBlanks(string(text[from:to])) == solid {
			score += len(old)
		}
		if score > best {
			best, start, end = score, from, to
		}
	}
	return start, end, best >= 0
}

// widen extends text[start:end] over the space around it, as far as old has space at its own ends.
func widen(text []byte, start, end int, old []byte) (int, int) {
	isInline := func(r rune) bool { return r != '\n' && isUnseen(r) }
	lead := old[:len(old)-len(bytes.TrimLeftFunc(old, isUnseen))]
	for breaks := bytes.Count(lead, lf); len(lead) > 0; breaks-- {
		if breaks > 0 || lead[0] != '\n' {
			start = len(bytes.TrimRightFunc(text[:start], isInline))
		}
		if breaks == 0 || !bytes.HasSuffix(text[:start], lf) {
			break
		}
		start--
	}
	trail := old[len(bytes.TrimRightFunc(old, isUnseen)):]
	for breaks := bytes.Count(trail, lf); len(trail) > 0; breaks-- {
		if breaks > 0 || trail[len(trail)-1] != '\n' {
			end = len(text) - len(bytes.TrimLeftFunc(text[end:], isInline))
		}
		if breaks == 0 || !bytes.HasPrefix(text[end:], lf) {
			break
		}
		end++
	}
	return start, end
}

// closestLines finds the whole lines of text that are most like those of old.
func closestLines(text, old []byte) (start, end int, found bool) {
	first, found := alignByLines(text, old)
	if !found {
		if first, found = alignByLetters(text, old); !found {
			return 0, 0, false
		}
	}
	start = skipLines(text, 0, max(first, 0))
	end = skipLines(text, start, CountLines(old))
	if !bytes.HasSuffix(old, lf) {
		end = start + len(bytes.TrimSuffix(text[start:end], lf))
	}
	return start, end, true
}

// alignByLines lets each line that both texts have vote, by its length, for the line of text where old starts.
func alignByLines(text, old []byte) (first int, found bool) {
	// enough keeps braces and other filler from carrying the vote alone.
	const enough, repeated = 6, -1
	index, count := map[string]int{}, 0
	for line := range bytes.Lines(old) {
		key := string(bytes.TrimSpace(line))
		if _, seen := index[key]; seen {
			index[key] = repeated
		} else {
			index[key] = count
		}
		count++
	}
	// Only the last count starts can still gain votes, so they share a ring.
	votes, best, number := make([]int, count), enough-1, 0
	for line := range bytes.Lines(text) {
		votes[number%count] = 0
		line = bytes.TrimSpace(line)
		if i, ok := index[string(line)]; ok && i != repeated {
			slot := (number - i + count) % count
			if votes[slot] += len(line); votes[slot] > best {
				best, first, found = votes[slot], number-i, true
			}
		}
		number++
	}
	return first, found
}

// alignByLetters finds the line of text that shares the most pairs of bytes with old's longest, and returns where old would then start.
func alignByLetters(text, old []byte) (first int, found bool) {
	var longest []byte
	offset, number := 0, 0
	for line := range bytes.Lines(old) {
		if line = bytes.TrimSpace(line); len(line) > len(longest) {
			longest, offset = line, number
		}
		number++
	}
	pair := func(line []byte, i int) int { return int(line[i-1])<<8 | int(line[i]) }
	wanted, used := make([]int32, 1<<16), make([]int32, 1<<16)
	for i := 1; i < len(longest); i++ {
		wanted[pair(longest, i)]++
	}
	best := 0.4
	number = 0
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		common := 0
		for i := 1; i < len(line); i++ {
			if used[pair(line, i)]++; used[pair(line, i)] <= wanted[pair(line, i)] {
				common++
			}
		}
		for i := 1; i < len(line); i++ {
			used[pair(line, i)] = 0
		}
		if likeness := 2 * float64(common) / float64(max(len(line)+len(longest)-2, 1)); likeness > best {
			best, first, found = likeness, number-offset, true
		}
		number++
	}
	return first, found
}
