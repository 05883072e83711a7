package pattern

import (
	"slices"
	"strings"
)

// Index finds the patterns that cover a path without trying the others. It files
// each pattern under one name, or the start or end of one, that a match must have.
type Index struct {
	patterns []Pattern
	// needles has, for each pattern, the texts that every match holds.
	needles [][]string
	filed   map[clue][]int
	// starts and ends are the lengths of the clues that are only part of a name, ascending.
	starts, ends []int
	// unfiled patterns, such as *x*, give no clue.
	unfiled []int
}

type clue struct {
	text       string
	start, end bool
}

// NewIndex numbers the patterns in their order.
func NewIndex(patterns []Pattern) *Index {
	x := &Index{patterns: patterns, needles: make([][]string, len(patterns)), filed: map[clue][]int{}}
	clues, shared := make([][]clue, len(patterns)), map[clue]int{}
	for i, p := range patterns {
		for name := range strings.SplitSeq(p.outline(), "/") {
			parts := strings.Split(name, "*")
			for j, text := range parts {
				if text == "" {
					continue
				}
				x.needles[i] = append(x.needles[i], text)
				if c := (clue{text, j == 0, j == len(parts)-1}); c.start || c.end {
					clues[i] = append(clues[i], c)
					shared[c]++
				}
			}
		}
	}
	for i := range patterns {
		if len(clues[i]) == 0 {
			x.unfiled = append(x.unfiled, i)
			continue
		}
		rarest := slices.MinFunc(clues[i], func(a, b clue) int { return shared[a] - shared[b] })
		if x.filed[rarest] = append(x.filed[rarest], i); !rarest.end {
			x.starts = append(x.starts, len(rarest.text))
		} else if !rarest.start {
			x.ends = append(x.ends, len(rarest.text))
		}
	}
	slices.Sort(x.starts)
	slices.Sort(x.ends)
	x.starts, x.ends = slices.Compact(x.starts), slices.Compact(x.ends)
	return x
}

// Covering calls found with the number of each pattern that covers a folded path, in no order and maybe twice.
func (x *Index) Covering(key string, found func(int)) {
	if len(x.patterns) == 0 {
		return
	}
	x.try(x.unfiled, key, found)
	for name := range strings.SplitSeq(key, "/") {
		x.try(x.filed[clue{name, true, true}], key, found)
		for i := 0; i < len(x.starts) && x.starts[i] <= len(name); i++ {
			x.try(x.filed[clue{name[:x.starts[i]], true, false}], key, found)
		}
		for i := 0; i < len(x.ends) && x.ends[i] <= len(name); i++ {
			x.try(x.filed[clue{name[len(name)-x.ends[i]:], false, true}], key, found)
		}
	}
}

func (x *Index) try(candidates []int, key string, found func(int)) {
	for _, i := range candidates {
		if !slices.ContainsFunc(x.needles[i], func(text string) bool { return !strings.Contains(key, text) }) && x.patterns[i].Covers(key) {
			found(i)
		}
	}
}
