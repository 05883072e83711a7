package issuer

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/pb"
)

type hash = [sha256.Size]byte

func hashOf(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}

func keep(text string, expires time.Time) *pb.Secret {
	return &pb.Secret{Sha256: hashOf(text), Expires: timestamppb.New(expires)}
}

func sameHash(a, b []byte) bool { return subtle.ConstantTimeCompare(a, b) == 1 }

func unexpired(secret *pb.Secret, now time.Time) bool {
	return secret != nil && now.Before(secret.GetExpires().AsTime())
}

// find returns the secret that text is, expired or not.
func find(among []*pb.Secret, text string) *pb.Secret {
	sum := hashOf(text)
	for _, secret := range among {
		if sameHash(secret.GetSha256(), sum) {
			return secret
		}
	}
	return nil
}

// The kinds of token. Each is KIND.CONNECTION.RANDOM, and a refresh token has its family's part before the last.
const (
	codeKind    = "pdk_ac"
	accessKind  = "pdk_at"
	refreshKind = "pdk_rt"
)

func newToken(parts ...string) string { return strings.Join(append(parts, rand.Text()), ".") }

// holder returns the connection that a token of the kind names, which proves nothing, and the part after its name.
func (i *Issuer) holder(kind, token string) (c *connection, next string) {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) < 3 || parts[0] != kind {
		return nil, ""
	}
	return i.connections[parts[1]], parts[2]
}

// newPairingCode has 60 random bits, in letters and digits that do not look alike.
func newPairingCode() string {
	const alphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
	code := make([]byte, len("XXXX-XXXX-XXXX"))
	_, _ = rand.Read(code) // It never fails.
	for at, random := range code {
		if code[at] = alphabet[int(random)%len(alphabet)]; at%5 == 4 {
			code[at] = '-'
		}
	}
	return string(code)
}

// plainCode undoes what a keyboard, a clipboard or a reader does to a pairing code.
func plainCode(typed string) string {
	return strings.Map(func(r rune) rune {
		switch r = unicode.ToUpper(r); {
		case r == 'O':
			return '0'
		case r == 'I', r == 'L':
			return '1'
		case unicode.IsLetter(r), unicode.IsDigit(r):
			return r
		}
		return -1
	}, norm.NFKC.String(typed))
}
