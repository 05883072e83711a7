package rig

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// Client speaks JSON-RPC to a real shim or gateway. It is safe for concurrent use.
type Client struct {
	t    *testing.T
	send func(line string)
	// Unclaimed gets each message that answers no request of this client.
	Unclaimed chan Message
	// Close kills the client's shim, if it has one, and waits for that.
	Close func()

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan Message
}

// Message is a JSON-RPC message from the shim.
type Message struct {
	ID     int             `json:"id"`
	Method string          `json:"method"`
	Result json.RawMessage `json:"result"`
	Error  *struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

func newClient(t *testing.T) *Client {
	t.Helper()
	return &Client{t: t, Unclaimed: make(chan Message, 1000), Close: func() {}, waiting: map[int]chan Message{}}
}

// Connect starts a shim, for the rig's workspace unless args say otherwise.
func (r *Rig) Connect(args ...string) *Client {
	r.T.Helper()
	if len(args) == 0 {
		args = []string{"--workspace", r.Workspace}
	}
	cmd := r.Command(paths.Gateway, append([]string{"stdio"}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	input, err := cmd.StdinPipe()
	r.Must(err)
	output, err := cmd.StdoutPipe()
	r.Must(err)
	r.Must(cmd.Start())

	c := newClient(r.T)
	var writing sync.Mutex
	c.send = func(line string) {
		writing.Lock()
		defer writing.Unlock()
		if _, err := io.WriteString(input, line+"\n"); err != nil {
			r.T.Errorf("writing to the shim: %v", err)
		}
	}
	read := make(chan struct{})
	go func() {
		defer close(read)
		c.read(output)
	}()
	c.Close = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		<-read
		_ = cmd.Wait()
		if r.T.Failed() && stderr.Len() > 0 {
			r.T.Logf("the shim said:\n%s", &stderr)
		}
	})
	r.T.Cleanup(c.Close)
	c.Await(c.Request("initialize", `{"protocolVersion":"2025-11-25","capabilities":{"roots":{}},"clientInfo":{"name":"rig","version":"1"}}`))
	c.SendLine(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return c
}

func (c *Client) read(output io.Reader) {
	for decoder := json.NewDecoder(bufio.NewReader(output)); ; {
		var message Message
		if decoder.Decode(&message) != nil {
			return
		}
		c.mu.Lock()
		to := c.waiting[message.ID]
		c.mu.Unlock()
		if to == nil || message.Method != "" {
			to = c.Unclaimed
		}
		select {
		case to <- message:
		default:
		}
	}
}

// SendLine sends anything as one line.
func (c *Client) SendLine(line string) { c.send(line) }

// Request sends a request and returns its id.
func (c *Client) Request(method, params string) int {
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.waiting[id] = make(chan Message, 1)
	c.mu.Unlock()
	c.SendLine(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params))
	return id
}

// Await returns a request's response.
func (c *Client) Await(id int) Message {
	c.mu.Lock()
	from := c.waiting[id]
	c.mu.Unlock()
	select {
	case message := <-from:
		return message
	case <-time.After(tool.MaxWait + patience):
		c.t.Errorf("no response to request %d", id)
		return Message{}
	}
}

// SendJSON sends a tool call and returns its id.
func (c *Client) SendJSON(name, arguments string) int {
	return c.Request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, arguments))
}

// Send sends a call of the tool that takes this kind of request.
func (c *Client) Send(request proto.Message) int {
	for _, t := range tool.All() {
		if t.Request.Descriptor() == request.ProtoReflect().Descriptor() {
			return c.SendJSON(t.GetName(), string(tool.JSON(request)))
		}
	}
	panic(fmt.Sprintf("no tool takes %T", request))
}

// Call makes a call and returns its reply, failed or not.
func (c *Client) Call(request proto.Message) Reply {
	c.t.Helper()
	return c.Reply(c.Send(request))
}

// OK makes a call that must succeed.
func (c *Client) OK(request proto.Message) Reply {
	c.t.Helper()
	reply := c.Call(request)
	if reply.IsError {
		c.t.Fatalf("%T %v failed: %s", request, request, reply.Text)
	}
	return reply
}

// Fails makes a call that must fail with the code.
func (c *Client) Fails(code string, request proto.Message) Reply {
	c.t.Helper()
	reply := c.Call(request)
	if !reply.IsError || reply.Error != code {
		c.t.Fatalf("%T %v: want %s, got %s", request, request, code, reply.Text)
	}
	return reply
}

