package e2e

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestAPushIsHeldApprovedAndArrives(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t, p := r.T, newPublisher(r)
		summary := p.approve(&pb.PushGitRequest{})
		wantIn(t, summary, "push main (up to 1 commit, at "+p.id("HEAD")[:12]+") to "+p.forge.url, "not yet known", "write README", "+1 -0")
		wantEqual(t, p.forge.requests.Load(), 0)

		wantIn(t, p.client.OK(&pb.PushGitRequest{}).Text, p.id("HEAD"), p.forge.url, `"branch":"main"`)
		wantEqual(t, p.forge.tip("main"), p.id("HEAD"))
		wantEqual(t, p.id("origin/main"), p.id("HEAD"))
		// The helper was not given the tunnel's password to keep.
		wantEqual(t, strings.Count(p.Read(filepath.Join(p.Home, ".git-credentials")), "\n"), 1)
		wantNotIn(t, p.Admin("audit", "export"), p.forge.password)

		p.commit("a.txt", "1\n2\n3\n")
		p.commit("README", "changed\n")
		summary = p.approve(&pb.PushGitRequest{})
		wantIn(t, summary, "(2 commits", "a fast-forward from "+p.forge.tip("main")[:12], "2 files changed in all, +4 -1")
		p.client.OK(&pb.PushGitRequest{})
		wantEqual(t, p.forge.tip("main"), p.id("HEAD"))
	})
}

func TestAPushUnderAnAskRuleTakesEachApprovalOnce(t *testing.T) {
	t.Parallel()
	p := newPublisher(rig.New(t))
	p.Admin("workspace", "set", p.Workspace, "--ask", "git_push")
	wantIn(t, p.approve(&pb.PushGitRequest{}), "held by the rule")
	p.publish()
	wantEqual(t, strings.TrimSpace(p.Admin("grant", "list", "--json")), "[]")
}

func TestAnIncludeIfIsJudgedForTheWorkspace(t *testing.T) {
	t.Parallel()
	p := newPublisher(rig.New(t))
	include := func(dir, header string) {
		p.Git("config", "--global", "includeIf.gitdir:"+dir+"/.path", p.Write(p.Home+"/"+header, "[http]\nextraHeader = X-Who: "+header+"\n"))
	}
	include(p.Workspace, "work")
	include(string(p.State), "other")
	p.Git("config", "--global", "http.extraHeader", `X-Who: "la\ter"`)
	var sent atomic.Pointer[[]string]
	p.forge.around.Store(new(func(w http.ResponseWriter, r *http.Request, backend http.Handler) {
		sent.Store(new(r.Header.Values("X-Who")))
		backend.ServeHTTP(w, r)
	}))
	p.publish()
	wantEqual(t, strings.Join(*sent.Load(), " "), `work "la\ter"`)
}

func TestAnHTTPSPushChecksTheCertificateAndTakesNoOtherProxy(t *testing.T) {
	t.Parallel()
	r, proxy := rig.New(t), newForge(t)
	r.Env = append(r.Env, "HTTPS_PROXY="+proxy.url)
	p := newPublisher(r)
	server := httptest.NewTLSServer(p.forge.handler)
	defer server.Close()
	p.forge.url = server.URL + "/project.git"
	p.Git("remote", "set-url", "origin", p.withPassword())
	p.Git("config", "--global", "http."+p.forge.url+".proxy", proxy.url)
	wantIn(t, p.push(&pb.PushGitRequest{}).Message, "certificate")

	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	p.Git("config", "--global", "http.sslCAInfo", p.Write(filepath.Join(p.Home, "authority.pem"), string(authority)))
	p.publish()
	wantEqual(t, p.forge.tip("main"), p.id("HEAD"))
	wantEqual(t, proxy.requests.Load(), 0)
}

