package sandboxtest

import (
	"testing"
)

// Run runs the suite. The caller's TestMain must call its back end's RunHelper, and RunActor.
func Run(t *testing.T, backend Backend) {
	t.Helper()
	for name, test := range map[string]func(*Fixture){
		"exit status and streams":       exitAndStreams,
		"programs that cannot run":      cannotRun,
		"environment":                   environment,
		"large arguments":               largeArguments,
		"bad directory":                 badDirectory,
		"parallel commands":             parallel,
		"strays end with the command":   strays,
		"stop":                          stop,
		"stop waits for every process":  stopWaitsForAll,
		"close":                         closeEndsAll,
		"memory limit":                  memoryLimit,
		"process limit":                 processLimit,
		"outside files":                 outsideFiles,
		"read-only workspace":           readOnlyWorkspace,
		"toolchains and caches":         toolchainsAndCaches,
		"denied paths":                  denied,
		"workspace under a denied path": workspaceUnderDeny,
		"private home":                  privateHome,
		"outside listeners":             outsideListeners,
		"outside processes":             outsideProcesses,
		"hidden":                        hidden,
		"read-only":                     readOnly,
		"scrubbed":                      scrubbed,
		"ancestors":                     ancestors,
		"odd names":                     oddNames,
		"host replaces masked paths":    lapses,
		"masks under a running command": masksWhileRunning,
		"also writable":                 alsoWritable,
		"denied programs":               deniedPrograms,
		"proxy":                         proxy,
		"listen":                        listen,
		"dial":                          dialIn,
		"open loopback":                 openLoopback,
		"missing masks":                 missingMasks,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(New(t, backend))
		})
	}
}
