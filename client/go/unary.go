package bloomsmith

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// patience says how the timeout applies to a call.
type patience int

const (
	// The whole call ends within the timeout.
	short patience = iota
	// A try lasts while the server answers health checks, but none begins after the timeout.
	patient
	// The call lasts while the server answers health checks.
	long
)

// An attempt is one try of a call. It returns an *Error to refuse the route.
type attempt func(context.Context, *route) error

// unary calls a method of FilterService that is safe to repeat.
func unary[In, Out any](
	ctx context.Context, r *router, limit patience, request In,
	method func(pb.FilterServiceClient, context.Context, In, ...grpc.CallOption) (Out, error),
) (reply Out, err *Error) {
	err = r.call(ctx, limit, func(ctx context.Context, to *route) (cause error) {
		reply, cause = method(pb.NewFilterServiceClient(to.conn), ctx, request)
		return cause
	})
	return reply, err
}

// call repeats an attempt while it fails for a passing reason.
func (r *router) call(parent context.Context, limit patience, try attempt) *Error {
	ctx, stop := withStop(parent)
	defer stop(errFinished)
	defer context.AfterFunc(r.alive, func() { stop(errClosed) })()
	var lastError atomic.Pointer[Error]
	timeOut := func() { stop(r.timeOut(lastError.Load())) }
	if limit == short {
		go afterTimeout(ctx, r.timeout, timeOut)
	} else {
		try = r.whileAnswering(try, timeOut)
	}

	start := time.Now()
	isUncertain := false
	for failures := 0; sleep(ctx, backoff(failures)); failures++ {
		hasRetries := failures < r.retries
		err := r.callOnce(ctx, try, hasRetries)
		if err == nil {
			return nil
		}
		// One try that may have been applied makes the whole call uncertain.
		isUncertain = isUncertain || err.Uncertain
		hasTime := limit != patient || time.Since(start) < r.timeout
		if !err.isTransient || !hasRetries || !hasTime {
			return err.withUncertainty(isUncertain)
		}
		lastError.Store(err)
	}
	return whyEnded(ctx).withUncertainty(isUncertain)
}

// callOnce leaves an abandoned route if mayMove. A call on its last try stays, so that a false
// alarm never becomes an error.
func (r *router) callOnce(ctx context.Context, try attempt, mayMove bool) *Error {
	to, err := r.route(ctx)
	if err != nil {
		return err
	}
	defer to.release()
	if mayMove {
		var done func()
		ctx, done = to.movable(ctx)
		defer done()
	}
	switch cause := try(ctx, to).(type) {
	case nil:
		return nil
	case *Error:
		return cause
	default:
		return to.judge(ctx, cause)
	}
}

// whileAnswering makes an attempt that calls timeOut if the replica sends nothing for the timeout.
func (r *router) whileAnswering(try attempt, timeOut func()) attempt {
	return func(parent context.Context, to *route) error {
		ctx, cancel := context.WithCancel(parent)
		defer cancel()
		go func() {
			for sleep(ctx, r.timeout/ticksPerTimeout) {
				question, giveUp := context.WithCancel(ctx)
				go afterTimeout(question, r.timeout, giveUp)
				if !to.askHealth(question) && question.Err() != nil && ctx.Err() == nil {
					timeOut()
				}
				giveUp()
			}
		}()
		return try(ctx, to)
	}
}
