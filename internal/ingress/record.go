package ingress

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/paths"
)

const recordName = "record"

// A record's first byte, which can change with the disk full.
const (
	listening = 'L'
	closed    = 'C'
)

// Gateway is a running `paddock-gateway serve`.
type Gateway struct {
	Options
	PID      int    `json:"pid"`
	Instance string `json:"instance"`
	// Listening is false while it starts, and while the kill switch is thrown.
	Listening bool `json:"-"`
}

// URL is what a person adds to a client.
func (g Gateway) URL() string { return g.Issuer() + MCPPath }

// Record is a gateway's own hold on its record, which counts for as long as it is locked.
type Record struct {
	Gateway
	// Dir is this gateway's alone.
	Dir  string
	file *os.File
}

// Claim records this process as the gateway on an address.
func Claim(state paths.State, options Options) (*Record, error) {
	r := &Record{
		Gateway: Gateway{Options: options, PID: os.Getpid(), Instance: rand.Text()},
		Dir:     filepath.Join(state.Gateways(), strings.NewReplacer(":", "_", "[", "", "]", "").Replace(options.Listen.String())),
	}
	encoded, err := json.Marshal(r.Gateway)
	if err = errors.Join(err, os.MkdirAll(r.Dir, 0o700)); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(Running(state), func(g Gateway) bool { return g.Listen == options.Listen }) {
		return nil, syscall.EADDRINUSE
	}
	// It gets its name when it is whole and locked, so that no reader finds a dead gateway's process id under a live lock.
	if r.file, err = os.CreateTemp(r.Dir, recordName); err != nil {
		return nil, err
	}
	_, err = r.file.Write(append([]byte{closed}, encoded...))
	if err = errors.Join(err, syscall.Flock(int(r.file.Fd()), syscall.LOCK_EX)); err == nil {
		err = os.Rename(r.file.Name(), filepath.Join(r.Dir, recordName))
	}
	if err != nil {
		return nil, errors.Join(err, r.file.Close(), os.Remove(r.file.Name()))
	}
	return r, nil
}

// SetListening says whether the listener is open.
func (r *Record) SetListening(open bool) error {
	state := []byte{closed}
	if open {
		state[0] = listening
	}
	_, err := r.file.WriteAt(state, 0)
	return err
}

// Release removes the record and its directory.
func (r *Record) Release() error { return errors.Join(os.RemoveAll(r.Dir), r.file.Close()) }

// Running lists the gateways of an installation. It needs no executor.
func Running(state paths.State) (gateways []Gateway) {
	entries, _ := os.ReadDir(state.Gateways()) // There is none before the first gateway.
	for _, entry := range entries {
		if g, ok := read(filepath.Join(state.Gateways(), entry.Name(), recordName)); ok {
			gateways = append(gateways, g)
		}
	}
	return gateways
}

func read(path string) (g Gateway, live bool) {
	file, err := os.Open(path)
	if err != nil {
		return g, false
	}
	defer file.Close()
	var state [1]byte
	if _, err := file.Read(state[:]); err != nil || syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		return g, false
	}
	g.Listening = state[0] == listening
	return g, json.NewDecoder(file).Decode(&g) == nil && g.PID > 1
}
