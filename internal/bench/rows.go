package main

import (
	"fmt"

	"paddock/internal/tool"
)

// rows is the table. A new measure is a line here and a function that prepares its two samples.
func rows() []row {
	const fs, dc, rg = "FS", "DC", "ripgrep"
	return append([]row{
		{"Run `true`, sandboxed", dc + ", unsandboxed", ms, 0.5, 300, runTrue},
		{"Run `true` in a lasting shell", dc + "'s command", ms, 0.25, 300, runTrueInShell},
		{"One line to a Python prompt", dc, ms, 0.25, 100, pythonLine},
		{"What 100 idle terminals add to the executor", "the limit", mib, 1, 1, terminalsMemory},
		{"Read 4 KiB", fs, ms, 0.75, 2000, readFile},
		{"List 1,000 entries", fs, ms, 0.75, 500, listEntries},
		{"Write 4 KiB, durable and audited", fs, ms, 1, 500, writeFile},
		{"Edit, durable and audited", fs, ms, 1, 500, editFile},
		{"Search, literal", rg, ms, 1.25, 20, search("SetReadDeadline", true)},
		{"Search, regex", rg, ms, 2, 20, search(`func \([a-z]+ \*[A-Za-z]+\) Close\(`, false)},
		{"Search, regex with alternatives", rg, ms, 2, 20, search(`(Marshal|Encode|Append)Binary\(`, false)},
		{"Search, regex in any case", rg, ms, 2, 20, search(`(?i)deadline ?exceeded`, false)},
		{"Search, regex with no literal", rg, ms, 2, 20, search(`[A-Z]{4}[a-z]{6}[0-9]{2}`, false)},
		{"`git_read status`, 1,000 files", "git, plus 5 ms", ms, 1, 300, gitStatus},
		{"History around a command, 10,000 files", "the limit", ms, 1, 300, historyCost(10_000)},
		{"History around a command, 100,000 files", "the limit", ms, 1, 300, historyCost(100_000)},
		{"History's full scan, 10,000 files", "`git status`", ms, 2, 30, historyScan(10_000)},
		{"History's full scan, 100,000 files", "`git status`", ms, 2, 15, historyScan(100_000)},
		{"Cold start to `tools/list`", fs, ms, 0.25, 15, coldStart(false)},
		{"Cold start to the first tool call", fs, ms, 0, 15, coldStart(true)},
		{"The kill switch, with the executor stopped", "the limit", ms, 1, 10, killStopped},
		{"Idle memory (PSS), after a job", fs, mib, 0.75, 3, idleMemory},
		{"A job that prints 1 GB", "`cat`", ms, 3, 5, floodTime},
		{"Download 1 GB through the proxy, by CONNECT", "direct", ms, 2, 5, download("--proxytunnel")},
		{"Download 1 GB through the proxy, as plain HTTP", "direct", ms, 2, 5, download("")},
		{"Executor's peak RSS over 1 GB jobs", "the limit", mib, 1, 3, floodMemory},
		{"Read 4 KiB over HTTP, authenticated", "the same over stdio", ms, 2, 2000, readOverHTTP},
		{"Memory under 200 HTTP clients, last 15 s of 60", "the second 15 s", mib, 1.1, 1, crowdMemory},
		{"What the relay adds to a read", "the limit", ms, 1, 2000, relayDelay},
		{"Relay's peak RSS with 1,000 idle devices", "the limit", mib, 1, 1, relayMemory},
		{"Browser: navigate and snapshot", "PW", ms, 0.5, 40, openPage(false)},
		{"Browser: click and see the result", "PW", ms, 0.33, 40, clickButton},
		{"Browser: size of a snapshot", "PW", kb, 0.5, 1, openPage(true)},
		{"Observe `gtk3-widget-factory`", "a serial walk", ms, 0.25, 30, observeTime},
		{"The reply to that", "the limit", kb, 1, 1, observeSize},
		{"A decision among 1,000 rules and 1,000 grants", "the limit", us, 1, 100, decide},
	}, scaleRows()...)
}

// expect fails a sample whose result is wrong, since then it did other work than its peer.
func expect(err error, what, got, want string) error {
	if err == nil && got != want {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		at = max(at-40, 0)
		return fmt.Errorf("%s is wrong from byte %d: got %q, want %q", what, at, tool.Clip(got[at:], 200), tool.Clip(want[at:], 200))
	}
	return err
}
