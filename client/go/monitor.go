package bloomsmith

import (
	"context"
	"time"
)

// Silence is counted in ticks, so that a pause of this process costs the replica only one. It
// takes up to two to notice, ticksToAnswer to be sure and one to compare: at most 0.9 s.
const (
	silenceTick   = 150 * time.Millisecond
	ticksToAnswer = 3
)

func (r *route) followHealth() {
	if r.updates == nil {
		return
	}
	for {
		update, err := r.updates.Recv()
		if err != nil {
			// The connection is gone, or the server is stopping.
			r.retire()
			return
		}
		r.noteHealth(update)
		r.attention.raise()
	}
}

// leaveWhenUnfit leaves a replica that is unhealthy or silent, but only once another connection
// has been found healthy. So a lone server keeps the whole timeout, and when all replicas are slow
// nobody moves.
func (r *router) leaveWhenUnfit(current *route) {
	failedSearches := 0
	for current.waitUntilUnfit() {
		before := current.socket.reads.Load()
		other, err := r.search(current.alive, current.replica.socket)
		// The other may be this very server, back from a pause. Then it answers here too.
		sleep(current.alive, silenceTick)
		isBack := current.socket.reads.Load() != before && current.isHealthy.Load()
		if !isBack && err == nil && other.isHealthy.Load() {
			// In this order: the router takes a route only in place of a retired one, and the
			// calls that are cut off here must find the new route ready.
			current.retire()
			r.offer(other)
			current.abandon()
			return
		}
		if err == nil {
			other.close()
		}
		if isBack {
			failedSearches = 0
			continue
		}
		failedSearches++
		sleep(current.alive, backoff(failedSearches))
		current.waitForAttention()
	}
}

// waitUntilUnfit is true once the replica is unhealthy, or is silent while a call waits, and false
// once the route has closed.
func (r *route) waitUntilUnfit() bool {
	for r.isHealthy.Load() && r.alive.Err() == nil {
		r.waitForAttention()
		if r.isHealthy.Load() && r.isQuietFor(1) && r.waiting.Load() > 0 && r.ignoresQuestion() {
			break
		}
	}
	return r.alive.Err() == nil
}

func (r *route) waitForAttention() {
	if r.waiting.Load() == 0 {
		select {
		case <-r.attention:
		case <-r.alive.Done():
		}
	}
}

func (r *route) ignoresQuestion() bool {
	ctx, cancel := context.WithCancel(r.alive)
	defer cancel()
	before := r.socket.reads.Load()
	go r.askHealth(ctx)
	return r.isQuietFor(ticksToAnswer) && r.socket.reads.Load() == before
}

func (r *route) isQuietFor(ticks int) bool {
	before := r.socket.reads.Load()
	for range ticks {
		if !sleep(r.alive, silenceTick) || r.socket.reads.Load() != before {
			return false
		}
	}
	return true
}
