package bridge

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
)

// A session of the older protocol holds nothing and gives nothing: it only keeps apart the
// request ids of one caller's processes. So its id is not stored, but names its caller by a
// hash, and outlasts the gateway.

func newSession(caller string) string { return sessionID(caller, rand.Text()) }

func sessionID(caller, random string) string {
	sum := sha256.Sum256([]byte(caller + " " + random))
	return random + "-" + hex.EncodeToString(sum[:8])
}

// endedSessions remembers at least the last maxEnded. Forgetting one costs only its 404.
type endedSessions struct{ newer, older map[string]bool }

const maxEnded = 4096

func (h *HTTP) isOpen(caller, session string) bool {
	random, _, _ := strings.Cut(session, "-")
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(random) <= 64 && session == sessionID(caller, random) && !h.ended.newer[session] && !h.ended.older[session]
}

func (h *HTTP) endSession(x *exchange) {
	h.mu.Lock()
	if h.ended.newer == nil || len(h.ended.newer) == maxEnded {
		h.ended = endedSessions{newer: map[string]bool{}, older: h.ended.newer}
	}
	h.ended.newer[x.session] = true
	h.mu.Unlock()
	h.cancel(x, func(*exchange) bool { return true })
	x.WriteHeader(http.StatusNoContent)
}
