package browse

import (
	"strings"
	"testing"

	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/pb"
)

func TestADownloadGetsAPlainName(t *testing.T) {
	for name, want := range map[string]string{
		"Über uns.tar.gz": "Über uns.tar.gz", "../../x": "_.._x", ".envrc": "envrc", "-rf": "rf", "..": "download", "a\u202egpj.sh\n": "a_gpj.sh_",
	} {
		if got := plainName(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func TestADownloadStepsAsideForAFileOrADirectory(t *testing.T) {
	f := tooltest.New(t, map[string]string{"downloads/report/": "", "downloads/report-2": "old"})
	f.Call.Scopes = []pb.Scope{pb.Scope_SCOPE_WRITE}
	saved, err := save(f.Ctx, f.Call, "report", strings.NewReader("new"))
	if err != nil || saved != "downloads/report-3" || f.Read(saved) != "new" || f.Read("downloads/report-2") != "old" {
		t.Errorf("saved as %q: %v", saved, err)
	}
}
