package oauth

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"paddock/internal/fault"
)

// Failure is an error as OAuth sends it.
type Failure struct {
	Error       string `json:"error,omitempty"`
	Description string `json:"error_description"`
}

// classify never lets trouble on this side pass for a bad grant, on which a client would throw its tokens away.
func classify(err error) (status int, shown *fault.Error) {
	f := *fault.From(err)
	switch status = http.StatusBadRequest; {
	case f.OAuth == "invalid_client":
		status = http.StatusUnauthorized
	case f.OAuth == "temporarily_unavailable":
		status = http.StatusServiceUnavailable
	case f.OAuth != "":
	case f.Code == fault.InvalidArgument:
		f.OAuth = "invalid_request"
	case f.Code == fault.TooLarge:
		status, f.OAuth = http.StatusRequestEntityTooLarge, "invalid_request"
	case f.Code == fault.RateLimited:
		status, f.OAuth = http.StatusTooManyRequests, "temporarily_unavailable"
	default:
		// Its own words may name the operator's files.
		status, f = http.StatusServiceUnavailable, fault.Error{
			OAuth: "temporarily_unavailable", Message: "Paddock cannot answer now", Hint: "the operator can see why with `adminctl doctor`",
		}
	}
	return status, &f
}

// describe keeps to the characters that RFC 6749 allows.
func describe(f *fault.Error) string {
	return strings.Map(func(r rune) rune {
		if r == '"' {
			return '\''
		} else if r < ' ' || r > '~' || r == '\\' {
			return '?'
		}
		return r
	}, f.Line())
}

// WriteError answers a program.
func WriteError(w http.ResponseWriter, err error) {
	status, f := classify(err)
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "5")
	}
	writeJSON(w, status, Failure{f.OAuth, describe(f)})
}

// libraryErrors has the names that the executor uses, since the library's type for one cannot be made of a string.
var libraryErrors = map[string]oidc.Error{
	"invalid_client":            {ErrorType: oidc.InvalidClient},
	"invalid_grant":             {ErrorType: oidc.InvalidGrant},
	"invalid_target":            {ErrorType: oidc.InvalidTarget},
	"unsupported_response_type": {ErrorType: "unsupported_response_type"},
	"temporarily_unavailable":   {ErrorType: "temporarily_unavailable"},
}

func forLibrary(f *fault.Error) *oidc.Error {
	return &oidc.Error{ErrorType: cmp.Or(libraryErrors[f.OAuth].ErrorType, oidc.InvalidRequest), Description: describe(f)}
}

func withStatus(err error) error {
	status, f := classify(err)
	return op.NewStatusError(forLibrary(f), status)
}
