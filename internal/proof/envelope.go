package proof

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

// Key is an installation's. Without its private half, it only verifies.
type Key struct {
	public  ed25519.PublicKey
	private ed25519.PrivateKey
}

// NewKey is the key with that seed.
func NewKey(seed []byte) Key {
	private := ed25519.NewKeyFromSeed(seed)
	return Key{private.Public().(ed25519.PublicKey), private}
}

// text undoes what an editor or a shell may have done to the encoding.
func text(saved []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), saved) // What is left of a damaged file fails to parse.
	return decoded
}

// ParseKey reads what PEM wrote.
func ParseKey(saved []byte) (Key, error) {
	if block, _ := pem.Decode(bytes.TrimSpace(text(saved))); block != nil {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes) // Whatever the cause, it is not such a key.
		if public, ok := parsed.(ed25519.PublicKey); ok {
			return Key{public: public}, nil
		}
	}
	return Key{}, fault.New(fault.InvalidArgument, "that is not an Ed25519 public key in PEM").WithHint("`adminctl proof key` prints it, on the machine that made the proof")
}

// PEM is the public half.
func (k Key) PEM() []byte {
	der, _ := x509.MarshalPKIXPublicKey(k.public) // It takes any Ed25519 key.
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
}

// KeyID is the fingerprint that ssh would show.
func (k Key) KeyID() (string, error) { return dsse.SHA256KeyID(k.public) }

// Public implements dsse.Verifier.
func (k Key) Public() crypto.PublicKey { return k.public }

// Sign implements dsse.Signer.
func (k Key) Sign(_ context.Context, data []byte) ([]byte, error) {
	return ed25519.Sign(k.private, data), nil
}

// Verify implements dsse.Verifier.
func (k Key) Verify(_ context.Context, data, signature []byte) error {
	if !ed25519.Verify(k.public, data, signature) {
		return errors.New("the signature does not match")
	}
	return nil
}

// Seal makes the file.
func Seal(ctx context.Context, account Account, key Key) ([]byte, error) {
	payload, err := json.Marshal(Statement{StatementType, subjects(account), PredicateType, account})
	if err != nil {
		return nil, err
	} else if len(payload) > MaxBytes {
		return nil, ErrTooLarge
	}
	signer, err := dsse.NewEnvelopeSigner(key)
	if err != nil {
		return nil, err
	}
	envelope, err := signer.SignPayload(ctx, PayloadType, payload)
	if err != nil {
		return nil, err
	}
	return json.Marshal(envelope)
}

// ErrTooLarge refuses an account past MaxBytes.
var ErrTooLarge = fault.New(fault.TooLarge, "the proof would be larger than %d MiB", MaxBytes>>20).WithHint("narrow it with --since, --until or --caller, or add --no-diffs")

func subjects(account Account) []Subject {
	subject := func(name, sum string) (s Subject) {
		s.Name, s.Digest.SHA256 = name, sum
		return s
	}
	all := []Subject{subject("audit chain", account.Chain.Head)}
	for _, ws := range account.Workspaces {
		last := map[string]string{}
		for _, change := range ws.Changes {
			for _, file := range change.Files {
				last[file.Path] = file.After
			}
		}
		for _, path := range slices.Sorted(maps.Keys(last)) {
			if last[path] != "" {
				all = append(all, subject(ws.Name+"/"+path, last[path]))
			}
		}
	}
	return all
}

func decodeStrictly[T dsse.Envelope | Statement](data []byte) (value T, err error) {
	from := json.NewDecoder(bytes.NewReader(data))
	from.DisallowUnknownFields()
	if err = from.Decode(&value); err == nil {
		if _, end := from.Token(); !errors.Is(end, io.EOF) {
			err = errors.New("something follows it")
		}
	}
	return value, err
}

// Verified is a proof that has passed.
type Verified struct {
	Account
	Events []*Event
	// KeyID is that of the key which signed it.
	KeyID string
}

// Verify checks a file against the one key that it must be signed with.
func Verify(ctx context.Context, file []byte, key Key) (*Verified, error) {
	fail := func(format string, args ...any) *fault.Error {
		return fault.New(fault.Conflict, "the proof does not verify: "+format, args...).WithHint("trust nothing that it says")
	}
	envelope, err := decodeStrictly[dsse.Envelope](text(file))
	if err != nil || envelope.PayloadType != PayloadType || len(envelope.Signatures) != 1 {
		return nil, fail("it is not one whole envelope of an in-toto statement")
	}
	id, err := key.KeyID()
	if err != nil {
		return nil, err
	} else if named := envelope.Signatures[0].KeyID; named != id {
		return nil, fail("it names the key %q, and the pinned one is %s", tool.Clip(named, 100), id).
			WithHint("if it is from another installation, get that one's key with `adminctl proof key`, by a way that you trust, and give it in --key")
	}
	verifier, err := dsse.NewEnvelopeVerifier(key)
	if err != nil {
		return nil, err
	}
	_, payload, err := verifier.VerifyAndDecode(ctx, &envelope)
	if err != nil {
		return nil, fail("it was changed after it was signed")
	}
	statement, err := decodeStrictly[Statement](payload)
	if err != nil || statement.Type != StatementType || statement.PredicateType != PredicateType {
		return nil, fail("its statement is of another format").WithHint("a newer Paddock may have made it")
	}
	account := statement.Predicate
	records, err := account.Chain.Records()
	if err != nil {
		return nil, fail("%v", err)
	}
	if !reflect.DeepEqual(account.Tally, Count(records)) || !slices.Equal(statement.Subject, subjects(account)) {
		return nil, fail("its summary does not follow from its evidence")
	}
	return &Verified{account, Events(records), id}, nil
}