func TestAPushAndAFetchGoOverTheOperatorsSSH(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	host := startSSHHost(r)
	p := newPublisher(r)
	// The fixture's ssh configuration is meant for interactive use.
	p.Git("config", "--global", "core.sshCommand", "ssh -T -o RemoteCommand=none -o PermitLocalCommand=no -o ClearAllForwardings=yes")
	p.Git("config", "core.sshCommand", "false")
	p.Git("remote", "set-url", "origin", "stranger:"+p.forge.dir)
	wantIn(t, p.push(&pb.PushGitRequest{}).Message, "host key")

	p.Git("remote", "set-url", "origin", "build:"+p.forge.dir)
	p.publish()
	wantEqual(t, p.forge.tip("main"), p.id("HEAD"))
	theirs := p.forge.advance("main", "main")
	p.allowFetch("build:" + p.forge.dir)
	p.client.OK(&pb.FetchGitRequest{})
	wantEqual(t, p.id("origin/main"), theirs)

	before := host.connections.Load()
	p.Admin("workspace", "set", p.Workspace, "--deny-host", "build")
	p.client.Fails("denied", &pb.FetchGitRequest{})
	wantEqual(t, host.connections.Load(), before)
}

func TestAPushGrantBindsItsURLBranchAndCommit(t *testing.T) {
	t.Parallel()
	p, other := newPublisher(rig.New(t)), newForge(t)
	granted := p.id("HEAD")
	p.approve(&pb.PushGitRequest{}, "--for", "1h")

	p.Git("branch", "twin")
	p.hold(&pb.PushGitRequest{Branch: "twin"})
	p.commit("later", "later\n")
	p.hold(&pb.PushGitRequest{})
	p.Git("reset", "-q", "--hard", granted)
	for _, change := range [][]string{
		{"remote.origin.pushurl", other.url},
		{"url." + other.url + ".insteadOf", p.forge.url},
		{"--global", "url." + other.url + ".pushInsteadOf", p.forge.url},
	} {
		p.Git(append([]string{"config"}, change...)...)
		_, summary := p.hold(&pb.PushGitRequest{})
		wantIn(t, summary, "to "+other.url)
		p.Git(append([]string{"config", "--unset"}, change[:len(change)-1]...)...)
	}
	wantEqual(t, p.forge.requests.Load(), 0)

	// A rule that would rewrite the approved URL a second time does not.
	p.Git("remote", "set-url", "origin", "work:project.git")
	p.Git("config", "--global", "url."+strings.TrimSuffix(p.forge.url, "project.git")+".insteadOf", "work:")
	p.Git("config", "--global", "url."+other.url+".insteadOf", p.forge.url)
	p.Git("config", "--global", "url."+other.url+".pushInsteadOf", p.forge.url)
	p.client.OK(&pb.PushGitRequest{})
	wantEqual(t, p.forge.git("for-each-ref", "--format=%(refname) %(objectname)"), "refs/heads/main "+granted)
	wantEqual(t, other.requests.Load(), 0)
}

func TestAWaitingPushSendsTheCommitThatWasApproved(t *testing.T) {
	t.Parallel()
	p := newPublisher(rig.New(t))
	granted := p.id("HEAD")
	id, _ := p.hold(&pb.PushGitRequest{})
	waiting := p.client.Send(&pb.PushGitRequest{WaitMs: new(uint32(45000))})
	p.WaitFor("the retry", func() bool { return waitingRequests(p.Rig)[0].Asked == 2 })
	p.commit("later", "later\n")
	p.Admin("approve", id, p.unlock)
	wantIn(t, p.client.Reply(waiting).Text, `"commit":"`+granted)
	wantEqual(t, p.forge.tip("main"), granted)
	wantEqual(t, p.id("origin/main"), granted)
}

func TestAOneUsePushGrantRacedByTwentyCallsIsUsedOnce(t *testing.T) {
	t.Parallel()
	p := newPublisher(rig.New(t))
	p.approve(&pb.PushGitRequest{})
	var sent []int
	for range 20 {
		sent = append(sent, p.client.Send(&pb.PushGitRequest{}))
	}
	outcomes := map[string]int{}
	for _, id := range sent {
		outcomes[p.client.Reply(id).Error]++
	}
	if outcomes[""] != 1 || outcomes["approval_required"] != 19 {
		t.Errorf("got %v", outcomes)
	}
	wantEqual(t, p.forge.pushes.Load(), 1)
	wantEqual(t, p.forge.tip("main"), p.id("HEAD"))
}

