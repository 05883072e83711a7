package crash

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"paddock/internal/pb"
)

const (
	jobsDir, hostDir, shellDir = "jobs", "host", "shell"
	batchFiles                 = 6
	// longLog is where a file that is appended to starts again.
	longLog = 2000
)

// hire makes the workers and their first files.
func (tr *trial) hire() (workers []*worker) {
	add := func(dir string, next func(*worker) *call, files ...string) *worker {
		w := &worker{trial: tr, dir: dir, next: next, random: rand.New(rand.NewPCG(*seed, uint64(len(workers)+1))), took: map[string]time.Duration{}}
		tr.Mkdir(dir)
		for _, name := range files {
			tr.Write(w.path(name), w.text(name))
		}
		w.observe, workers = w.files, append(workers, w)
		return w
	}
	var batch []string
	for i := range batchFiles {
		batch = append(batch, batchFile(i))
	}
	add("writes", write)
	add("appends", appendLine, "log")
	add("edits", edit, batch...)
	add("patches", patch, append(batch, "extra0")...)
	add("moves", manage, "0/a", "0/b", "0/deep/c")
	add("undos", undo, batch...)
	add(jobsDir, runJob, "log")
	add(hostDir, runJob, "log")
	add(shellDir, runInShell, "log")
	notes := add("notes", setNote)
	notes.observe = notes.note
	git := add("git", commit, "file")
	git.observe = git.repository
	return workers
}

func batchFile(i int) string { return fmt.Sprintf("part%d/file%d", i%2, i) }

// text is new at each call. Its first line occurs once, and its size is drawn from one page to many.
func (w *worker) text(name string) string {
	line := fmt.Sprintf("%s %d\n", name, w.serial)
	return "version of " + line + strings.Repeat("body of "+line, 1<<w.random.IntN(13))
}

func firstLine(content string) string { return content[:strings.IndexByte(content, '\n')+1] }

func (w *worker) put(path, content string) *call {
	request := &pb.WriteFileRequest{Path: path, Content: &content}
	if old, exists := w.state[path]; exists {
		request.Mode, request.ExpectedSha256 = pb.WriteMode_WRITE_MODE_REPLACE, fmt.Sprintf("%x", sha256.Sum256([]byte(old)))
	}
	return &call{name: "write", request: request, after: w.state.with(path, content)}
}

func write(w *worker) *call {
	path := w.path(batchFile(w.random.IntN(batchFiles)))
	if w.state[path] != "" && w.random.IntN(4) == 0 {
		return &call{name: "delete", request: &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_DELETE, Path: path}, after: w.state.with(path, "")}
	}
	return w.put(path, w.text(path))
}

// logged is a call that adds the worker's serial number to its log, where a second run would show.
func (w *worker) logged(adding func(log, line string) *call) *call {
	log, line := w.path("log"), strconv.Itoa(w.serial)
	if len(w.state[log]) > longLog {
		return w.put(log, line+"\n")
	}
	c := adding(log, line)
	c.after = w.state.with(log, w.state[log]+line+"\n")
	return c
}

func appendLine(w *worker) *call {
	return w.logged(func(log, line string) *call {
		return &call{name: "append", request: &pb.WriteFileRequest{Path: log, Content: new(line + "\n"), Mode: pb.WriteMode_WRITE_MODE_APPEND}}
	})
}

// revise gives each file of the batch a new first line.
func (w *worker) revise(each func(path, before, after string)) state {
	after := w.state.with()
	for i := range batchFiles {
		path := w.path(batchFile(i))
		old, line := firstLine(after[path]), fmt.Sprintf("version %d\n", w.serial)
		each(path, old, line)
		after[path] = line + after[path][len(old):]
	}
	return after
}

func edit(w *worker) *call {
	request := &pb.EditFilesRequest{}
	after := w.revise(func(path, before, after string) {
		request.Edits = append(request.Edits, &pb.Edit{Path: path, Old: before, New: &after})
	})
	return &call{name: "edit", request: request, after: after}
}

// patch also deletes one file and creates another.
func patch(w *worker) *call {
	text := "*** Begin Patch\n"
	after := w.revise(func(path, before, after string) {
		text += "*** Update File: " + path + "\n@@\n-" + before + "+" + after
	})
	gone, made, content := w.path("extra0"), w.path("extra1"), fmt.Sprintln(w.serial)
	if w.state[gone] == "" {
		gone, made = made, gone
	}
	text += "*** Delete File: " + gone + "\n*** Add File: " + made + "\n+" + content + "*** End Patch\n"
	return &call{name: "patch", request: &pb.PatchFilesRequest{Patch: text}, after: after.with(gone, "", made, content)}
}

