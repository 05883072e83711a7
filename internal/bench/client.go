package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

const protocol = "2025-11-25"

// client is the least that speaks MCP over stdio, so that what it times is the server.
type client struct {
	// cmd is nil where in and out lead to a gateway.
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
	// stderr may be read once the server is closed.
	stderr strings.Builder
	// pid is the server's own process, and started is when that was let go.
	pid     int
	started time.Time
	lastID  int
}

type message[P any] struct {
	JSONRPC string `json:"jsonrpc"`
	ID      int    `json:"id,omitempty"`
	Method  string `json:"method"`
	Params  P      `json:"params"`
}

func startClient(cmd *exec.Cmd) (*client, error) {
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	c := &client{cmd: cmd, in: in, out: bufio.NewReaderSize(out, 1<<20), started: time.Now()}
	cmd.Stderr, cmd.WaitDelay = &c.stderr, time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c.pid = cmd.Process.Pid
	return c, nil
}

// request times from the first byte sent to the last received, and decodes afterwards.
func request[R, P any](c *client, method string, params P) (result R, took float64, err error) {
	c.lastID++
	line, err := json.Marshal(message[P]{"2.0", c.lastID, method, params})
	if err != nil {
		return result, 0, err
	}
	line = append(line, '\n')
	start := time.Now()
	if _, err := c.in.Write(line); err != nil {
		return result, 0, c.lost(err)
	}
	for {
		line, err := c.out.ReadBytes('\n')
		took = since(start)
		var response struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
		}
		if err == nil {
			err = json.Unmarshal(line, &response)
		}
		switch {
		case err != nil:
			return result, 0, c.lost(err)
		case response.Method != "" || response.ID != c.lastID:
		case response.Error != nil:
			return result, 0, fmt.Errorf("%s: %s", method, response.Error)
		default:
			err := json.Unmarshal(response.Result, &result)
			return result, took, err
		}
	}
}

// handshake initializes the session and lists the tools.
func (c *client) handshake() error {
	hello := json.RawMessage(`{"protocolVersion":"` + protocol + `","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`)
	if _, _, err := request[struct{}](c, "initialize", hello); err != nil {
		return err
	}
	if err := json.NewEncoder(c.in).Encode(message[struct{}]{JSONRPC: "2.0", Method: "notifications/initialized"}); err != nil {
		return err
	}
	list, _, err := request[struct{ Tools []struct{ Name string } }](c, "tools/list", struct{}{})
	if err == nil && len(list.Tools) == 0 {
		err = errors.New("the server lists no tools")
	}
	return err
}

// args are a tool's arguments. They stay untyped because most of the tools are other people's.
type args map[string]any

// call returns a tool's text. A tool's error is an error.
func (c *client) call(name string, arguments args) (text string, took float64, err error) {
	result, took, err := request[struct {
		Content []struct{ Text string }
		IsError bool
	}](c, "tools/call", args{"name": name, "arguments": arguments})
	if err == nil && (result.IsError || len(result.Content) == 0) {
		err = fmt.Errorf("%s failed: %v", name, result.Content)
	}
	if err != nil {
		return "", 0, err
	}
	return result.Content[0].Text, took, nil
}

// reply is the text of one of Paddock's tools, taken apart.
type reply struct {
	JobID       string `json:"job_id"`
	ChangeID    string `json:"change_id"`
	NextCursor  string `json:"next_cursor"`
	State       string `json:"state"`
	ExitCode    *int   `json:"exit_code"`
	OutputBytes int64  `json:"output_bytes"`
	body        string
}

func (c *client) callPaddock(name string, arguments args) (r reply, took float64, err error) {
	text, took, err := c.call(name, arguments)
	if err != nil {
		return r, 0, err
	}
	first, body, _ := strings.Cut(text, "\n")
	r.body = body
	err = json.Unmarshal([]byte(first), &r)
	return r, took, err
}

// pages follows one of Paddock's tools to its last page, and sums the times.
func (c *client) pages(name string, arguments args) (body string, took float64, err error) {
	for {
		page, pageTook, err := c.callPaddock(name, arguments)
		body, took = body+page.body, took+pageTook
		if err != nil || page.NextCursor == "" {
			return body, took, err
		}
		arguments["cursor"] = page.NextCursor
	}
}

// lost ends a server that stopped answering, and says what it left behind.
func (c *client) lost(err error) error {
	if c.cmd == nil {
		return err
	}
	c.close()
	return fmt.Errorf("no answer to request %d: %w (%v)\n%s", c.lastID, err, c.cmd.ProcessState, c.stderr.String())
}

// close ends the server. A second call does nothing.
func (c *client) close() {
	c.in.Close()
	// Some servers outlive their input. How one exits is not measured.
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}
