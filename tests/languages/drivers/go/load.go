package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"example.com/bloomsmith"
)

// A load is callers that add new keys and query them, until they are stopped.
type load struct {
	callers   sync.WaitGroup
	isStopped atomic.Bool

	mu       sync.Mutex
	rounds   int
	failures []string
	longest  time.Duration
}

func startLoad(filter *bloomsmith.Filter[string], prefix string, callers int) *load {
	l := &load{failures: []string{}}
	for caller := range callers {
		l.callers.Go(func() {
			for round := 0; !l.isStopped.Load(); round++ {
				l.round(filter, fmt.Sprintf("%s-%d-%d", prefix, caller, round))
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	return l
}

func (l *load) round(filter *bloomsmith.Filter[string], key string) {
	start := time.Now()
	added, addErr := filter.Add(context.Background(), key)
	between := time.Now()
	isFound, queryErr := filter.Contains(context.Background(), key)
	longest := max(between.Sub(start), time.Since(between))

	l.mu.Lock()
	defer l.mu.Unlock()
	l.rounds++
	l.longest = max(l.longest, longest)
	if addErr != nil || queryErr != nil || added == bloomsmith.Seen || !isFound {
		failure := fmt.Sprintf("%s: add %v, %v; query %v, %v",
			key, added, addErr, isFound, queryErr)
		l.failures = append(l.failures, failure)
	}
}

func (l *load) stop() object {
	l.isStopped.Store(true)
	l.callers.Wait()
	longest := l.longest.Milliseconds()
	return object{"rounds": l.rounds, "failures": l.failures, "longest_ms": longest}
}
