package adminctl

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"paddock/internal/adminctl/display"
	"paddock/internal/adminctl/report"
	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/proof"
	"paddock/internal/tool"
)

func (c *cli) proofCommand() *cobra.Command {
	return group("proof", "Make and check signed accounts of what clients did", c.createProofCommand(), c.verifyProofCommand(),
		command("key", "Print the public key that this installation's proofs are checked against", "adminctl proof key > paddock.pub",
			func(ctx context.Context, _ []string) error {
				reply, err := c.admin.GetProofKey(ctx, &pb.GetProofKeyRequest{})
				if err == nil && c.json {
					c.out.json(tool.JSON(reply))
				} else if err == nil {
					c.out.block(reply.GetPem())
				}
				return err
			}))
}

func (c *cli) createProofCommand() *cobra.Command {
	var out, html string
	request := &pb.CreateProofRequest{}
	cmd := command("create", "Write one for a workspace, a connection or a span of time",
		"adminctl proof create --workspace shop --out proof.json\nadminctl proof create --caller c_4k7qzm2x --since 2h --out proof.json --html report.html",
		func(ctx context.Context, _ []string) error {
			switch {
			case out == "":
				return fault.New(fault.InvalidArgument, "no file is named").WithHint("add --out FILE")
			case proto.Size(request.GetFilter()) == 0:
				return fault.New(fault.InvalidArgument, "nothing says what the proof is about").WithHint("add --workspace DIR, --caller ID or --since TIME")
			}
			if err := cmp.Or(c.resolveFlag(ctx, &request.Filter.Workspace), vacant(out), vacant(html)); err != nil {
				return err
			}
			stop := c.progress.Start("Making the proof")
			reply, err := c.admin.CreateProof(ctx, request)
			stop()
			if err == nil {
				err = create(out, append(reply.GetEnvelope(), '\n'))
			}
			if err != nil {
				return err
			}
			return c.verifyProof(ctx, out, "", html)
		})
	request.Filter = spanFlags(cmd.Flags())
	cmd.Flags().Func("out", "write it to the new `FILE` (required)", setText(&out))
	cmd.Flags().Func("html", "also write a report to the new `FILE`", setText(&html))
	cmd.Flags().BoolVar(&request.NoDiffs, "no-diffs", false, "give only the names and hashes of changed files")
	return cmd
}

func (c *cli) verifyProofCommand() *cobra.Command {
	var key, html string
	cmd := command("verify FILE", "Check one, with no daemon", "adminctl proof verify proof.json --key paddock.pub --html report.html",
		func(ctx context.Context, args []string) error { return c.verifyProof(ctx, args[0], key, html) })
	cmd.Flags().Func("key", "it must be signed by the public key in `FILE` (default: this installation's)", setText(&key))
	cmd.Flags().Func("html", "if it verifies, write a report to the new `FILE`", setText(&html))
	return cmd
}

func (c *cli) verifyProof(ctx context.Context, name, keyFile, html string) error {
	pem, err := local.ReadFile("key", cmp.Or(keyFile, c.executor.State.ProofKey()), 64<<10)
	if err != nil && keyFile == "" {
		return fault.New(fault.InvalidArgument, "no key is pinned, and this installation has made no proof").
			WithHint("add --key FILE, with what `adminctl proof key` prints on the machine that made it")
	} else if err != nil {
		return err
	}
	key, err := proof.ParseKey(pem)
	if err != nil {
		return err
	}
	// Base64 adds a third, and UTF-16 would double that.
	file, err := local.ReadFile("proof", name, 3*proof.MaxBytes)
	if err != nil {
		return err
	}
	defer c.progress.Start("Verifying the proof")()
	verified, err := proof.Verify(ctx, file, key)
	if err != nil {
		return err
	}
	if html != "" {
		var page bytes.Buffer
		if err := report.Write(&page, verified); err != nil {
			return err
		}
		if err := create(html, page.Bytes()); err != nil {
			return err
		}
	}
	c.showProof(name, verified)
	return nil
}

func (c *cli) showProof(name string, v *proof.Verified) {
	if c.json {
		account := v.Account
		account.Chain.Links = nil
		c.out.json(withMember(withMember(marshal(account), "key_id", marshal(v.KeyID)), "verified", []byte("true")))
		return
	}
	c.out.line("%s is intact, and signed by %s.", name, v.KeyID)
	rows := [][]string{
		{"calls", fmt.Sprintf("%d allowed, %d asked, %d denied", v.Calls.Allowed, v.Calls.Asked, v.Calls.Denied)},
		{"commands", strconv.Itoa(len(v.Commands))},
	}
	for _, contract := range v.Contracts {
		rows = append(rows, []string{"contract", contract.SHA256})
	}
	for _, ws := range v.Workspaces {
		about := ws.Name + ": " + display.Count(len(ws.Changes), "change")
		if ws.EndCommit != "" {
			about += fmt.Sprintf(", from commit %.12s to %.12s", cmp.Or(ws.StartCommit, "none"), ws.EndCommit)
		}
		rows = append(rows, []string{"workspace", about})
	}
	c.out.table(append(rows, []string{"chain", fmt.Sprintf("records %d to %d, ending at %s", v.Chain.FirstSeq, v.Chain.FirstSeq+uint64(len(v.Chain.Links))-1, v.Chain.Head)}))
}

func errExists(path string) error {
	return fault.New(fault.Conflict, "%s already exists", path).WithHint("name a new file; nothing is overwritten")
}

func vacant(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return errExists(path)
	}
	return nil
}

// create makes a new file that only the operator can read, or leaves none.
func create(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return errExists(path)
	} else if err == nil {
		if _, err = file.Write(content); cmp.Or(err, file.Close()) != nil {
			err = errors.Join(cmp.Or(err, io.ErrShortWrite), os.Remove(path))
		}
	}
	if err != nil {
		return fault.New(fault.Unavailable, "%v", err).WithHint("check the directory and its disk")
	}
	return nil
}
