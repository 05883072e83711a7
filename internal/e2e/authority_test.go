package e2e

import (
	"context"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/e2e/rig"
	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/socket"
	"paddock/internal/tool"
)

// sample is a request that passes validation: each required field holds something.
func sample(descriptor protoreflect.MessageDescriptor) proto.Message {
	message := tool.MessageType(descriptor).New()
	for i := range descriptor.Fields().Len() {
		switch field := descriptor.Fields().Get(i); {
		case !tool.Argument(field).GetRequired():
		case field.IsList() && field.Message() == nil:
			subcommand := "status"
			if descriptor.Name() == "WriteGitRequest" {
				subcommand = "stash"
			}
			message.Mutable(field).List().Append(protoreflect.ValueOfString(subcommand))
		case field.IsList():
			message.Mutable(field).List().Append(protoreflect.ValueOfMessage(sample(field.Message()).ProtoReflect()))
		case field.Enum() != nil:
			message.Set(field, protoreflect.ValueOfEnum(1))
		default:
			message.Set(field, protoreflect.ValueOfString("sample"))
		}
	}
	return message.Interface()
}

func dial(r *rig.Rig, path string) *grpc.ClientConn {
	r.T.Helper()
	conn, err := local.Attach(path)
	r.Must(err)
	r.T.Cleanup(conn.Close)
	return conn.ClientConn
}

// invoke returns the call's error code, or zero.
func invoke(ctx context.Context, conn *grpc.ClientConn, method protoreflect.MethodDescriptor, request proto.Message) fault.Code {
	if err := conn.Invoke(ctx, tool.MethodName(method), request, tool.MessageType(method.Output()).New().Interface()); err != nil {
		return fault.From(err).Code
	}
	return 0
}

func TestEveryRPCOnEverySocketNeedsItsAuthority(t *testing.T) {
	t.Parallel()
	r := rig.AsSuiteUser(t)
	r.Admin("diagnostics", "enable", r.SetPassphrase())
	r.Admin("workspace", "add", r.Workspace)
	ctx, local, admin := t.Context(), dial(r, r.State.LocalSocket()), dial(r, r.State.AdminSocket())
	holding := func(scopes ...pb.Scope) context.Context {
		session, err := pb.NewSessionServiceClient(local).OpenSession(ctx, &pb.OpenSessionRequest{Directories: []string{r.Workspace}, Scopes: scopes})
		r.Must(err)
		return socket.WithToken(ctx, session.GetToken())
	}
	gateway, public := r.Serve(), dial(r, r.State.PublicSocket())
	remotes := map[string]context.Context{}
	remotely := func(scopes ...pb.Scope) context.Context {
		list := strings.Join(tool.ScopeNames(slices.Sorted(slices.Values(scopes))), ",")
		if remotes[list] == nil {
			remotes[list] = socket.WithToken(socket.WithOrigin(ctx, gateway.Issuer(), netip.IPv6Loopback()), gateway.SignIn("--scopes", list).Access)
		}
		return remotes[list]
	}
	everything := socket.WithPassphrase(holding(tool.DefaultScopes()...), rig.Passphrase)

	// Each rpc that decides by its arguments needs a request here that widens.
	widening := map[protoreflect.Name]proto.Message{
		"SetPassphrase":        &pb.SetPassphraseRequest{NewPassphrase: []byte(rig.Passphrase)},
		"AddWorkspace":         &pb.AddWorkspaceRequest{Scratch: true, Change: &pb.SettingsChange{Unhide: []string{".env"}}},
		"RetainAudit":          &pb.RetainAuditRequest{Keep: durationpb.New(time.Hour)},
		"UpdateRemoteSettings": &pb.UpdateRemoteSettingsRequest{AddRedirectHosts: []string{"client.test"}},
		"UpdateWorkspace": &pb.UpdateWorkspaceRequest{Workspace: r.Workspace, Change: &pb.SettingsChange{
			Limits: &pb.Limits{JobTimeout: durationpb.New(time.Hour)},
		}},
	}
	for _, method := range tool.Methods() {
		request := sample(method.Input())
		refused := func(how string, ctx context.Context, conn *grpc.ClientConn) {
			if code := invoke(ctx, conn, method, request); code != fault.Denied {
				t.Errorf("%s %s: got %v", method.Name(), how, code)
			}
		}
		admitted := func(ctx context.Context, conn *grpc.ClientConn) {
			if code := invoke(ctx, conn, method, request); code == fault.Denied || code == fault.Internal {
				t.Errorf("%s with its authority: got %v", method.Name(), code)
			}
		}
		if tool.Options(method) == nil && method.Parent().Name() != "OAuthService" {
			refused("on the public socket", socket.WithPassphrase(remotely(tool.DefaultScopes()...), rig.Passphrase), public)
		}
		authority := proto.GetExtension(method.Options(), pb.E_Authority).(pb.Authority)
		switch options := tool.Options(method); {
		case options != nil:
			var others []pb.Scope
			for number := range pb.Scope_name {
				if scope := pb.Scope(number); number != 0 && scope != options.GetScope() {
					others = append(others, scope)
				}
			}
			refused("on the admin socket", everything, admin)
			refused("with no token", socket.WithPassphrase(ctx, rig.Passphrase), local)
			refused("with a made-up token", socket.WithToken(ctx, marker()), local)
			refused("with every other scope", holding(others...), local)
			admitted(holding(options.GetScope()), local)
			refused("on the public socket with a local token", socket.WithOrigin(everything, gateway.Issuer(), netip.IPv6Loopback()), public)
			refused("on the local socket with a remote token", remotely(options.GetScope()), local)
			refused("remotely with every other scope", remotely(others...), public)
			admitted(remotely(options.GetScope()), public)
		case method.Parent().Name() == "OAuthService":
			refused("on the local socket", everything, local)
			refused("on the admin socket", everything, admin)
		case strings.HasPrefix(string(method.Parent().Name()), "Desktop"): // TestDesktopSocketsNeedTheirAuthority has the rest.
			refused("on the local socket", everything, local)
			refused("on the admin socket", everything, admin)
		case method.Parent().Name() == "SessionService":
			refused("on the admin socket", everything, admin)
		case authority == pb.Authority_AUTHORITY_READ || authority == pb.Authority_AUTHORITY_NARROW:
			refused("on the local socket", everything, local)
		case authority == pb.Authority_AUTHORITY_LEASE:
			refused("on the local socket", everything, local)
			refused("with no lease", everything, admin)
		case authority == pb.Authority_AUTHORITY_BY_ARGUMENTS && widening[method.Name()] == nil:
			t.Errorf("%s needs a widening request in this test", method.Name())
		case authority != pb.Authority_AUTHORITY_UNSPECIFIED:
			if authority == pb.Authority_AUTHORITY_BY_ARGUMENTS {
				request = widening[method.Name()]
			}
			refused("on the local socket", everything, local)
			refused("with a token and no passphrase", holding(tool.DefaultScopes()...), admin)
			refused("with a wrong passphrase", socket.WithPassphrase(ctx, "not the passphrase"), admin)
			admitted(everything, admin)
		default:
			t.Errorf("%s is neither a tool, a session call nor an operator's command", method.FullName())
		}
	}
	wantIn(t, r.Admin("audit", "export", "--errors", "--caller", "operator"), "resume", "release_file", "update_workspace")

	// The remaining rpcs need only the operator's own user.
	for _, path := range []string{r.State.LocalSocket(), r.State.AdminSocket(), r.State.PublicSocket()} {
		dir, err := os.Stat(filepath.Dir(path))
		r.Must(err)
		wantEqual(t, dir.Mode().Perm(), 0o700)
	}
}

