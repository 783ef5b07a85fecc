package bloomsmith

import (
	"context"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Bounds a client's new connections when many calls are refused, each at its own time.
const minTimeBetweenDials = 20 * time.Millisecond

// A router decides which route the new calls of one consistency take.
type router struct {
	*settings
	level Consistency
	// alive ends when the client is closed.
	alive context.Context
	// cluster is the id of the cluster that the client uses. Both of its routers share it.
	cluster *atomic.Value

	mu        sync.Mutex
	current   *route
	dialing   *dial
	notBefore time.Time
}

// A dial is a search that all calls which need a route wait for.
type dial struct {
	done chan struct{}
	err  *Error
}

// route gives the route for a new call, which must release it. If there is none, the replicas are
// tried once.
func (r *router) route(ctx context.Context) (*route, *Error) {
	found, pending := r.routeOrDial()
	if found != nil {
		return found, nil
	}
	select {
	case <-pending.done:
	case <-ctx.Done():
		return nil, whyEnded(ctx)
	}
	if r.alive.Err() != nil {
		return nil, errClosed
	}
	if pending.err != nil {
		return nil, pending.err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.current.acquire() {
		return nil, newError(ErrUnavailable, "the connection to %s was lost", r.current.replica)
	}
	return r.current, nil
}

func (r *router) routeOrDial() (*route, *dial) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var avoid netip.AddrPort
	if r.current != nil {
		if r.current.acquire() {
			return r.current, nil
		}
		avoid = r.current.replica.socket
	}
	if r.dialing == nil {
		pause := max(0, time.Until(r.notBefore))
		r.notBefore = time.Now().Add(pause + minTimeBetweenDials)
		r.dialing = &dial{done: make(chan struct{})}
		// A goroutine dials, so that a caller who stops waiting does not stall the others.
		go r.dial(r.dialing, pause, avoid)
	}
	return nil, r.dialing
}

func (r *router) dial(pending *dial, pause time.Duration, avoid netip.AddrPort) {
	sleep(r.alive, pause)
	found, err := r.search(r.alive, avoid)
	if err == nil {
		r.offer(found)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dialing == pending {
		r.endDial(err)
	}
}

func (r *router) endDial(err *Error) {
	r.dialing.err = err
	close(r.dialing.done)
	r.dialing = nil
}

// offer sends new calls to found, unless they already have a route.
func (r *router) offer(found *route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil && !r.current.isRetired() {
		found.close()
		return
	}
	r.current = found
	if r.dialing != nil {
		r.endDial(nil)
	}
	go found.followHealth()
	go r.leaveWhenUnfit(found)
}

// timeOut gives the error of a call that ran out of time. Later calls go elsewhere.
func (r *router) timeOut(lastError *Error) *Error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		r.current.retire()
	}
	err := r.timeoutOf(strings.Join(r.addresses, ","))
	if lastError != nil {
		return err.withHint("Before that, " + lastError.Message)
	}
	return err
}