// Shell runs a command to its end, with any exit code.
func (c *Client) Shell(command string) Reply {
	c.t.Helper()
	reply := c.OK(&pb.RunJobRequest{Command: command})
	for output := ""; reply.State == "running"; reply.Body = output + reply.Body {
		output = reply.Body
		reply = c.OK(&pb.ReadJobRequest{JobId: reply.JobID, Cursor: reply.NextCursor})
	}
	return reply
}

// ShellOK runs a command that must exit with 0, and returns its output.
func (c *Client) ShellOK(command string) string {
	c.t.Helper()
	reply := c.Shell(command)
	if !reply.Succeeded() {
		c.t.Fatalf("%s failed: %s", command, reply.Text)
	}
	return reply.Body
}

// Background starts a command that prints "up" and goes on, and returns the job's id.
func (c *Client) Background(command string) string {
	c.t.Helper()
	reply := c.OK(&pb.RunJobRequest{Command: command, Until: "up"})
	if reply.State != "running" || !strings.Contains(reply.Body, "up") {
		c.t.Fatalf("%s did not come up: %s", command, reply.Text)
	}
	return reply.JobID
}

// Reply is a tool's result, with the fields of its first line that tests look at.
type Reply struct {
	RequestID    string   `json:"request_id"`
	Replayed     bool     `json:"replayed"`
	Error        string   `json:"error"`
	Message      string   `json:"message"`
	Hint         string   `json:"hint"`
	ApprovalID   string   `json:"approval_id"`
	SHA256       string   `json:"sha256"`
	JobID        string   `json:"job_id"`
	State        string   `json:"state"`
	ExitCode     *int     `json:"exit_code"`
	NextCursor   string   `json:"next_cursor"`
	Matched      bool     `json:"matched"`
	Cwd          string   `json:"cwd"`
	Note         string   `json:"note"`
	Restarted    bool     `json:"restarted"`
	Revision     uint32   `json:"revision"`
	ScheduleID   string   `json:"schedule_id"`
	ChangeID     string   `json:"change_id"`
	Changed      []string `json:"changed"`
	NotCovered   []string `json:"not_covered"`
	Left         []string `json:"left"`
	Status       int      `json:"status"`
	Total        int      `json:"total"`
	NextPage     string   `json:"next_page"`
	Location     string   `json:"location"`
	Unattributed bool     `json:"unattributed"`

	IsError bool    `json:"-"`
	Text    string  `json:"-"`
	Body    string  `json:"-"`
	Image   []byte  `json:"-"`
	Receipt Receipt `json:"-"`
}

// Receipt is a reply's provenance.
type Receipt struct {
	Host      string    `json:"host"`
	Workspace string    `json:"workspace"`
	Time      time.Time `json:"time"`
	AuditSeq  uint64    `json:"audit_seq"`
	AuditHash string    `json:"audit_hash"`
}

// Succeeded reports whether the reply is of a job that exited with 0.
func (r Reply) Succeeded() bool { return r.State == "exited" && r.Code() == 0 }

// Code is the exit code, or -1 if the reply has none.
func (r Reply) Code() int {
	if r.ExitCode == nil {
		return -1
	}
	return *r.ExitCode
}

// Reply waits for a tool call's reply, and checks what every reply must be like.
func (c *Client) Reply(id int) Reply {
	c.t.Helper()
	message := c.Await(id)
	var result struct {
		IsError bool `json:"isError"`
		Content []struct {
			Text string `json:"text"`
			Data []byte `json:"data"`
		} `json:"content"`
		Meta struct {
			Receipt Receipt `json:"paddock/receipt"`
		} `json:"_meta"`
	}
	if err := json.Unmarshal(message.Result, &result); err != nil || len(result.Content) == 0 {
		c.t.Errorf("not a tool result: %s %+v", message.Result, message.Error)
		return Reply{IsError: true}
	}
	reply := Reply{IsError: result.IsError, Text: result.Content[0].Text, Receipt: result.Meta.Receipt}
	head, body, _ := strings.Cut(reply.Text, "\n")
	reply.Body, reply.Image = body, result.Content[len(result.Content)-1].Data
	if err := json.Unmarshal([]byte(head), &reply); err != nil {
		c.t.Errorf("the first line is not JSON: %v\n%s", err, head)
	}
	if reply.IsError != (reply.Error != "") || reply.Error == "internal" || len(reply.Text) > tool.MaxReplyBytes {
		c.t.Errorf("a reply of %d bytes breaks the rules for replies: %s", len(reply.Text), head)
	}
	return reply
}
