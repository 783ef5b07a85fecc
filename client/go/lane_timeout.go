package bloomsmith

import "time"

// waitCounts make a lane give up on a call: ticks lead to its timeout, and breaks of the stream
// use up its retries. Both count from the call's arrival or the server's latest reply, whichever
// is later, so a long queue that moves is never cut.
type waitCounts struct{ ticks, breaks int }

func (l *lane) scheduleTick() {
	l.isTicking = true
	time.AfterFunc(l.router.timeout/ticksPerTimeout, l.onTick)
}

// onTick cuts the link if the oldest call is late. Ticks go on only while there is a call.
func (l *lane) onTick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isTicking = false
	if l.oldest() == nil {
		return
	}
	l.now.ticks++
	if l.link != nil && l.waited().isLate() {
		l.link.stop(l.router.timeoutOf("the server"))
	}
	l.scheduleTick()
}

func (l *lane) oldest() *call {
	if l.link != nil && len(l.link.inFlight) > 0 {
		return l.link.inFlight[0].calls[0]
	}
	if len(l.waiting) > 0 {
		return l.waiting[0]
	}
	return nil
}

// waited is how long the oldest call has waited.
func (l *lane) waited() waitCounts {
	if c := l.oldest(); c != nil {
		return l.waitedBy(c)
	}
	return waitCounts{}
}

func (l *lane) waitedBy(c *call) waitCounts {
	return waitCounts{
		ticks:  l.now.ticks - max(c.since.ticks, l.lastReply.ticks),
		breaks: l.now.breaks - max(c.since.breaks, l.lastReply.breaks),
	}
}

// The first tick may come at once, so it does not count.
func (w waitCounts) isLate() bool { return w.ticks > ticksPerTimeout }

func always(waitCounts) bool { return true }
