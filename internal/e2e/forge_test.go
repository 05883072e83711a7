package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi" //nolint:gosec // Its flaw was mended in Go 1.6.3.
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/executor/git/gittest"
	"paddock/internal/pb"
)

// forge is `git http-backend` on the loopback, behind a password.
type forge struct {
	t *testing.T
	// dir is the bare repository at url.
	dir, url, password string
	handler            http.Handler
	requests, pushes   atomic.Int32
	// around, if set, stands between the server and each push.
	around atomic.Pointer[func(w http.ResponseWriter, r *http.Request, backend http.Handler)]
}

func newForge(t *testing.T, initFlags ...string) *forge {
	t.Helper()
	root := gittest.Dir(t)
	f := &forge{t: t, dir: filepath.Join(root, "project.git"), password: marker()}
	gittest.Git(t, root, append([]string{"init", "-q", "--bare", f.dir}, initFlags...)...)
	program, err := exec.LookPath("git")
	gittest.Must(t, err)
	backend := &cgi.Handler{
		Path: program, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=operator", "GIT_CONFIG_NOSYSTEM=1"},
	}
	f.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.requests.Add(1)
		if rest, moved := strings.CutPrefix(r.URL.RequestURI(), "/moved.git"); moved {
			http.Redirect(w, r, "/project.git"+rest, http.StatusFound)
			return
		}
		if _, password, _ := r.BasicAuth(); password != f.password {
			w.Header().Set("WWW-Authenticate", `Basic realm="forge"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		// CGI has no chunked requests.
		body, _ := io.ReadAll(r.Body)
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		if strings.HasSuffix(r.URL.Path, "/git-receive-pack") && bytes.Contains(body, []byte("refs/")) {
			f.pushes.Add(1)
			if around := f.around.Load(); around != nil {
				(*around)(w, r, backend)
				return
			}
		}
		backend.ServeHTTP(w, r)
	})
	server := httptest.NewServer(f.handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	f.url = server.URL + "/project.git"
	return f
}

func (f *forge) git(args ...string) string {
	f.t.Helper()
	return gittest.Git(f.t, f.dir, args...)
}

// tip is empty for a branch that is not there.
func (f *forge) tip(branch string) string {
	f.t.Helper()
	return f.git("for-each-ref", "--format=%(objectname)", "refs/heads/"+branch)
}

// advance is a colleague's push of one commit on top of parent.
func (f *forge) advance(branch, parent string) string {
	f.t.Helper()
	commit := f.git("commit-tree", "-p", parent, "-m", marker(), parent+"^{tree}")
	f.git("update-ref", "refs/heads/"+branch, commit)
	return commit
}

// stall makes the next push hang until its client goes, before or after the repository takes it.
func (f *forge) stall(taken bool) (reached, dropped chan struct{}) {
	reached, dropped = make(chan struct{}), make(chan struct{})
	f.around.Store(new(func(_ http.ResponseWriter, r *http.Request, backend http.Handler) {
		f.around.Store(nil)
		if taken {
			backend.ServeHTTP(httptest.NewRecorder(), r)
		}
		close(reached)
		<-r.Context().Done()
		close(dropped)
	}))
	return reached, dropped
}

// publisher is an operator with one commit on main, whose origin is a forge that their credential helper can log in to.
type publisher struct {
	*rig.Rig
	forge  *forge
	client *rig.Client
	unlock string
}

func newPublisher(r *rig.Rig, initFlags ...string) *publisher {
	r.T.Helper()
	p := &publisher{Rig: r, forge: newForge(r.T, initFlags...)}
	r.Write(filepath.Join(r.Home, ".git-credentials"), strings.TrimSuffix(p.withPassword(), "/project.git")+"\n")
	r.Git("config", "--global", "credential.helper", "store")
	r.Git(append([]string{"init", "-q", "-b", "main"}, initFlags...)...)
	r.Git("remote", "add", "origin", p.forge.url)
	p.commit("README", "first\n")
	p.unlock, p.client = r.SetPassphrase(), r.Connect()
	p.client.OK(&pb.ListFilesRequest{})
	return p
}

func (p *publisher) withPassword() string {
	return strings.Replace(p.forge.url, "://", "://operator:"+p.forge.password+"@", 1)
}

func (p *publisher) commit(file, content string) string {
	p.T.Helper()
	p.Write(file, content)
	p.Git("add", "--", file)
	p.Git("commit", "-q", "-m", "write "+file)
	return p.id("HEAD")
}

func (p *publisher) id(revision string) string {
	p.T.Helper()
	return strings.TrimSpace(p.Git("rev-parse", revision))
}

func (p *publisher) program(name, script string) string {
	p.T.Helper()
	path := p.Write(name, "#!/bin/sh\n"+script+"\n")
	p.Must(os.Chmod(path, 0o755))
	return path
}

// hold makes a push that must be held, and returns its request and what the operator sees.
func (p *publisher) hold(request *pb.PushGitRequest) (id, summary string) {
	p.T.Helper()
	id = p.client.Fails("approval_required", request).ApprovalID
	for _, filed := range waitingRequests(p.Rig) {
		if filed.ID == id {
			summary = strings.Join(filed.Summary, "\n")
		}
	}
	return id, summary
}

// approve has a push held and approved, and returns what the operator saw.
func (p *publisher) approve(request *pb.PushGitRequest, term ...string) string {
	p.T.Helper()
	id, summary := p.hold(request)
	p.Admin(append([]string{"approve", id, p.unlock}, term...)...)
	return summary
}

// push has a push approved, and makes it.
func (p *publisher) push(request *pb.PushGitRequest) rig.Reply {
	p.T.Helper()
	p.approve(request)
	return p.client.Call(request)
}

// publish pushes the current branch, which must arrive.
func (p *publisher) publish() rig.Reply {
	p.T.Helper()
	reply := p.push(&pb.PushGitRequest{})
	if reply.IsError {
		p.T.Fatalf("the push failed: %s", reply.Text)
	}
	wantIn(p.T, reply.Text, p.id("HEAD"))
	return reply
}

func (p *publisher) allowFetch(url string) {
	p.T.Helper()
	p.Admin("grant", "add", "git-fetch", "--workspace", p.Workspace, "url="+url, p.unlock)
}
