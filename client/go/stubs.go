package bloomsmith

import (
	"context"
	"io"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// FilterService gives the generated stub, for the calls that have no method here.
//
// Each call goes to the replica that the client uses at the time, with its TLS and token. It is
// made once, has no timeout but its context's, and fails with a gRPC status. That is UNAVAILABLE
// if the client leaves the replica meanwhile, and the next call goes to the new one.
func (c *Client) FilterService() pb.FilterServiceClient {
	return pb.NewFilterServiceClient(stubConn{c.session().router})
}

// ClusterService gives the generated stub, under the rules of [Client.FilterService].
func (c *Client) ClusterService() pb.ClusterServiceClient {
	return pb.NewClusterServiceClient(stubConn{c.session().router})
}

// stubConn is a grpc.ClientConnInterface that follows a router.
type stubConn struct{ router *router }

func (c stubConn) Invoke(
	ctx context.Context, method string, request, reply any, options ...grpc.CallOption,
) error {
	call, err := c.begin(ctx)
	if err != nil {
		return err
	}
	return call.end(call.route.conn.Invoke(call.ctx, method, request, reply, options...))
}

func (c stubConn) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	call, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	// A caller may end a stream by its context alone.
	context.AfterFunc(call.ctx, call.release)
	stream, err := call.route.conn.NewStream(call.ctx, desc, method, options...)
	if err != nil {
		return nil, call.end(err)
	}
	return stubStream{stream, call, desc.ServerStreams}, nil
}

type stubCall struct {
	ctx     context.Context
	route   *route
	release func()
}

func (c stubConn) begin(parent context.Context) (stubCall, error) {
	to, err := c.router.route(parent)
	if parent.Err() != nil && err != nil {
		return stubCall{}, status.FromContextError(parent.Err()).Err()
	} else if err != nil {
		return stubCall{}, status.Error(codes.Unavailable, err.Message)
	}
	ctx, done := to.movable(parent)
	release := sync.OnceFunc(func() {
		done()
		to.release()
	})
	return stubCall{ctx, to, release}, nil
}

// end lets a failure retire the route, and gives the error for the caller.
func (c stubCall) end(cause error) error {
	defer c.release()
	if cause == nil || cause == io.EOF {
		return cause
	}
	err := c.route.judge(c.ctx, cause)
	if err.Kind == ErrUnavailable && status.Code(cause) == codes.Canceled {
		return status.Error(codes.Unavailable, err.Message)
	}
	return cause
}

type stubStream struct {
	grpc.ClientStream
	call           stubCall
	hasManyReplies bool
}

func (s stubStream) RecvMsg(reply any) error {
	err := s.ClientStream.RecvMsg(reply)
	if err != nil || !s.hasManyReplies {
		return s.call.end(err)
	}
	return nil
}
