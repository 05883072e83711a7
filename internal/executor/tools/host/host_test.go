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