// Root passes any file mode, so only the check of the peer's uid stands in its way.
// Without root, a test has no second user to be.
func TestAnotherUserIsTurnedAway(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Admin("status")
	const greeted = `require("net").connect(process.argv[1]).on("data", () => process.exit(0)).on("close", () => process.exit(1))`
	for _, path := range []string{r.State.LocalSocket(), r.State.AdminSocket()} {
		r.Run("node", "-e", greeted, path)
		err := exec.Command("node", "-e", greeted, path).Run()
		wantEqual(t, err != nil, os.Geteuid() == 0)
	}
}

func TestWideningNeedsThePassphrase(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	tools := r.Write(filepath.Join(r.Home, "tools", "data.txt"), "exposed\n")
	r.Write(".env", "SECRET=1\n")
	r.Write("notes.private", "private\n")
	r.Admin("workspace", "add", r.Workspace, "--read-only", "--expires", "1h", "--hide", "*.private", "--live-jobs", "2")
	widenings := [][]string{
		{"--read-only=false"}, {"--expires", "never"}, {"--unhide", "*.private"}, {"--unhide", ".env"},
		{"--expose", filepath.Dir(tools)}, {"--live-jobs", "3"}, {"--memory", "64GiB"},
	}
	set := []string{"workspace", "set", r.Workspace}
	r.AdminFails("passphrase set", append(set, widenings[0]...)...)

	passphrase := r.SetPassphrase()
	before := r.Admin("workspace", "list", "--json")
	for _, flags := range widenings {
		r.AdminFails("passphrase", append(set, flags...)...)
		r.AdminFails("passphrase", append([]string{"workspace", "add", r.Workspace}, flags...)...)
	}
	r.AdminFails("passphrase", "workspace", "add", r.Mkdir("sub"))
	r.Connect("--workspace", r.Path("sub")).Fails("denied", &pb.ListFilesRequest{})
	wantEqual(t, r.Admin("workspace", "list", "--json"), before)

	c := r.Connect()
	wantIn(t, c.Fails("denied", &pb.WriteFileRequest{Path: "a", Content: new("")}).Hint, "--read-only=false")
	wantNotIn(t, c.Shell("touch a; cat .env notes.private "+tools).Body, "SECRET", "private\n", "exposed")
	wantEqual(t, r.Exists("a"), false)
	for _, flags := range widenings {
		r.Admin(append(append(set, flags...), passphrase)...)
	}
	c.OK(&pb.WriteFileRequest{Path: "a", Content: new("")})
	wantEqual(t, c.ShellOK("rm a; cat .env notes.private "+tools), "SECRET=1\nprivate\nexposed\n")
	r.AdminFails("credential store", append(set, "--expose", r.Mkdir(filepath.Join(r.Home, ".ssh")), passphrase)...)

	// The offline reset takes all of it back.
	r.Admin("stop")
	r.Run("paddock-executor", "--reset-passphrase")
	wantNotIn(t, c.Shell("cat .env "+tools).Body, "SECRET", "exposed")
	r.AdminFails("none is set", append(set, "--unhide", ".env", passphrase)...)
}

