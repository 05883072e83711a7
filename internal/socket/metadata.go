package socket

import (
	"context"
	"net/netip"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"paddock/internal/pb"
)

const (
	tokenKey      = "authorization"
	passphraseKey = "paddock-passphrase-bin"
	receiptKey    = "paddock-receipt-bin"
	issuerKey     = "paddock-issuer"
	addressKey    = "paddock-address"
)

// WithToken sends a bearer token with the calls made under the returned context.
func WithToken(ctx context.Context, token string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, tokenKey, "Bearer "+token)
}

// Token is the bearer token of an incoming call, or empty.
func Token(ctx context.Context) string {
	if token, ok := strings.CutPrefix(incoming(ctx, tokenKey), "Bearer "); ok {
		return token
	}
	return ""
}

// WithPassphrase sends the operator's passphrase with the calls made under the returned context.
func WithPassphrase(ctx context.Context, passphrase string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, passphraseKey, passphrase)
}

// Passphrase is the passphrase of an incoming call, or empty.
func Passphrase(ctx context.Context) string { return incoming(ctx, passphraseKey) }

// WithOrigin says through which public URL, and from which address, the calls made under the returned context came.
func WithOrigin(ctx context.Context, issuer string, address netip.Addr) context.Context {
	return metadata.AppendToOutgoingContext(ctx, issuerKey, issuer, addressKey, address.WithZone("").String())
}

// Origin is the gateway's word on where an incoming call came from.
func Origin(ctx context.Context) (issuer string, address netip.Addr) {
	address, _ = netip.ParseAddr(incoming(ctx, addressKey)) // All that name none count as one address.
	return incoming(ctx, issuerKey), address.WithZone("")
}

func incoming(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) == 1 {
		return values[0]
	}
	return ""
}

// SendReceipt attaches a receipt to the reply of an incoming call, failed or not.
func SendReceipt(ctx context.Context, receipt *pb.Receipt) error {
	encoded, err := proto.Marshal(receipt)
	if err != nil {
		return err
	}
	return grpc.SetTrailer(ctx, metadata.MD{receiptKey: {string(encoded)}})
}

// Receipt finds the receipt in a call's trailer. It is nil if the executor never answered.
func Receipt(trailer metadata.MD) *pb.Receipt {
	var receipt pb.Receipt
	if values := trailer[receiptKey]; len(values) != 1 || proto.Unmarshal([]byte(values[0]), &receipt) != nil {
		return nil
	}
	return &receipt
}
