package bloomsmith

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	// Long enough for two lost SYN packets.
	connectTimeout = 5 * time.Second
	// Fixed windows turn off the ping with which gRPC would follow every reply.
	streamWindow     = 8 << 20
	connectionWindow = 1 << 30
	maxReplyBytes    = 64 << 20
)

// A socket counts its reads. Any byte shows that the server lives, while the answer to a health
// check may wait behind megabytes of keys.
type socket struct {
	net.Conn
	replica candidate
	reads   atomic.Uint64
	// mistake is what the first bytes show to be wrong, of which gRPC would keep only a text.
	mistake atomic.Pointer[Error]
}

func (s *socket) Read(buffer []byte) (int, error) {
	count, err := s.Conn.Read(buffer)
	if count > 0 && s.reads.Add(1) == 1 {
		s.noteWrongProtocol(buffer[:count])
		// gRPC would wait for the rest of what it takes for a frame.
		if mistake := s.mistake.Load(); mistake != nil {
			return 0, mistake
		}
	}
	return count, err
}

func (s *socket) noteWrongProtocol(first []byte) {
	const tlsAlert = "\x15\x03"
	if bytes.HasPrefix(first, []byte(tlsAlert)) {
		s.mistake.Store(newError(ErrTLS, "%s speaks TLS: turn TLS on in the client", s.replica))
	} else if bytes.HasPrefix(first, []byte("HTTP/1.")) {
		s.mistake.Store(newError(ErrUnavailable, "%s does not speak HTTP/2 in plaintext: "+
			"turn http2 on in the proxy, or if it wants TLS, turn that on here", s.replica))
	}
}

// openTransport makes one HTTP/2 connection.
func openTransport(ctx context.Context, s *settings, to candidate) (
	*grpc.ClientConn, *socket, *Error,
) {
	if err := s.checkFitForTokens(to); err != nil && s.token != nil {
		return nil, nil, err
	}
	dialer := net.Dialer{Timeout: connectTimeout}
	tcp, err := dialer.DialContext(ctx, "tcp", to.socket.String())
	if err != nil {
		return nil, nil, connectionFailure(to, err)
	}
	opened := &socket{Conn: tcp, replica: to}
	// gRPC must not reconnect by itself: it could reach a replica whose health nobody has asked.
	var isTaken atomic.Bool
	takeOnce := func(context.Context, string) (net.Conn, error) {
		if isTaken.Swap(true) {
			return nil, net.ErrClosed
		}
		return opened, nil
	}
	conn, err := grpc.NewClient("passthrough:///replica",
		grpc.WithContextDialer(takeOnce),
		grpc.WithAuthority(to.address),
		grpc.WithTransportCredentials(securityOf(s.tls, opened)),
		grpc.WithPerRPCCredentials(headers{s.token}),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
		grpc.WithIdleTimeout(0),
		grpc.WithDisableRetry(),
	)
	if err != nil {
		tcp.Close()
		return nil, nil, connectionFailure(to, err)
	}
	return conn, opened, nil
}

func connectionFailure(to candidate, cause error) *Error {
	return newError(ErrUnavailable, "the connection to %s failed: %v", to, cause)
}

// headers gives what every call carries.
type headers struct{ token *token }

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	// The library must know of every try, to say whether a call is in doubt.
	all := map[string]string{"x-envoy-max-retries": "0"}
	if h.token != nil {
		all["authorization"] = "Bearer " + h.token.noOlderThan(tokenRereadPeriod)
	}
	return all, nil
}

// RequireTransportSecurity is false, since checkFitForTokens decides that.
func (headers) RequireTransportSecurity() bool { return false }

// handshaker is gRPC's TLS, but keeps the reason for which a handshake failed.
type handshaker struct {
	credentials.TransportCredentials
	serverName string
	socket     *socket
}

func securityOf(config *tls.Config, opened *socket) credentials.TransportCredentials {
	if config == nil {
		return insecure.NewCredentials()
	}
	serverName := cmp.Or(config.ServerName, opened.replica.address)
	return handshaker{credentials.NewTLS(&tls.Config{RootCAs: config.RootCAs}), serverName, opened}
}

func (h handshaker) ClientHandshake(ctx context.Context, _ string, plain net.Conn) (
	net.Conn, credentials.AuthInfo, error,
) {
	secure, info, err := h.TransportCredentials.ClientHandshake(ctx, h.serverName, plain)
	to := h.socket.replica
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		h.socket.mistake.Store(newError(ErrTLS, "%s does not speak TLS, but the client does", to))
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		h.socket.mistake.Store(newError(ErrTLS, "the certificate of %s was refused: %v", to, err))
	}
	return secure, info, err
}
