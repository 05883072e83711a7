package e2e

import (
	"fmt"
	"testing"

	"paddock/internal/e2e/rig"
)

func TestAnIdleExecutorStaysUntilANarrowingIsStored(t *testing.T) {
	t.Parallel()
	r, later := rig.New(t), rig.New(t)
	r.Env, later.Env = append(r.Env, "PADDOCK_IDLE_EXIT=300ms"), append(later.Env, "PADDOCK_IDLE_EXIT=2s")
	r.Admin("workspace", "add", r.Workspace, "--trusted-host", r.SetPassphrase())
	name := marker()
	r.Connect().Background("echo up; until [ -e done ]; do sleep 0.1; done; : " + name)
	pid := r.ExecutorPID()
	r.Run("prlimit", "--pid", fmt.Sprint(pid), "--fsize=0:")
	r.AdminFails("audit log cannot be written", "workspace", "set", r.Workspace, "--trusted-host=false")
	r.Write("done", "")
	r.WaitFor("the job to end", func() bool { return r.Processes(name) == 0 })

	later.Admin("status")
	later.WaitFor("an executor that waits longer to exit", func() bool { return later.ExecutorPID() == 0 })
	wantEqual(t, r.ExecutorPID(), pid)
	r.AdminFails("is busy", "up", "--no-gateway")

	r.Run("prlimit", "--pid", fmt.Sprint(pid), "--fsize=unlimited:")
	r.WaitFor("the executor to exit", func() bool { return r.ExecutorPID() == 0 })
	wantNotIn(t, allowed(r), "trusted_host")
}
