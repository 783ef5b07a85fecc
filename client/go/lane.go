package bloomsmith

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// How many messages may await their replies: enough to keep a server busy while it syncs its log.
const maxInFlight = 64

// A lane carries calls over one stream, and opens another when that one ends. Every add and every
// query goes through one. One goroutine sends (run), and another reads replies (readReplies).
//
// In a shared lane the calls are unrelated, and each fails alone. In a private lane they are one
// sequence, which the first failure ends.
type lane struct {
	router    *router
	op        operation
	isPrivate bool
	retries   int
	wake      signal
	// asideCount is how many of its calls are set aside.
	asideCount atomic.Int32

	mu      sync.Mutex
	waiting []*call
	// link is the stream that is open or opening, if any.
	link *link
	// inFlightLimit starts again from one after a refusal, which costs all that was sent behind it.
	inFlightLimit  int
	now, lastReply waitCounts
	// lastBreak is why a stream last failed, unless the server has replied since.
	lastBreak *Error
	isTicking bool
	// stopped is the error of every later call, once the lane has stopped.
	stopped *Error
}

func newLane(r *router, op operation, isPrivate bool) *lane {
	return newLaneWithRetries(r, op, isPrivate, r.retries)
}

func newLaneWithRetries(r *router, op operation, isPrivate bool, retries int) *lane {
	l := &lane{router: r, op: op, isPrivate: isPrivate, retries: retries, wake: newSignal()}
	l.inFlightLimit = maxInFlight
	go l.run()
	return l
}

func (l *lane) submit(c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped != nil {
		c.fail(l.stopped)
		return
	}
	c.since = l.now
	l.waiting = append(l.waiting, c)
	if !l.isTicking {
		l.scheduleTick()
	}
	l.wake.raise()
}

// await waits for a call. If ctx ends first, the call is withdrawn, unless it has been sent.
func (l *lane) await(ctx context.Context, c *call) *Error {
	if ctx.Done() == nil {
		<-c.done
		return c.err
	}
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return l.withdraw(c, whyEnded(ctx))
	}
}

func (l *lane) withdraw(c *call, reason *Error) *Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.isWithdrawn = true
	if l.isPrivate {
		l.stopped = reason
	}
	return reason.withUncertainty(c.isSent || c.isRetry)
}

// stop ends a private lane, whose caller has gone.
func (l *lane) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = errFinished
	if k := l.link; k != nil && (len(k.inFlight) > 0 || len(l.waiting) > 0) {
		k.stop(errFinished)
	}
	l.wake.raise()
}

func (l *lane) run() {
	for {
		k, breaks, isStopped := l.nextLink()
		switch {
		case isStopped:
			return
		case k == nil:
			select {
			case <-l.wake:
			case <-l.router.alive.Done():
			}
		default:
			l.endLink(k, l.carry(k, breaks))
		}
	}
}

// nextLink gives a link to open if a call waits, and how many have failed the oldest call.
func (l *lane) nextLink() (k *link, breaks int, isStopped bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.router.alive.Err() != nil {
		l.stopped = errClosed
	}
	if l.stopped != nil {
		l.failWaiting(l.stopped, always)
		return nil, 0, true
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(c *call) bool { return c.isWithdrawn })
	if len(l.waiting) == 0 {
		return nil, 0, false
	}
	l.link = &link{op: l.op, level: l.router.level, ended: make(chan *Error, 1)}
	l.link.ctx, l.link.stop = withStop(l.router.alive)
	return l.link, l.waited().breaks, false
}

// carry opens a link and sends on it, until it fails or is retired with nothing unanswered.
func (l *lane) carry(k *link, breaks int) (err *Error) {
	if !sleep(k.ctx, backoff(breaks)) {
		return whyEnded(k.ctx)
	}
	if k.route, err = l.router.route(k.ctx); err != nil {
		return err
	}
	context.AfterFunc(k.ctx, k.route.release)
	defer context.AfterFunc(k.route.retired, l.wake.raise)()
	defer context.AfterFunc(k.route.abandoned, func() { l.leave(k) })()
	if err := k.open(); err != nil {
		return err
	}
	go l.readReplies(k)
	for {
		messages, isOver := l.takeMessages(k)
		if isOver {
			go k.close(l.router.timeout)
			return nil
		}
		for _, m := range messages {
			k.send(m)
		}
		<-l.wake
		// Lets every goroutine that is ready make its call first.
		runtime.Gosched()
		if len(k.ended) > 0 {
			return <-k.ended
		}
	}
}

// leave cuts a link whose route is abandoned. A call on its last try stays, so that a false alarm
// never becomes an error.
func (l *lane) leave(k *link) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waited().breaks < l.retries {
		k.stop(k.route.abandonment())
	}
}

// takeMessages moves waiting calls into flight. A retired link is over only once all is answered,
// which leaves no add in doubt and keeps the batches in order.
func (l *lane) takeMessages(k *link) (messages []*message, isOver bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	isOpen := func() bool { return l.stopped == nil && !k.isRetired() }
	if free := l.inFlightLimit - len(k.inFlight); free > 0 && isOpen() {
		messages, l.waiting = gather(l.waiting, free, l.isPrivate)
	}
	for i, m := range messages {
		if !k.admits(m) {
			l.requeue(messages[i:], false)
			messages = messages[:i]
			break
		}
		for _, c := range m.calls {
			c.isSent = true
		}
		k.inFlight = append(k.inFlight, m)
		k.route.beginWait()
	}
	return messages, len(k.inFlight) == 0 && !isOpen()
}

func (l *lane) readReplies(k *link) {
	for {
		reply, err := k.receive()
		if err == nil {
			err = l.onReply(k, reply)
		}
		if err != nil {
			k.ended <- err
			k.stop(err)
			l.wake.raise()
			return
		}
	}
}

func (l *lane) onReply(k *link, reply outcome) *Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(k.inFlight) == 0 {
		return errBadReply
	}
	m := k.inFlight[0]
	if l.op != opAddWithoutAnswers && len(reply.bitmap) != (m.keyCount+7)/8 {
		return errBadReply
	}
	k.inFlight = slices.Delete(k.inFlight, 0, 1)
	k.route.endWait()
	l.lastReply, l.lastBreak = l.now, nil
	l.inFlightLimit = min(maxInFlight, l.inFlightLimit+1)
	m.answer(reply)
	if len(l.waiting) > 0 || k.isRetired() {
		l.wake.raise()
	}
	return nil
}
