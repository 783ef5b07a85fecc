package bloomsmith

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// A timeout is counted in ticks, so that a pause of this process uses up one tick and not all
	// the time that the server was given.
	ticksPerTimeout = 8
	firstBackoff    = 25 * time.Millisecond
	longestBackoff  = time.Second
)

// A signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, length time.Duration) bool {
	if length > 0 {
		select {
		case <-time.After(length):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// afterTimeout calls expire once the timeout has passed in ticks, unless ctx ends first.
func afterTimeout(ctx context.Context, timeout time.Duration, expire func()) {
	for range ticksPerTimeout {
		if !sleep(ctx, timeout/ticksPerTimeout) {
			return
		}
	}
	expire()
}

// backoff is the pause after so many failures in a row. It is random so that clients do not
// return together.
func backoff(failures int) time.Duration {
	if failures == 0 {
		return 0
	}
	longest := min(firstBackoff<<min(failures-1, 16), longestBackoff)
	return longest/2 + rand.N(longest/2)
}
