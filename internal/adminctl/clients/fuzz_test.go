package clients_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"paddock/internal/adminctl/clients"
)

// settings is a client's file, which may have any shape.
type settings = map[string]any

// othersOf is what a file says, less the keys that Paddock sets and the tables that hold nothing else.
func othersOf(file settings, section string) settings {
	var drop func(table settings, path ...string)
	drop = func(table settings, path ...string) {
		inner, _ := table[path[0]].(settings)
		if len(path) > 1 && inner != nil {
			drop(inner, path[1:]...)
		}
		if len(path) == 1 || inner != nil && len(inner) == 0 {
			delete(table, path[0])
		}
	}
	drop(file, section, "paddock", "command")
	drop(file, section, "paddock", "args")
	drop(file, section, "paddock", "env", "PADDOCK_HOME")
	return file
}

func checkEdit(t *testing.T, name, section string, text []byte, home string, decode func([]byte) (settings, error)) (edited []byte) {
	t.Helper()
	c, wanted := client(t, name), server
	if home != "" {
		wanted.Env = &clients.Env{Home: home}
	}
	edited, err := c.Edit(bytes.Clone(text), wanted)
	if err != nil {
		return nil
	}
	bom := []byte("\uFEFF")
	after, err := decode(bytes.TrimPrefix(edited, bom))
	if err != nil {
		t.Fatalf("%q became %q: %v", text, edited, err)
	}
	servers, _ := after[section].(settings)
	own, _ := servers["paddock"].(settings)
	env, _ := own["env"].(settings)
	if gotHome, _ := env["PADDOCK_HOME"].(string); own["command"] != wanted.Command || gotHome != home {
		t.Errorf("%q became %q, which lacks the entry", text, edited)
	}
	// A file with no value yet has nothing to keep.
	if before, err := decode(bytes.TrimPrefix(text, bom)); err == nil && !reflect.DeepEqual(othersOf(before, section), othersOf(after, section)) {
		t.Errorf("%q became %q, which says something else", text, edited)
	}
	if again, err := c.Edit(bytes.Clone(edited), wanted); err != nil || !bytes.Equal(again, edited) {
		t.Errorf("%q became %q the second time: %v", edited, again, err)
	}
	return edited
}

func FuzzEditJSON(f *testing.F) {
	f.Add([]byte("// mine\r\n{\"a\": [1,], /* b */}"), "/state")
	f.Add([]byte(`{"mcpServers": {"z": {}, "paddock": {"command": "old", "args": [], "env": {"A": "1" , "PADDOCK_HOME": "/old"}}}}`), "")
	f.Fuzz(func(t *testing.T, text []byte, home string) {
		edited := checkEdit(t, "claude-desktop", "mcpServers", text, home, func(text []byte) (file settings, err error) {
			if text, err = hujson.Standardize(append(bytes.Clone(text), '\n')); err != nil {
				return nil, err
			}
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			err = decoder.Decode(&file)
			return file, err
		})
		if edited != nil && json.Valid(text) && !json.Valid(edited) {
			t.Errorf("%q became %q, which is not plain JSON", text, edited)
		}
	})
}

func FuzzEditTOML(f *testing.F) {
	f.Add([]byte("model = 'x' # mine\r\n[mcp_servers.other]\r\nargs = [\r\n  'a', # b\r\n]"), "/state")
	f.Add([]byte("[mcp_servers.paddock]\ncommand = 'old' # c\nenv.A = '1'\nenv.PADDOCK_HOME = '/old'\n\n[[z]]\ny = '''\n#'''\n"), "")
	f.Add([]byte("[mcp_servers.paddock.env]\nPADDOCK_HOME = '/old'\n"), "/new")
	f.Fuzz(func(t *testing.T, text []byte, home string) {
		// That value is not equal to itself.
		if !bytes.Contains(text, []byte("nan")) {
			checkEdit(t, "codex", "mcp_servers", text, home, func(text []byte) (settings, error) {
				file := settings{}
				return file, toml.Unmarshal(text, &file)
			})
		}
	})
}