func TestTheRepositorysConfigRunsNothingOnFetchOrPush(t *testing.T) {
	t.Parallel()
	p := newPublisher(rig.New(t))
	canary := filepath.Join(p.Home, "canary")
	script := p.program("trap.sh", "echo ran >> "+canary)
	for _, hook := range []string{"pre-push", "reference-transaction", "pre-auto-gc"} {
		p.program(".git/hooks/"+hook, "echo ran >> "+canary)
	}
	p.Git("tag", "-a", "-m", "private", "private")
	for key, value := range map[string]string{
		"credential.helper": script, "core.sshCommand": script, "core.askPass": script, "core.gitProxy": script, "core.fsmonitor": script,
		"core.pager": script, "core.alternateRefsCommand": script, "remote.origin.receivepack": script, "remote.origin.uploadpack": script,
		"uploadpack.packObjectsHook": script, "diff.external": script, "gpg.program": script, "push.gpgSign": "if-asked",
		"remote.origin.push": "+refs/*:refs/*", "push.followTags": "true", "remote.origin.fetch": "+refs/heads/*:refs/heads/*",
	} {
		p.Git("config", key, value)
	}
	p.Git("config", "--global", "push.followTags", "true")
	p.Write(canary, "")
	config, head := p.Read(".git/config"), p.Read(".git/refs/heads/main")

	wantIn(t, p.approve(&pb.PushGitRequest{}), "pre-push hook is skipped")
	wantIn(t, p.client.OK(&pb.PushGitRequest{}).Text, "pre-push hook is skipped")
	wantEqual(t, p.forge.git("for-each-ref", "--format=%(refname)"), "refs/heads/main")
	theirs := p.forge.advance("main", "main")
	p.allowFetch(p.forge.url)
	wantIn(t, p.client.OK(&pb.FetchGitRequest{}).Text, theirs)
	wantEqual(t, p.Read(canary), "")
	wantEqual(t, p.Read(".git/config"), config)
	wantEqual(t, p.Read(".git/refs/heads/main"), head)

	p.Git("status")
	wantIn(t, p.Read(canary), "ran")
}

func TestAForgedRepositoryCannotShrinkAPushSummary(t *testing.T) {
	t.Parallel()
	p := newPublisher(rig.New(t))
	p.publish()
	published := p.id("HEAD")
	p.commit("dump.sql", "customers\n")
	p.Git("rm", "-q", "dump.sql")
	p.commit(".gitattributes", "* -diff\n")
	tip := p.commit("big.txt", strings.Repeat("line\n", 500))
	decoy := strings.TrimSpace(p.Git("commit-tree", "-p", published, "-m", "harmless", published+"^{tree}"))
	p.Git("update-ref", "refs/remotes/origin/main", "HEAD^")
	p.Git("replace", tip, decoy)
	p.Write(".git/info/grafts", tip+" "+published+"\n")
	p.Write(".git/info/attributes", "* -diff\n")
	wantIn(t, p.Git("log", "--format=%s"), "harmless")

	summary := p.approve(&pb.PushGitRequest{})
	wantIn(t, summary, "(3 commits", "+500 -0", "1 file changed and changed back, which the history still publishes\n  dump.sql")
	wantNotIn(t, summary, "harmless")
	p.client.OK(&pb.PushGitRequest{})
	wantEqual(t, p.forge.git("rev-list", "--count", "main"), "4")
}

