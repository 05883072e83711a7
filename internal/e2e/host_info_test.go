package e2e

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"paddock/internal/pb"
)

func TestHostInfoNeedsThePassphraseAndMasksSecrets(t *testing.T) {
	t.Parallel()
	s := newServiceRig(t)
	s.add("a", "https://a.test")
	c := s.Connect("--workspace", s.Workspace, "--scopes", "diagnostics")
	wantIn(t, c.Fails("denied", &pb.InspectHostRequest{}).Hint, "adminctl diagnostics enable")
	s.Admin("diagnostics", "enable", s.passphrase)
	wantIn(t, s.Connect().Fails("denied", &pb.InspectHostRequest{}).Message, "scope")

	name, password := marker(), marker()
	server := s.Command("node", "-e", `s=require("net").createServer().listen(0,"127.0.0.1",()=>console.log(s.address().port))`, "--", name, "--password", password, s.token)
	output, err := server.StdoutPipe()
	s.Must(err)
	s.Must(server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	port, err := bufio.NewReader(output).ReadString('\n')
	s.Must(err)
	port = strings.TrimSpace(port)

	view := func(view pb.HostView, find string) string {
		return c.OK(&pb.InspectHostRequest{View: view, Find: find}).Body
	}
	wantIn(t, view(0, ""), "load over", "memory available", "iB\n")
	wantIn(t, view(pb.HostView_HOST_VIEW_DISKS, ""), "\n/\t")
	wantIn(t, view(pb.HostView_HOST_VIEW_PROCESSES, name), fmt.Sprintf("\n%d\t", server.Process.Pid), name+" --password [masked] [masked]\n")
	wantIn(t, view(pb.HostView_HOST_VIEW_PORTS, port), fmt.Sprintf("tcp\t127.0.0.1\t%s\t%d\t", port, server.Process.Pid))

	s.Admin("diagnostics", "disable")
	c.Fails("denied", &pb.InspectHostRequest{})
}
