package gateway

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseStdio(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	t.Chdir("/")
	for _, test := range []struct{ args, pathList, want string }{
		{"--workspace /a", "/b", "[/a] [SCOPE_READ SCOPE_WRITE SCOPE_EXEC SCOPE_GIT SCOPE_BROWSER]"},
		{"--workspace /a /b --scopes read --workspace=/c d /a/", "", "[/a /b /c /d] [SCOPE_READ]"},
		{"--scopes=exec,read --workspace ~/a", "", "[/home/ada/a] [SCOPE_READ SCOPE_EXEC]"},
		{"", "/a::~/b c:", "[/a /home/ada/b c]"},
		{"", "", "no workspace is named"},
		{"/a", "", `unexpected argument "/a"`},
		{"--workspace /a --scopes read write", "", `unexpected argument "write"`},
		{"--workspace", "", "needs an argument"},
		{"--workspace=", "/a", "needs a directory"},
		{"--workspace --scopes read", "", "needs a directory"},
		{"--workspace /a --scopes root", "", `no scope "root"`},
		{"--workspace /a --scopes=", "", "scopes is empty"},
		{"--workspace /a --network", "", "not defined"},
	} {
		options, err := parseStdio(strings.Fields(test.args), test.pathList)
		got := fmt.Sprint(options.directories, options.scopes)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%q with %q: got %s, want %s", test.args, test.pathList, got, test.want)
		}
	}
}
