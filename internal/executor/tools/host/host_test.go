package host

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// lsof has the same options and fields on Linux as on macOS.
func TestLsofFindsListenersAndNoConnection(t *testing.T) {
	lsof, err := exec.LookPath("lsof")
	if err != nil {
		t.Fatal(err)
	}
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer tcp.Close()
	udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer udp.Close()
	conn, err := net.Dial("tcp", tcp.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	found, err := askLsof(t.Context(), lsof)
	pid := int32(os.Getpid())
	found = slices.DeleteFunc(found, func(l listener) bool { return l.pid != pid })
	want := []listener{
		{"tcp", "127.0.0.1", uint32(tcp.Addr().(*net.TCPAddr).Port), pid}, {"udp", "127.0.0.1", uint32(udp.LocalAddr().(*net.UDPAddr).Port), pid},
	}
	if err != nil || len(found) != len(want) || !slices.Contains(found, want[0]) || !slices.Contains(found, want[1]) {
		t.Errorf("got %v, %v; want %v", found, err, want)
	}
}

func TestATableIsMaskedEscapedAndCut(t *testing.T) {
	same := func(text string) string { return text }
	rows := func() table {
		return table{{"COMMAND"}, {maskCommand([]string{"app", "--token", "hunter2hunter2"}, same)}, {"a\tb\nforged"}, {strings.Repeat("x", 150)}, {"last"}}
	}
	if text, omitted := rows().render("", 100); text != "COMMAND\napp --token [masked]\na\\tb\\nforged\n" || omitted != 2 {
		t.Errorf("got %q and %d omitted", text, omitted)
	}
	for find, want := range map[string]string{"hunter": "COMMAND\n", "LAST": "COMMAND\nlast\n"} {
		if text, _ := rows().render(find, 100); text != want {
			t.Errorf("%s finds %q", find, text)
		}
	}
}

func TestASecretArgumentIsMaskedWhole(t *testing.T) {
	shown := func(argv ...string) string {
		text, _ := table{{maskCommand(argv, func(text string) string { return text })}}.render("", 1000)
		return strings.TrimSpace(text)
	}
	for _, argv := range [][]string{
		{"--password=x;hunter2"}, {"--password=$hunter2"}, {"PGPASSWORD=a&hunter2"}, {"PASSWORD=two hunter2"}, {"MYSQL_PWD=hunter2"},
		{"-password", "hunter2"}, {"--pass", "hunter2"}, {"--secret-key", "hunter2"}, {"--key=hunter2"}, {"-Ddb.password=(hunter2"},
		{"-H", "X-Auth: hunter2"}, {"-H", "Cookie: a=b; id=hunter2"}, {"/bin/redis-cli", "-a", "hunter2"}, {"curl", "-u", "ada:a&hunter2"},
		{"postgres://ada:a(hunter2@db/shop"},
	} {
		if got := shown(argv...); strings.Contains(got, "hunter2") {
			t.Errorf("%q is shown as %q", argv, got)
		}
	}
	const plain = "ls -a src --bypass x --monkey=1 --keyboard us CC=gcc http://a.test:80/b"
	if got := shown(strings.Fields(plain)...); got != plain {
		t.Errorf("got %q", got)
	}
}

func TestNoVariableFollowsACommandOnMacOS(t *testing.T) {
	argv := []string{"env", "A=1", "node", "DATABASE=x", "npm_config_a=y"}
	if got := withoutEnvironment("darwin", argv); !slices.Equal(got, argv[:3]) {
		t.Errorf("got %q", got)
	}
	if got := withoutEnvironment("linux", argv); !slices.Equal(got, argv) {
		t.Errorf("got %q", got)
	}
}
