package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// procField is the value of a "name: value" line in a file under /proc.
func procField(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

// procMiB is one of a process's memory figures.
func procMiB(pid int, file, name string) (float64, error) {
	value, err := procField(fmt.Sprintf("/proc/%d/%s", pid, file), name)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kib / 1024, err
}

// treeMiB sums a figure of smaps_rollup, such as Pss, over some processes and all their descendants.
func treeMiB(figure string, roots ...int) (float64, error) {
	statuses, err := filepath.Glob("/proc/[0-9]*/status")
	if err != nil {
		return 0, err
	}
	children := map[string][]int{}
	for _, status := range statuses {
		parent, gone := procField(status, "PPid")
		if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(status))); gone == nil && err == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	total, seen := 0.0, map[int]bool{}
	for todo := roots; len(todo) > 0; todo = todo[1:] {
		pid := todo[0]
		if seen[pid] {
			continue
		}
		pss, err := procMiB(pid, "smaps_rollup", figure)
		if err != nil {
			return 0, err
		}
		total, seen[pid] = total+pss, true
		todo = append(todo, children[strconv.Itoa(pid)]...)
	}
	return total, nil
}
