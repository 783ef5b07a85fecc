package bloomsmith

// Each try of a call that is set aside takes a stream. Past this many, further ones get no retry.
const maxRetryingAside = 1024

// endLink decides the fate of the calls that a link left unanswered.
func (l *lane) endLink(k *link, err *Error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.link = nil
	if err == nil {
		return
	}
	k.stop(err)
	for range k.inFlight {
		k.route.endWait()
	}
	switch err.Kind {
	case ErrFilterNotFound, ErrInvalidName, ErrWrongKeyType, ErrDataLoss, ErrForbidden,
		ErrTooManyFilters:
		// The calls of a message agree on all that these depend on.
		l.onRefusal(k.inFlight, err, true)
	case ErrInvalidBatch, ErrInvalidRequest, ErrMessageTooLarge, ErrMemoryExhausted, ErrOverCap:
		l.onRefusal(k.inFlight, err, false)
	default:
		if err.lacksShard && !l.isPrivate && len(k.inFlight) > 0 {
			l.setAside(k.inFlight)
		} else {
			l.onBreak(k.inFlight, err)
		}
	}
	k.inFlight = nil
}

// onRefusal follows the server's refusal of the oldest message. It applied none of them.
func (l *lane) onRefusal(unanswered []*message, err *Error, blamesEveryCall bool) {
	l.lastReply, l.lastBreak = l.now, nil
	l.inFlightLimit = 1
	if len(unanswered) == 0 {
		// The stream itself was refused.
		l.failWaiting(err, always)
		return
	}
	refused := unanswered[0].calls
	if !blamesEveryCall && len(refused) > 1 {
		// Sent again one by one, so that only the call at fault fails.
		for _, c := range refused {
			c.mustGoAlone = true
		}
		l.requeue(unanswered, false)
		return
	}
	l.requeue(unanswered[1:], false)
	lacksRoom := err.Kind == ErrMemoryExhausted || err.Kind == ErrOverCap
	for _, c := range refused {
		if c.mustGoAlone && lacksRoom {
			// Each refusal costs a new stream, so trying them all would hold up every other filter.
			l.failCalls(err, func(other *call) bool {
				return other.mustGoAlone && other.name == c.name && other.keys.count() >= c.keys.count()
			})
		}
		l.fail(c, err)
	}
}

// setAside follows a refusal for a missing shard, which only some of the calls need. Each goes on
// in a lane of its own, so that those neither fail the others nor hold them up.
func (l *lane) setAside(unanswered []*message) {
	l.lastReply, l.lastBreak = l.now, nil
	for _, m := range unanswered {
		for _, c := range m.calls {
			if !c.isWithdrawn {
				go l.carryAlone(c, &call{name: c.name, keys: c.keys, isRetry: c.isRetry, done: newSignal()})
			}
		}
	}
}

// carryAlone sends a double, since only this lane's mutex guards c. That still counts as sent.
func (l *lane) carryAlone(c, double *call) {
	retries := l.retries
	defer l.asideCount.Add(-1)
	if l.asideCount.Add(1) > maxRetryingAside {
		retries = 0
	}
	own := newLaneWithRetries(l.router, l.op, true, retries)
	defer own.stop()
	own.submit(double)
	<-double.done
	c.outcome, c.err = double.outcome, double.err
	c.done.raise()
}

// onBreak follows a stream's failure as a whole, which is no fault of any one call.
func (l *lane) onBreak(unanswered []*message, err *Error) {
	l.requeue(unanswered, err.Uncertain)
	if l.router.alive.Err() != nil {
		return
	}
	if l.waited().isLate() {
		l.failWaiting(l.router.timeOut(l.lastBreak), waitCounts.isLate)
		l.lastBreak = nil
		return
	}
	l.now.breaks++
	l.lastBreak = err
	mayRetry := err.isTransient || err.Kind == ErrTimeout
	l.failWaiting(err, func(waited waitCounts) bool {
		return !mayRetry || waited.breaks > l.retries
	})
}

// requeue puts the calls of messages first in line.
func (l *lane) requeue(messages []*message, mayBeApplied bool) {
	var calls []*call
	for _, m := range messages {
		calls = append(calls, m.calls...)
	}
	for _, c := range calls {
		c.isRetry = c.isRetry || mayBeApplied
		c.isSent = false
	}
	l.waiting = append(calls, l.waiting...)
}

func (l *lane) failWaiting(err *Error, isOver func(waitCounts) bool) {
	l.failCalls(err, func(c *call) bool { return isOver(l.waitedBy(c)) })
}

// failCalls fails the waiting calls for which isOver holds.
func (l *lane) failCalls(err *Error, isOver func(*call) bool) {
	var kept []*call
	for _, c := range l.waiting {
		if isOver(c) {
			l.fail(c, err)
		} else {
			kept = append(kept, c)
		}
	}
	l.waiting = kept
}

func (l *lane) fail(c *call, err *Error) {
	c.fail(err)
	if l.isPrivate {
		l.stopped = err
	}
}