// manage moves, copies and deletes whole trees, of which there are one or two.
func manage(w *worker) *call {
	var trees []string
	for _, path := range slices.Sorted(maps.Keys(w.state)) {
		trees = append(trees, w.path(strings.Split(path, "/")[1]))
	}
	trees = slices.Compact(trees)
	from, to := trees[0], w.path(strconv.Itoa(w.serial))
	name, request := "move", &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_MOVE, Path: from, To: to}
	if other := w.random.IntN(2) == 0; other && len(trees) == 1 {
		name, request.Action = "copy", pb.FileAction_FILE_ACTION_COPY
	} else if other {
		name, request.Action, request.To = "delete a tree", pb.FileAction_FILE_ACTION_DELETE, ""
	}
	after := w.state.with()
	for path, content := range w.state {
		if rest, inside := strings.CutPrefix(path, from+"/"); inside {
			if name != "copy" {
				delete(after, path)
			}
			if request.GetTo() != "" {
				after[to+"/"+rest] = content
			}
		}
	}
	return &call{name: name, request: request, after: after}
}

// undo takes back the last change, which an earlier executor may have made.
func undo(w *worker) *call {
	if w.last == nil || w.random.IntN(3) == 0 {
		return edit(w)
	}
	return &call{name: "undo", request: &pb.UndoChangeRequest{ChangeId: w.last.reply.ChangeID}, after: w.last.before}
}

// lingering starts a process that ignores the polite signals, for the first few commands of a round.
func (w *worker) lingering() (command string, lingers bool) {
	if len(w.calls) > 3 || w.random.IntN(2) == 0 {
		return "", false
	}
	return "; (" + w.stubborn() + " &)", true
}

func (tr *trial) stubborn() string { return `sh -c 'trap "" TERM HUP; sleep 600; :' ` + tr.marker }

func runJob(w *worker) *call {
	return w.logged(func(log, line string) *call {
		child, lingers := w.lingering()
		request := &pb.RunJobRequest{Command: "echo " + line + " >> " + log + child, Pty: w.random.IntN(4) == 0}
		if w.dir == hostDir {
			request.Profile = pb.JobProfile_JOB_PROFILE_TRUSTED_HOST
		}
		if lingers {
			request.Command, request.Until = request.GetCommand()+"; echo up; sleep 600", "up"
		}
		return &call{name: "job", request: request, lingers: lingers}
	})
}

func runInShell(w *worker) *call {
	return w.logged(func(log, line string) *call {
		child, lingers := w.lingering()
		return &call{name: "shell", request: &pb.RunInShellRequest{Command: "echo " + line + " >> " + log + child}, lingers: lingers}
	})
}

// setNote names no revision, so that a second run would count.
func setNote(w *worker) *call {
	revision, _ := strconv.Atoi(w.state["revision"])
	value := fmt.Sprint("note ", w.serial)
	return &call{name: "note", request: &pb.SetStateRequest{Key: "note", Value: &value}, after: state{"value": value, "revision": strconv.Itoa(revision + 1)}}
}

func (w *worker) note() state {
	reply := w.client.Call(&pb.GetStateRequest{Key: "note"})
	return state{}.with("value", reply.Body, "revision", strings.TrimPrefix(fmt.Sprint(reply.Revision), "0"))
}

// commit goes round writing, staging and committing one file. An empty commit is allowed, so that a second run would count.
func commit(w *worker) *call {
	file := w.path("file")
	switch content := w.state[file]; {
	case w.state["staged"] != content:
		return &call{name: "git add", request: &pb.WriteGitRequest{Args: []string{"add", file}}, after: w.state.with("staged", content)}
	case w.state["committed"] != content:
		commits, _ := strconv.Atoi(w.state["commits"])
		return &call{
			name: "git commit", request: &pb.WriteGitRequest{Args: []string{"commit", "--allow-empty", "-m", fmt.Sprint(w.serial)}},
			after: w.state.with("committed", content, "commits", strconv.Itoa(commits+1)),
		}
	}
	return w.put(file, w.text(file))
}

func (w *worker) repository() state {
	file := w.path("file")
	return w.files().with("staged", w.Git("show", ":"+file), "committed", w.Git("show", "HEAD:"+file), "commits", strings.TrimSpace(w.Git("rev-list", "--count", "HEAD")))
}