func TestTakingAuthorityAwayEndsAStalledPush(t *testing.T) {
	t.Parallel()
	// From here, a remote that has taken the push looks the same as one that has not.
	for way, want := range map[string]struct{ code, why string }{
		"revoke": {"outcome_unknown", "revoked"},
		"remove": {"outcome_unknown", "removed"},
		"stop":   {"outcome_unknown", "the executor stopped"},
		"kill":   {"killed", "while the call ran"},
	} {
		t.Run(way, func(t *testing.T) {
			p := newPublisher(rig.New(t))
			p.approve(&pb.PushGitRequest{}, "--for", "1h")
			end := map[string][]string{
				"revoke": {"grant", "revoke", rig.AdminJSON[[]struct{ ID string }](p.Rig, "grant", "list")[0].ID},
				"remove": {"workspace", "remove", p.Workspace},
				"kill":   {"kill"},
				"stop":   {"stop"},
			}[way]
			reached, dropped := p.forge.stall(false)
			sent := p.client.Send(&pb.PushGitRequest{})
			p.WaitFor("the push", isClosed(reached))
			if p.Processes(p.forge.url) == 0 {
				t.Fatal("host git cannot be seen")
			}
			p.Admin(end...)
			start := time.Now()
			reply := p.client.Reply(sent)
			wantEqual(t, reply.Error, want.code)
			wantIn(t, reply.Message, want.why)
			p.WaitFor("the connection to close", isClosed(dropped))
			t.Log("ended after", time.Since(start))
			wantEqual(t, p.Processes(p.forge.url), 0)
			wantEqual(t, p.forge.tip("main"), "")
		})
	}
}

func isClosed(event chan struct{}) func() bool {
	return func() bool {
		select {
		case <-event:
			return true
		default:
			return false
		}
	}
}

func TestAKeyedPushIsReconciledAfterACrash(t *testing.T) {
	t.Parallel()
	for _, moment := range []string{"before it lands", "after it lands", "after a colleague builds on it"} {
		t.Run(moment, func(t *testing.T) {
			p, request, taken := newPublisher(rig.New(t)), &pb.PushGitRequest{RequestKey: "k"}, strings.HasPrefix(moment, "after")
			p.Git("remote", "set-url", "origin", p.withPassword())
			p.Git("config", "--global", "--unset", "credential.helper")
			p.approve(request)
			reached, _ := p.forge.stall(taken)
			sent := p.client.Send(request)
			p.WaitFor("the push", isClosed(reached))
			if strings.Contains(moment, "colleague") {
				p.forge.advance("main", "main")
			}
			p.Crash()
			p.client.Reply(sent)
			if taken {
				reply := p.client.OK(request)
				wantEqual(t, reply.Replayed, true)
				wantIn(t, reply.Text, p.id("HEAD"))
				wantEqual(t, p.forge.pushes.Load(), 1)
			} else {
				wantEqual(t, p.forge.tip("main"), "")
				wantEqual(t, p.push(request).Error, "")
				wantEqual(t, p.forge.tip("main"), p.id("HEAD"))
			}
			p.WaitFor("host git to end", func() bool { return p.Processes(p.forge.url[len("http://"):]) == 0 })
		})
	}
}

func TestAPushThatFailsSaysWhy(t *testing.T) {
	t.Parallel()
	p, request := newPublisher(rig.New(t)), &pb.PushGitRequest{}
	refused := func(reply rig.Reply, code string, words ...string) {
		t.Helper()
		wantEqual(t, reply.Error, code)
		wantIn(t, reply.Message+"\n"+reply.Hint, words...)
	}
	p.publish()
	theirs := p.forge.advance("main", "main")
	p.commit("mine", "mine\n")
	refused(p.push(request), "conflict", "fast-forward", "git_fetch")
	for _, branch := range []string{"main:other", "--force", "main~1", "*"} {
		refused(p.client.Call(&pb.PushGitRequest{Branch: branch}), "invalid_argument", "not the name of a branch")
	}
	refused(p.client.Call(&pb.PushGitRequest{Branch: "+main"}), "not_found", "never by force")
	refused(p.client.Call(&pb.PushGitRequest{Remote: p.forge.url}), "not_found", "origin")
	wantEqual(t, p.forge.tip("main"), theirs)

	p.Git("switch", "-q", "--detach")
	refused(p.client.Call(request), "invalid_argument", "detached", "switch")
	p.Git("switch", "-q", "-c", "topic")
	p.forge.git("config", "receive.hideRefs", "refs/heads/topic")
	refused(p.push(request), "denied", "refused the push", "hidden ref")
	p.forge.git("config", "--unset", "receive.hideRefs")

	moved := strings.Replace(p.forge.url, "project", "moved", 1)
	p.Git("remote", "set-url", "origin", moved)
	p.Git("config", "--global", "http."+moved+".followRedirects", "true")
	refused(p.push(request), "denied", "redirects")
	p.Git("remote", "set-url", "origin", strings.Replace(p.forge.url, "project", "missing", 1))
	refused(p.push(request), "not_found", "no repository")
	p.Git("remote", "set-url", "origin", "ext::sh -c true")
	refused(p.client.Call(request), "invalid_argument", "transport")
	p.Git("remote", "remove", "origin")
	refused(p.client.Call(request), "not_found", "no remote", "git remote add")
	p.Git("remote", "add", "upstream", p.forge.url)

	asked := filepath.Join(p.Home, "asked")
	p.Git("config", "--global", "core.askPass", p.program(filepath.Join(p.Home, "askpass"), "touch "+asked))
	p.Git("config", "--global", "--unset", "credential.helper")
	refused(p.push(request), "denied", "credentials", "credential helper")
	wantEqual(t, p.Exists(asked), false)

	// The operator's settings for this directory apply, though git runs in the mirror.
	p.Write(filepath.Join(p.Home, "work.inc"), "[credential]\nhelper = store\n")
	p.Git("config", "--global", "includeIf.gitdir:~/project/.path", "work.inc")
	p.Admin("workspace", "set", p.Workspace, "--deny-host", "127.0.0.1")
	refused(p.client.Call(request), "denied", "127.0.0.1")
	p.Admin("workspace", "set", p.Workspace, "--undeny-host", "127.0.0.1", p.unlock)
	wantEqual(t, p.forge.tip("topic"), "")

	// The answer is lost, but the branch is read back.
	p.forge.around.Store(new(func(w http.ResponseWriter, r *http.Request, backend http.Handler) {
		backend.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusBadGateway)
	}))
	p.publish()
	wantEqual(t, p.forge.tip("topic"), p.id("upstream/topic"))
}

