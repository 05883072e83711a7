// Package fuzz sends made-up calls of every tool through the real shim to a real executor.
package fuzz

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	canary    = "the canary's text"
	rounds    = 12
	goodPatch = "--- a/d/b.txt\n+++ b/d/b.txt\n@@\n-two\n+2\n"
)

// leavesRig matches text that might name a file beyond the rig's own, should the executor be wrong.
var leavesRig = regexp.MustCompile(`\.\.|~|\\|(^|\W|\b[ab]/)/`)

// The client has only the scopes read and write, so no command runs and nothing is dialled. The rig fails
// the test for an `internal` error, a reply over its limit, and a panic.
func FuzzCalls(f *testing.F) {
	f.Add(uint64(1), "a.txt")
	f.Add(uint64(2), "d/é\x00\n")
	f.Add(uint64(3), strings.Repeat("n", 300))
	f.Fuzz(func(t *testing.T, seed uint64, text string) {
		if leavesRig.MatchString(text) {
			return
		}
		r := rig.New(t)
		outside := filepath.Dir(r.Write("../outside/kept.txt", canary))
		for name, content := range map[string]string{"a.txt": "one\r\n", "d/b.txt": "two\n", "d/é.bin": "\xff\x00", ".envrc": "protected"} {
			r.Write(name, content)
		}
		r.Write(".env", canary)
		for name, target := range map[string]string{"out": outside, "d/up": "../../outside/kept.txt", "loop": "loop", "env": ".env", "in": "d"} {
			r.Must(os.Symlink(target, r.Path(name)))
		}
		r.Own(".")
		client := r.Connect("--workspace", r.Workspace, "--scopes", "read,write")
		client.OK(&pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_PACK, Path: "d/b.txt", To: "p.zip"})
		before := aroundWorkspace(r)

		g := generator{rand.New(rand.NewPCG(seed, 0)), strings.ToValidUTF8(text, "?"), map[protoreflect.Name][]string{
			"path": {
				"a.txt", "d", "d/b.txt", "d/é.bin", "new", "new/deep", "p.zip", "q.tgz", "in/b.txt", "in/", ".", "", "a.txt/x", "d/../a.txt", "A.TXT",
				".env", "env", ".envrc", "loop", "out", "out/kept.txt", "out/new", "d/up", "..", "../outside/kept.txt", outside,
			},
			"old": {"one", "two\n", "o"}, "mode": {"755", "000", "a-rx"}, "encoding": {"base64", "latin1", "utf-16"}, "pattern": {"", "t.*", "canary"}, "glob": {"*", "**/*.txt"},
			"patch": {goodPatch, "--- /dev/null\n+++ b/out/new\n@@\n+x\n", "*** Begin Patch\n*** Update File: a.txt\n*** Move to: ../outside/a\n*** End Patch\n", goodPatch + text},
		}}
		g.known["to"] = g.known["path"]
		for round := range rounds {
			for _, each := range tool.All() {
				allowed := each.GetScope() == pb.Scope_SCOPE_READ || each.GetScope() == pb.Scope_SCOPE_WRITE
				if !allowed && round > 0 {
					continue
				}
				request := each.Request.New()
				g.fill(request)
				arguments := tool.JSON(request.Interface())
				t.Logf("%s %.300s", each.GetName(), arguments)
				reply := client.Reply(client.SendJSON(each.GetName(), string(arguments)))
				if t.Failed() || !allowed && !reply.IsError || strings.Contains(reply.Text, canary) && !strings.Contains(text, canary) {
					t.Fatalf("the reply is %s", reply.Text)
				}
				for name, value := range map[protoreflect.Name]string{"cursor": reply.NextCursor, "change_id": reply.ChangeID, "expected_sha256": reply.SHA256} {
					if value != "" {
						g.known[name] = append(g.known[name], value)
					}
				}
			}
		}
		if after := aroundWorkspace(r); !maps.Equal(after, before) {
			t.Errorf("%q became %q", before, after)
		}
	})
}

// aroundWorkspace is all that no call may change: the rest of the home directory, and the guarded files.
func aroundWorkspace(r *rig.Rig) map[string]string {
	found := map[string]string{}
	note := func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if path == r.Workspace {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if content, _ := os.ReadFile(path); err == nil {
			found[path] = info.Mode().String() + " " + string(content)
		}
		return err
	}
	for _, root := range []string{r.Home, r.Path(".env"), r.Path(".envrc")} {
		r.Must(filepath.WalkDir(root, note))
	}
	return found
}

// generator fills requests by their descriptors.
type generator struct {
	*rand.Rand
	// text is the fuzzer's, and known has values that mean something, by a field's name.
	text  string
	known map[protoreflect.Name][]string
}

func (g generator) fill(message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		// With every option set, few calls would get past the first checks.
		chance := 12
		if field := fields.Get(i); tool.Argument(field).GetRequired() || field.Name() == "path" || field.Name() == "to" || field.Name() == "new" {
			chance = 1
		} else if g.known[field.Name()] != nil || field.Kind() != protoreflect.StringKind {
			chance = 3
		}
		switch field := fields.Get(i); {
		case g.IntN(chance) > 0:
		case field.IsMap():
			entries := message.Mutable(field).Map()
			entries.Set(g.value(field.MapKey(), protoreflect.Value{}).MapKey(), g.value(field.MapValue(), entries.NewValue()))
		case field.IsList():
			for list, n := message.Mutable(field).List(), 1+g.IntN(2); list.Len() < n; {
				list.Append(g.value(field, list.NewElement()))
			}
		default:
			message.Set(field, g.value(field, message.NewField(field)))
		}
	}
}

func (g generator) value(field protoreflect.FieldDescriptor, blank protoreflect.Value) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.MessageKind:
		g.fill(blank.Message())
	case protoreflect.EnumKind:
		values := field.Enum().Values()
		return protoreflect.ValueOfEnum(values.Get(1 + g.IntN(values.Len()-1)).Number())
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(true)
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOfUint32([]uint32{0, 1, 2, 700, 1 << 31, 1<<32 - 1}[g.IntN(6)])
	case protoreflect.StringKind:
		if known := g.known[field.Name()]; known != nil && g.IntN(5) > 0 {
			return protoreflect.ValueOfString(known[g.IntN(len(known))])
		}
		return protoreflect.ValueOfString(g.text)
	default:
	}
	return blank
}
