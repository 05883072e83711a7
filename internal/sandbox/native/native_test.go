package native_test

import (
	"os"
	"path/filepath"
	"testing"

	"paddock/internal/pb"
	"paddock/internal/sandbox/native"
	"paddock/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	native.RunHelper()
	sandboxtest.RunActor()
	os.Exit(m.Run())
}

func TestBehaviour(t *testing.T) { sandboxtest.Run(t, native.Start) }

func TestProbePasses(t *testing.T) {
	checks := native.Probe(t.Context(), sandboxtest.New(t, native.Start).Spec.Dir)
	if len(checks) == 0 {
		t.Error("nothing was checked")
	}
	for _, check := range checks {
		warned := check.GetHealth() == pb.Health_HEALTH_WARNING && check.GetRemedy() != ""
		if check.GetHealth() != pb.Health_HEALTH_OK && !warned {
			t.Error(check)
		}
	}
}

func TestEndRecorded(t *testing.T) {
	f, other := sandboxtest.New(t, native.Start), sandboxtest.New(t, native.Start).Open()
	root := filepath.Dir(f.Spec.Dir)
	if count, err := native.EndRecorded(root); count != 0 || err != nil {
		t.Errorf("before any sandbox: %d, %v", count, err)
	}
	job := f.Open().Start(f.Shell(`trap '' TERM; "$ACTOR" act detach; echo ready; read line`)).Await("ready")
	bystander := other.Start(other.Shell(`echo ready; cat`)).Await("ready")
	if count, err := native.EndRecorded(root); count == 0 || err != nil {
		t.Errorf("with a job running: %d, %v", count, err)
	}
	if _, exit := job.Outcome(); exit.Code != 137 {
		t.Errorf("the job ended with %+v", exit)
	}
	if _, exit := bystander.Finish(); exit.Code != 0 {
		t.Errorf("a job under another root ended with %+v", exit)
	}
}
