package bloomsmith

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

const proxyHint = "A proxy is in between. If the server is up, the likely cause is the proxy's " +
	"limit on a request's size or time: in nginx client_max_body_size or grpc_read_timeout, and " +
	"in Envoy the route's timeout"

// Another server may reach a shard that this one lacks. But most likely none does, and every call
// for that shard would then cost a connection.
const minStayWithoutAShard = time.Second

// A route is one connection to one replica. It closes once it is retired and has no users.
type route struct {
	settings   *settings
	replica    candidate
	conn       *grpc.ClientConn
	socket     *socket
	firstToken string
	opened     time.Time
	// cluster is empty for a single server, and for a replica that has yet to join.
	cluster   string
	isProxied bool
	isHealthy atomic.Bool
	// updates is nil if the server does not report its health.
	updates health.Health_WatchClient

	// alive ends when the route closes.
	alive context.Context
	close context.CancelFunc
	// retired ends when new calls should go elsewhere.
	retired     context.Context
	markRetired context.CancelFunc
	// abandoned ends when unanswered calls should too, since a better replica has been found.
	abandoned context.Context
	abandon   context.CancelFunc

	// waiting counts what awaits a reply. While nothing does, the replica is left in peace.
	waiting atomic.Int64
	// attention wakes the monitor.
	attention signal

	mu    sync.Mutex
	users int
}

// probe opens a route that lasts no longer than client, and asks for the replica's health.
func probe(ctx, client context.Context, s *settings, to candidate, level Consistency) (
	*route, *Error,
) {
	r := &route{settings: s, replica: to, attention: newSignal()}
	r.firstToken = s.token.noOlderThan(tokenRereadPeriod)
	var err *Error
	if r.conn, r.socket, err = openTransport(ctx, s, to); err != nil {
		return nil, err
	}
	r.opened = time.Now()
	r.alive, r.close = context.WithCancel(client)
	r.retired, r.markRetired = context.WithCancel(r.alive)
	r.abandoned, r.abandon = context.WithCancel(context.Background())
	context.AfterFunc(r.alive, func() {
		r.conn.Close()
		r.socket.Close()
	})
	defer context.AfterFunc(ctx, r.close)()

	if cause := r.watchHealth(level); cause != nil {
		if err := fromStatus(to, cause); err.Retryable() {
			r.close()
			return nil, cmp.Or(r.socket.mistake.Load(), err)
		}
		// Something answered, but will not say how it is. Its calls will show.
		r.isHealthy.Store(true)
	}
	return r, nil
}

func (r *route) watchHealth(level Consistency) error {
	request := &health.HealthCheckRequest{}
	if level == Local {
		request.Service = "local"
	}
	updates, err := health.NewHealthClient(r.conn).Watch(r.alive, request)
	if err != nil {
		return err
	}
	first, err := updates.Recv()
	header, _ := updates.Header()
	r.cluster = strings.Join(header.Get("bloomsmith-cluster"), "")
	// The server sends no date, and HTTP obliges a proxy to add one.
	r.isProxied = len(header.Get("date")) > 0
	if err == nil {
		r.noteHealth(first)
		r.updates = updates
	}
	return err
}

func (r *route) noteHealth(update *health.HealthCheckResponse) {
	r.isHealthy.Store(update.Status != health.HealthCheckResponse_NOT_SERVING)
}

// askHealth makes the replica send something, and reports whether it did before ctx ended.
func (r *route) askHealth(ctx context.Context) bool {
	before := r.socket.reads.Load()
	health.NewHealthClient(r.conn).Check(ctx, &health.HealthCheckRequest{})
	return r.socket.reads.Load() != before
}

// acquire keeps the route open until release. It fails if the route is retired.
func (r *route) acquire() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isRetired() {
		return false
	}
	r.users++
	return true
}

func (r *route) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users--
	r.closeIfUnused()
}

func (r *route) retire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.markRetired()
	r.closeIfUnused()
}

func (r *route) closeIfUnused() {
	if r.users == 0 && r.isRetired() {
		r.close()
	}
}

func (r *route) isRetired() bool { return r.retired.Err() != nil }

func (r *route) beginWait() {
	r.waiting.Add(1)
	r.attention.raise()
}

func (r *route) endWait() { r.waiting.Add(-1) }

// movable gives a context for one try, which ends if the route is abandoned. Call done afterwards.
func (r *route) movable(parent context.Context) (ctx context.Context, done func()) {
	ctx, stop := withStop(parent)
	forget := context.AfterFunc(r.abandoned, func() { stop(r.abandonment()) })
	r.beginWait()
	return ctx, func() {
		r.endWait()
		forget()
		stop(errFinished)
	}
}

func (r *route) abandonment() *Error {
	return newError(ErrUnavailable, "%s is silent or not ready", r.replica).withUncertainty(true)
}

// judge explains a try that failed under ctx, and retires the route if the replica is to blame.
func (r *route) judge(ctx context.Context, cause error) *Error {
	// The server may notice a deadline a moment before the context does.
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		return whyEnded(ctx).withUncertainty(true)
	}
	err := fromStatus(r.replica, cause)
	// Every error of the server has details, and no limit makes a call unknown.
	answer := status.Convert(cause)
	if r.isProxied && len(answer.Details()) == 0 && answer.Code() != codes.Unimplemented {
		err = err.withHint(proxyHint)
	}
	switch err.Kind {
	case ErrStorageFailed:
		err.isTransient = r.replica.hasOthers
	case ErrUnauthenticated:
		// A stream keeps the token that it began with, which may since have been rotated out.
		err.isTransient = r.settings.token.noOlderThan(0) != r.firstToken
	}
	stays := err.lacksShard && time.Since(r.opened) < minStayWithoutAShard
	if (err.isTransient || err.Kind == ErrTimeout) && !stays {
		r.retire()
	}
	return err
}
