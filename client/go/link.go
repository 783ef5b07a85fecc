package bloomsmith

import (
	"cmp"
	"context"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// How much one stream may carry before a proxy would cut it, which would leave adds in doubt.
const (
	// Below nginx's default limit on the body of a request, which is 1 MiB for a whole stream.
	maxProxiedBytes = 1000 << 10
	// Below Envoy's default timeout of a route, which is 15 s.
	maxProxiedAge = 10 * time.Second
	// More than a request has besides its name and its keys, and than a key's length takes.
	otherFieldsBytes = 64
	lengthBytes      = 3
)

// An operation is what a lane asks of the server.
type operation int

const (
	opAdd operation = iota
	opAddWithoutAnswers
	opContains
)

// A link is one gRPC stream of messages. Its lane's mutex guards inFlight and what follows.
type link struct {
	ctx    context.Context
	stop   func(*Error)
	op     operation
	level  Consistency
	route  *route
	stream grpc.ClientStream
	// joined is reused for each message, since SendMsg copies it.
	joined batch
	// ended takes the reason once no more replies will be read.
	ended     chan *Error
	isClosing atomic.Bool

	inFlight  []*message
	opened    time.Time
	sentBytes int
	isUsedUp  bool
}

// open returns once the server has taken the stream, so a failure leaves no add in doubt.
func (k *link) open() *Error {
	k.route.beginWait()
	defer k.route.endWait()
	var err error
	if stub := pb.NewFilterServiceClient(k.route.conn); k.op == opContains {
		k.stream, err = stub.ContainsStream(k.ctx)
	} else {
		k.stream, err = stub.AddStream(k.ctx)
	}
	if err != nil {
		return k.route.judge(k.ctx, err)
	}
	if header, _ := k.stream.Header(); header == nil {
		_, err := k.receive()
		return cmp.Or(err, errBadReply)
	}
	k.opened = time.Now()
	return nil
}

var errBadReply = newError(ErrUnexpected,
	"the server's reply does not have one answer for each key").withUncertainty(true)

// admits reports whether a message may go on this stream. The first always may, since no stream
// would do better.
func (k *link) admits(m *message) bool {
	if !k.route.isProxied {
		return true
	}
	isFirst := k.sentBytes == 0
	k.sentBytes += len(m.calls[0].name) + m.bytes + lengthBytes*m.keyCount + otherFieldsBytes
	fits := k.sentBytes <= maxProxiedBytes && time.Since(k.opened) < maxProxiedAge
	k.isUsedUp = !fits && !isFirst
	return !k.isUsedUp
}

// isRetired reports whether new messages should take another stream.
func (k *link) isRetired() bool { return k.isUsedUp || k.route.isRetired() }

// send ignores errors: if the stream has ended, receive says why.
func (k *link) send(m *message) {
	name, keys := m.calls[0].name, m.keys(&k.joined).toWire()
	if k.op == opContains {
		k.stream.SendMsg(&pb.ContainsStreamRequest{
			Name: name, Batch: keys, Bitmap: true, Consistency: k.level,
		})
		return
	}
	k.stream.SendMsg(&pb.AddStreamRequest{
		Name: name, Batch: keys, Bitmap: true, Consistency: k.level,
		Retry: m.calls[0].isRetry, SkipNew: k.op == opAddWithoutAnswers,
	})
}

func (k *link) receive() (outcome, *Error) {
	if k.op == opContains {
		var reply pb.ContainsStreamResponse
		err := k.receiveInto(&reply)
		return outcome{bitmap: reply.MaybeBitmap}, err
	}
	var reply pb.AddStreamResponse
	err := k.receiveInto(&reply)
	return outcome{
		bitmap: reply.IsNewBitmap, newCount: reply.NewCount,
		isUncertain: reply.Uncertain, excessRate: reply.EstimatedFpRate,
	}, err
}

func (k *link) receiveInto(reply any) *Error {
	cause := k.stream.RecvMsg(reply)
	if cause == nil {
		return nil
	}
	if cause == io.EOF {
		if k.isClosing.Load() {
			return errFinished
		}
		cause = status.Error(codes.Unavailable, "the stream ended early")
	}
	return k.route.judge(k.ctx, cause)
}

// close ends an idle stream in order. Cancelling it would show as a failed call on the server.
func (k *link) close(timeout time.Duration) {
	k.isClosing.Store(true)
	k.stream.CloseSend()
	select {
	case <-k.ended:
	case <-time.After(timeout):
	}
	k.stop(errFinished)
}
