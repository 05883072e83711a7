package seatbelt

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"paddock/internal/sandbox/sandboxtest"
)

func TestOpeningsReachOnlyLaterCommands(t *testing.T) {
	mac := newFakeMac(t)
	mac.Open()
	mayReach := func(address string) bool {
		job := mac.Start(mac.Shell(`echo $$ > pid; echo ready; cat`)).Await("ready")
		defer job.Finish()
		text, err := os.ReadFile(mac.Path("pid"))
		mac.Must(err)
		var pid int
		_, err = fmt.Sscan(string(text), &pid)
		mac.Must(err)
		return modelFor(os.Getpid(), pid).allows(request{op: "network-outbound", subject: address})
	}
	proxy := mac.Box.(*box).block.claim.Addr().String()
	if mayReach(proxy) || mayReach(loopback(5432)) {
		t.Error("a port is open from the start")
	}
	listener, err := mac.Box.Proxy(t.Context())
	mac.Must(err)
	none, err := mac.Box.Listen(t.Context(), 5432)
	mac.Must(err)
	if none != nil || listener.Addr().String() != proxy || !mayReach(proxy) || !mayReach(loopback(5432)) || mayReach(loopback(5433)) {
		t.Error("the openings are not those that were asked for")
	}
}

func TestALoggedRefusalMarksItsCommand(t *testing.T) {
	mac := newFakeMac(t)
	mac.Open()
	// The stand-in for the system's log repeats what is written to a pipe.
	feed := mac.Path("../feed")
	mac.Must(syscall.Mkfifo(feed, 0o600))
	syscall.ForkLock.RLock()
	err := os.WriteFile(mac.m.logProgram, []byte("#!/bin/sh\nexec cat <> "+feed+"\n"), 0o700)
	syscall.ForkLock.RUnlock()
	mac.Must(err)
	_, err = mac.Box.Proxy(t.Context())
	mac.Must(err)
	log, err := os.OpenFile(feed, os.O_WRONLY, 0)
	mac.Must(err)
	defer log.Close()

	refused, bystander := mac.Start(mac.Shell(`cat; exit 1`)), mac.Start(mac.Shell(`cat; exit 1`))
	r, tag := mac.Box.(*box).refusals, refused.Process.(*process).policy.tag
	r.mu.Lock()
	heard := r.awaited[tag]
	r.mu.Unlock()
	fmt.Fprintf(log, "Sandbox: node(1) deny(1) network-bind local:*:3000\n%s\n", tag)
	await := func(event <-chan struct{}, what string) {
		select {
		case <-event:
		case <-time.After(sandboxtest.Patience):
			t.Fatal(what)
		}
	}
	await(heard, "the refusal was not heard")
	if _, exit := refused.Finish(); !exit.LoopbackDenied {
		t.Errorf("the refused command ended with %+v", exit)
	}
	if _, exit := bystander.Finish(); exit.LoopbackDenied {
		t.Errorf("another command ended with %+v", exit)
	}
	mac.Must(mac.Box.Close())
	await(r.ended, "the log's reader outlived its sandbox")
}
