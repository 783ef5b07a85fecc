package bloomsmith

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"sync/atomic"
)

// Added is the answer to an add. To lose no event, drop only those that are [Seen].
type Added uint8

const (
	// Unknown says that the key was there, but a lost try of this very add may have put it there.
	// It is also what comes with an error.
	Unknown Added = iota
	// New says that the key was certainly not in the filter.
	New
	// Seen says that the key was in the filter, or is a false positive.
	Seen
)

// String gives "new", "seen" or "unknown".
func (a Added) String() string {
	switch a {
	case New:
		return "new"
	case Seen:
		return "seen"
	}
	return "unknown"
}

// A Filter is a handle to one named filter, whose keys have the type K.
type Filter[K any] struct {
	handle
	write func(*KeyWriter, K)
}

// A handle is the part of a Filter that does not depend on the type of key.
type handle struct {
	client    *Client
	name      string
	nameError *Error
	// excessRate holds the bits of the latest outcome.excessRate.
	excessRate *atomic.Uint64
}

// Name gives the filter's name.
func (f *Filter[K]) Name() string { return f.name }

// WithConsistency gives a handle to the same filter at another consistency.
func (f *Filter[K]) WithConsistency(level Consistency) *Filter[K] {
	other := *f
	other.client = f.client.WithConsistency(level)
	return &other
}

// OverCapacity gives the false-positive rate, if the latest add through this handle found it
// clearly above the spec's.
func (f *Filter[K]) OverCapacity() (rate float64, isOver bool) {
	rate = math.Float64frombits(f.excessRate.Load())
	return rate, rate > 0
}

// Add adds one key.
func (f *Filter[K]) Add(ctx context.Context, key K) (Added, error) {
	return answerOne(ctx, f, opAdd, key, (*outcome).added)
}

// Contains reports whether a key may have been added. False without an error is certain.
func (f *Filter[K]) Contains(ctx context.Context, key K) (bool, error) {
	return answerOne(ctx, f, opContains, key, (*outcome).isYes)
}

// AddAll adds any number of keys, and answers in their order. With an error come the answers to
// the keys before the batch that failed.
func (f *Filter[K]) AddAll(ctx context.Context, keys []K) ([]Added, error) {
	return answerAll(ctx, f, opAdd, keys, (*outcome).added)
}

// ContainsAll queries any number of keys, as [Filter.AddAll] adds them.
func (f *Filter[K]) ContainsAll(ctx context.Context, keys []K) ([]bool, error) {
	return answerAll(ctx, f, opContains, keys, (*outcome).isYes)
}

// BulkSummary is the result of [Filter.BulkAdd].
type BulkSummary struct {
	// KeyCount is how many keys were added.
	KeyCount uint64
	// NewCount is how many of them were new.
	NewCount uint64
	// Uncertain says that some batch was sent again, so NewCount may be too low.
	Uncertain bool
}

// BulkAdd adds all keys of an iterator in bounded memory. It runs the iterator on the caller's
// goroutine, keeps no key, and sends a batch when it is full. With an error comes the summary of
// the keys before the batch that failed.
func (f *Filter[K]) BulkAdd(ctx context.Context, keys iter.Seq[K]) (BulkSummary, error) {
	var summary BulkSummary
	err := f.callInBatches(ctx, opAddWithoutAnswers, keys, func(c *call) {
		summary.KeyCount += uint64(c.keys.count())
		summary.NewCount += c.newCount
		summary.Uncertain = summary.Uncertain || c.isUncertain
	})
	return summary, asError(err)
}

func answerAll[K, A any](
	ctx context.Context, f *Filter[K], op operation, keys []K, answer func(*outcome, int) A,
) ([]A, error) {
	answers := make([]A, 0, len(keys))
	err := f.callInBatches(ctx, op, slices.Values(keys), func(c *call) {
		for i := range c.keys.count() {
			answers = append(answers, answer(&c.outcome, i))
		}
	})
	return answers, asError(err)
}

func answerOne[K, A any](
	ctx context.Context, f *Filter[K], op operation, key K, answer func(*outcome, int) A,
) (result A, _ error) {
	c := newCall()
	push(&c.keys, f.write, key)
	if err := f.callShared(ctx, op, c); err != nil {
		return result, err
	}
	result = answer(&c.outcome, 0)
	c.recycle()
	return result, nil
}

// callShared makes a call of one batch, on the lane that all such calls share.
func (h *handle) callShared(ctx context.Context, op operation, c *call) *Error {
	if err := h.prepare(ctx, c); err != nil {
		return err
	}
	shared := h.client.session().adds
	if op == opContains {
		shared = h.client.session().queries
	}
	shared.submit(c)
	return h.await(ctx, shared, c)
}

// prepare addresses a call to this filter, or says why it cannot be sent.
func (h *handle) prepare(ctx context.Context, c *call) *Error {
	c.name = h.name
	if ctx.Err() != nil {
		return whyEnded(ctx)
	}
	return cmp.Or(c.keys.checkOneType(), h.nameError)
}

func (h *handle) await(ctx context.Context, l *lane, c *call) *Error {
	if err := l.await(ctx, c); err != nil {
		return err
	}
	// Writing only a change keeps callers on many cores from fighting over the cache line.
	if l.op != opContains && math.Float64bits(c.excessRate) != h.excessRate.Load() {
		h.excessRate.Store(math.Float64bits(c.excessRate))
	}
	return nil
}