func wantAllKilled(t *testing.T, c *rig.Client) {
	t.Helper()
	for _, each := range tool.All() {
		wantIn(t, c.Fails("killed", sample(each.Request.Descriptor())).Hint, "adminctl resume")
	}
}

// sleeper is a command line with a child in a session of its own, and the text that both carry.
func sleeper() (command, name string) {
	name = marker()
	return `node -e 'require("child_process").spawn("sh", ["-c", "trap \"\" TERM; sleep 600; :", process.argv[1]], {detached: true})
		.on("spawn", () => console.log("up"))' ` + name, name
}

func TestKillEndsEverythingUntilResume(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	c := r.Connect()
	command, name := sleeper()
	job := c.Background(command)
	waiting := c.Send(&pb.RunJobRequest{Command: "touch started; sleep 600"})
	r.WaitFor("the second job", func() bool { return r.Exists("started") })
	wantEqual(t, r.Processes(name) > 0, true)

	r.Admin("kill")
	wantEqual(t, r.Processes(name), 0)
	wantEqual(t, c.Reply(waiting).Error, "killed")
	wantAllKilled(t, c)

	r.Admin("stop")
	wantAllKilled(t, c)
	r.Crash()
	wantAllKilled(t, r.Connect())

	r.AdminFails("passphrase", "resume")
	wantAllKilled(t, c)
	r.Admin("resume", passphrase)
	wantEqual(t, c.ShellOK("echo back"), "back\n")
	wantEqual(t, c.OK(&pb.ReadJobRequest{JobId: job}).State, "stopped")
	wantIn(t, r.Admin("audit", "export", "--caller", "operator"), `"kill"`, `"resume"`)
}

func TestKillNeedsNoExecutor(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	c := r.Connect()
	command, name := sleeper()
	c.Background(command)

	pid := r.ExecutorPID()
	r.Must(syscall.Kill(pid, syscall.SIGSTOP))
	r.Admin("kill")
	wantEqual(t, r.Processes(name), 0)
	r.Must(syscall.Kill(pid, syscall.SIGCONT))
	wantAllKilled(t, c)

	r.Admin("resume", passphrase)
	c.ShellOK("true")
	r.Admin("stop")
	r.Admin("kill")
	wantEqual(t, r.ExecutorPID(), 0)
	wantAllKilled(t, c)
}

// It runs alone, and calls from several goroutines, since it must outrun the limit even under the race detector.
func TestARunawayCallerIsSlowedAndNoOther(t *testing.T) {
	r := rig.AsSuiteUser(t)
	r.Admin("status")
	conn := dial(r, r.State.LocalSocket())
	session, err := pb.NewSessionServiceClient(conn).OpenSession(t.Context(), &pb.OpenSessionRequest{
		Directories: []string{r.Workspace}, Scopes: []pb.Scope{pb.Scope_SCOPE_EXEC},
	})
	r.Must(err)
	ctx, cancel := context.WithTimeout(socket.WithToken(t.Context(), session.GetToken()), time.Minute)
	defer cancel()
	var calls atomic.Int32
	callers, ctx := errgroup.WithContext(ctx)
	for range 16 {
		callers.Go(func() (err error) {
			for err == nil {
				calls.Add(1)
				_, err = pb.NewJobServiceClient(conn).ListJobs(ctx, &pb.ListJobsRequest{})
			}
			return err
		})
	}
	if err := callers.Wait(); !fault.Is(err, fault.RateLimited) || calls.Load() < 5000 || !strings.Contains(fault.From(err).Hint, "wait") {
		t.Fatalf("after %d calls: %v", calls.Load(), err)
	}
	r.Connect().OK(&pb.ListJobsRequest{})
}
