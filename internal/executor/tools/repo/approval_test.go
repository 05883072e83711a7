package repo

import "testing"

func TestAnApprovalBindsContentsUnderADecomposedName(t *testing.T) {
	w := &writer{session: &session{prefix: "part/"}}
	digest := func(object string) string {
		arrival := change{path: "part/cafe\u0301/.envrc", mode: modeFile, object: object}
		rel, _ := w.relOf(arrival)
		return w.digest(&plan{changes: []change{arrival}}, map[string]string{rel: "a shell runs it"})
	}
	if digest("approved") == digest("swapped") {
		t.Error("the digest does not depend on the contents")
	}
}