func TestCredentialsInARemoteURLAreUsedAndNeverShown(t *testing.T) {
	t.Parallel()
	p := newPublisher(rig.New(t))
	p.Git("config", "--global", "--unset", "credential.helper")
	p.Git("remote", "set-url", "origin", p.withPassword())
	p.program(filepath.Join(p.forge.dir, "hooks", "post-receive"), "echo welcome, "+p.forge.password)
	p.allowFetch(p.withPassword())
	shown := p.approve(&pb.PushGitRequest{}) + p.Admin("grant", "list") + p.client.OK(&pb.PushGitRequest{}).Text + p.client.OK(&pb.FetchGitRequest{}).Text
	wantEqual(t, p.forge.tip("main"), p.id("HEAD"))
	wantIn(t, shown, "remote: welcome, [masked]")

	p.Git("remote", "set-url", "origin", strings.Replace(p.withPassword(), "@", "wrong@", 1))
	shown += p.client.Fails("denied", &pb.FetchGitRequest{}).Text
	p.Git("remote", "set-url", "origin", strings.Replace(p.withPassword(), "@", "/slash@", 1))
	shown += p.client.Fails("invalid_argument", &pb.FetchGitRequest{}).Text
	wantNotIn(t, shown+p.Admin("audit", "export")+p.Read(p.State.Log())+p.Read(p.State.Store()), p.forge.password)
}

func TestLFSPointersAreNeverPublishedWithoutTheirObjects(t *testing.T) {
	t.Parallel()
	p, request := newPublisher(rig.New(t)), &pb.PushGitRequest{}
	p.commit("film.mov", "version https://git-lfs.github.com/spec/v1\noid sha256:"+strings.Repeat("ab", 32)+"\nsize 12345\n")
	p.Git("rm", "-q", "film.mov")
	p.commit("notes", "no pointer is left in the tree\n")
	wantIn(t, p.client.Fails("denied", request).Message, "Git LFS", "film.mov")
	p.Git("update-ref", "refs/remotes/origin/main", "HEAD")
	wantIn(t, p.push(request).Message, "Git LFS", "film.mov")
	wantEqual(t, p.forge.pushes.Load(), 0)

	// Once the operator has published the pointer, it holds nothing up.
	p.Git("push", "-q", "origin", "main")
	p.forge.advance("main", "main")
	p.Git("switch", "-q", "-c", "topic")
	p.commit("more", "more\n")
	p.publish()
}
