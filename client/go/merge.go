package bloomsmith

import (
	"cmp"
	"context"
	"fmt"
	"io"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// MergeFrom is the source of a [Filter.Merge], and how to treat it.
type MergeFrom struct {
	// Source is the name of the filter whose keys to add.
	Source string
	// Peer is the HOST:PORT from which the target's server pulls it. Empty means that server.
	Peer string
	// PeerTLS, if set, has the target's server dial the peer over TLS.
	PeerTLS *PeerTLS
	// PeerToken is a token that may read on the peer. The server never uses its own.
	PeerToken Secret
	// DryRun changes nothing, and gives the report or the error that the merge would.
	DryRun bool
	// Force merges even if the target ends above twice its rate.
	Force bool
	// Stack takes any source with the same type of key. Where an OR is not possible or would not
	// keep the rate, the source becomes a base of the target.
	Stack bool
}

// PeerTLS says whom a server trusts for a peer's certificate. Empty, it is the system's roots.
type PeerTLS = pb.PeerTls

// MergeReport is the result of a merge, or in a dry run what it would be.
type MergeReport = pb.MergeReport

// Secret is text that neither package fmt nor an encoder, such as that of JSON, shows.
type Secret string

// Format hides the text.
func (Secret) Format(out fmt.State, _ rune) { io.WriteString(out, hidden) }

// MarshalText hides the text.
func (Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }

const hidden = "[hidden]"

// Merge adds every key of another filter to this one. It runs for as long as the server answers.
func (f *Filter[K]) Merge(ctx context.Context, from MergeFrom) (*MergeReport, error) {
	if err := cmp.Or(f.nameError, from.check()); err != nil {
		return nil, err
	}
	request := &pb.MergeRequest{
		Name: f.name, Source: from.Source, DryRun: from.DryRun, Force: from.Force, Stack: from.Stack,
	}
	if from.Peer != "" {
		token := string(from.PeerToken)
		request.Peer = &pb.Peer{Address: from.Peer, Tls: from.PeerTLS, Token: token}
	}
	var reply *pb.MergeResponse
	err := f.writer().call(ctx, long, func(ctx context.Context, to *route) (cause error) {
		// Whether the token may be sent depends on the replica that each try reaches.
		if err := to.settings.checkFitForTokens(to.replica); err != nil && from.PeerToken != "" {
			return err
		}
		reply, cause = pb.NewFilterServiceClient(to.conn).Merge(ctx, request)
		return cause
	})
	if err == nil && reply.Report == nil {
		err = newError(ErrUnexpected, "the server's reply has no report").withUncertainty(true)
	}
	return reply.GetReport(), asError(err)
}

func (m MergeFrom) check() *Error {
	if m.Peer == "" && (m.PeerTLS != nil || m.PeerToken != "") {
		return newError(ErrInvalidRequest, "a peer's TLS or token was given, but no peer")
	}
	return cmp.Or(checkName(m.Source), checkHoldsNoKey(m.PeerTLS.GetCaPem(), "the peer's CA"))
}
