package clients

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"paddock/internal/fault"
)

const (
	// entryName is Paddock's, among a client's servers.
	entryName    = "paddock"
	homeVariable = "PADDOCK_HOME"
)

var errForeign = errors.New("its entry named " + entryName + " is not one that starts a program")

// Server is how a client starts the gateway, as its settings spell it.
type Server struct {
	Type    string   `json:"type,omitempty"`
	Command string   `json:"command"`
	Args    []string `json:"args"`
	Env     *Env     `json:"env,omitempty"`
}

// Env is set for an installation that is not in the usual place.
type Env struct {
	Home string `json:"PADDOCK_HOME"`
}

func (s Server) home() string {
	if s.Env == nil {
		return ""
	}
	return s.Env.Home
}

// entry is what a file has of a Server. Its other keys, such as tools that the user turned off, are never touched.
type entry struct {
	Type, Command, URL string
	Args               []string
	Env                Env
}

// Edit returns a file's text with the server in it. An empty text gives a new file.
func (c Client) Edit(saved []byte, server Server) ([]byte, error) {
	edited, _, err := c.edit(saved, server)
	return edited, err
}

func (c Client) edit(saved []byte, server Server) (edited []byte, oldArgs []string, err error) {
	if c.typed {
		server.Type = "stdio"
	}
	for _, word := range append([]string{server.Command, server.home()}, server.Args...) {
		if !utf8.ValidString(word) || c.expands && strings.Contains(word, "${") {
			return nil, nil, fault.New(fault.InvalidArgument, "%s would read %q as another path", c.Title, word).
				WithHint("use a path that is UTF-8, and has no ${ in it")
		}
	}
	text := bytes.TrimPrefix(saved, []byte("\uFEFF"))
	newline := "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	var old entry
	switch {
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		err = errors.New("it is not in UTF-8")
	case bytes.Contains(text, []byte("\r")) && !bytes.Contains(text, []byte("\n")):
		err = errors.New("its lines end in CR alone")
	case filepath.Ext(c.File) == ".toml":
		edited, old, err = editTOML(text, c.section, server, newline)
	default:
		edited, old, err = editJSON(text, c.section, server, newline)
	}
	if err == nil && old.URL != "" {
		err = errForeign
	}
	if err != nil {
		return nil, nil, fault.New(fault.Conflict, "%s was left as it is: %v", c.File, err).WithHint("correct it, or add what --print shows by hand")
	}
	return slices.Concat(saved[:len(saved)-len(text)], edited), old.Args, nil
}

// quote makes a string of both JSON and TOML, which does not take DEL as it is.
func quote(text string) string {
	return strings.ReplaceAll(string(hujson.String(text)), "\x7f", `\u007f`)
}

func list(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func endLine(text []byte, newline string) []byte {
	if len(text) == 0 || bytes.HasSuffix(text, []byte("\n")) {
		return text
	}
	return slices.Concat(text, []byte(newline))
}
