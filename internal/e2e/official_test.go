package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
)

const (
	brokenShop = "package shop\n\n// Total adds up prices.\nfunc Total(prices []int) (total int) {\n" +
		"\tfor _, price := range prices {\n\t\ttotal -= price\n\t}\n\treturn total\n}\n"
	shopTest = `package shop

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTotal(t *testing.T) {
	if diff := cmp.Diff(5, Total([]int{2, 3})); diff != "" {
		t.Fatal(diff)
	}
}
`
)

// addShop makes the workspace a Go project whose one dependency is in the operator's module cache.
func addShop(r *rig.Rig) {
	r.T.Helper()
	found, err := exec.Command("go", "mod", "download", "-json", "github.com/google/go-cmp").Output()
	r.Must(err)
	var module struct{ Path, Version, Zip, Sum, GoModSum string }
	r.Must(json.Unmarshal(found, &module))

	r.Write("go.mod", fmt.Sprintf("module example.com/shop\n\ngo 1.22\n\nrequire %s %s\n", module.Path, module.Version))
	r.Write("go.sum", fmt.Sprintf("%[1]s %[2]s %[3]s\n%[1]s %[2]s/go.mod %[4]s\n", module.Path, module.Version, module.Sum, module.GoModSum))
	r.Write("shop.go", brokenShop)
	r.Write("shop_test.go", shopTest)
	r.Write("AGENTS.md", "Run the tests.\n")
	r.Git("init", "-q")
	r.Git("add", ".")
	r.Git("commit", "-qm", "Start")

	// The operator fetches it once, from a directory that is gone before any job runs.
	origin := filepath.Join(r.Home, "origin")
	r.Must(os.CopyFS(filepath.Join(origin, module.Path, "@v"), os.DirFS(filepath.Dir(module.Zip))))
	r.Own(origin)
	r.Run("env", "GOPROXY=file://"+origin, "go", "-C", r.Workspace, "mod", "download")
	r.Must(os.RemoveAll(origin))
}

func TestOfficialClientFixesAFailingTest(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		addShop(r)
		for _, protocol := range []string{"2025-11-25", "2026-07-28"} {
			r.Write("shop.go", brokenShop)
			printed := r.Run("node", r.OfficialClient("fix-test.mjs"), protocol, filepath.Join(r.Bin, paths.Gateway), r.Workspace)
			wantEqual(t, r.Read("shop.go"), strings.Replace(brokenShop, "-=", "+=", 1))

			var receipt rig.Receipt
			r.Must(json.Unmarshal([]byte(printed), &receipt))
			wantEqual(t, receipt.Workspace, "project")
			r.Admin("audit", "verify", "--hash", receipt.AuditHash, "--seq", fmt.Sprint(receipt.AuditSeq))
		}
		wantEqual(t, story(export(r, "--tool", "file_edit")), "intent outcome intent outcome")
		wantEqual(t, r.Git("status", "--porcelain"), " M shop.go\n")
	})
}
