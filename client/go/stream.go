package bloomsmith

import (
	"context"
	"iter"
	"sync"
)

// A Result is a key with its answer.
type Result[K, A any] struct {
	Key    K
	Answer A
}

// AddStream adds the keys of an iterator in bounded memory, and yields each with its answer, in
// order. An error is the last thing that it yields.
//
// So that no key waits for a later one, keys runs on a goroutine of its own, ahead of the answers.
// It must not reuse the memory of a key. If the loop ends early, keys is stopped at its next yield,
// and those that it has already yielded may have been added.
func (f *Filter[K]) AddStream(
	ctx context.Context, keys iter.Seq[K],
) iter.Seq2[Result[K, Added], error] {
	return answerStream(ctx, f, opAdd, keys, (*outcome).added)
}

// ContainsStream queries the keys of an iterator, as [Filter.AddStream] adds them.
func (f *Filter[K]) ContainsStream(
	ctx context.Context, keys iter.Seq[K],
) iter.Seq2[Result[K, bool], error] {
	return answerStream(ctx, f, opContains, keys, (*outcome).isYes)
}

func answerStream[K, A any](
	ctx context.Context, f *Filter[K], op operation, keys iter.Seq[K], answer func(*outcome, int) A,
) iter.Seq2[Result[K, A], error] {
	return func(yield func(Result[K, A], error) bool) {
		err := f.stream(ctx, op, keys, func(c *call, keys []K) bool {
			for i, key := range keys {
				if !yield(Result[K, A]{key, answer(&c.outcome, i)}, nil) {
					return false
				}
			}
			return true
		})
		if err != nil {
			yield(Result[K, A]{}, err)
		}
	}
}

// stream sends whatever keys have been produced whenever there is room, and gives each batch to
// answered, until that returns false.
func (f *Filter[K]) stream(
	ctx context.Context, op operation, keys iter.Seq[K], answered func(*call, []K) bool,
) *Error {
	p := newPipeline(&f.handle, op)
	defer p.lane.stop()
	input := startFeed(keys, f.write)
	defer input.stop()
	var sent [][]K
	hasEnded := false
	for {
		var inputReady signal
		if !hasEnded && p.hasRoom() {
			var c *call
			var taken []K
			if c, taken, hasEnded = input.take(); c != nil {
				p.send(ctx, c)
				sent = append(sent, taken)
			}
			inputReady = input.ready
		}
		if hasEnded && p.isEmpty() {
			return nil
		}
		if !p.isReady() {
			select {
			case <-inputReady:
				continue
			case <-p.oldestDone():
				// Put back for next.
				p.oldestDone().raise()
			case <-f.client.session().router.alive.Done():
				p.refusal = errClosed
			case <-ctx.Done():
				p.refusal = whyEnded(ctx)
			}
		}
		c, err := p.next(ctx)
		if err != nil || !answered(c, sent[0]) {
			return err
		}
		c.recycle()
		sent[0], sent = nil, sent[1:]
	}
}

// A feed runs an iterator on its own goroutine, at most one batch ahead of take.
type feed[K any] struct {
	// ready is raised when there is something to take.
	ready signal

	mu        sync.Mutex
	wasTaken  sync.Cond
	call      *call
	keys      []K
	hasEnded  bool
	isStopped bool
	// panicked is what the iterator panicked with, to be raised on the caller's goroutine.
	panicked any
}

func startFeed[K any](keys iter.Seq[K], write func(*KeyWriter, K)) *feed[K] {
	f := &feed[K]{ready: newSignal(), call: newCall()}
	f.wasTaken.L = &f.mu
	go func() {
		defer func() { f.end(recover()) }()
		for key := range keys {
			if !f.put(key, write) {
				return
			}
		}
	}()
	return f
}

func (f *feed[K]) put(key K, write func(*KeyWriter, K)) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	push(&f.call.keys, write, key)
	if f.keys = append(f.keys, key); len(f.keys) == 1 {
		f.ready.raise()
	}
	for f.call.keys.isFull() && !f.isStopped {
		f.wasTaken.Wait()
	}
	return !f.isStopped
}

func (f *feed[K]) end(panicked any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// There is no caller left to raise it.
	if panicked != nil && f.isStopped {
		panic(panicked)
	}
	f.hasEnded, f.panicked = true, panicked
	f.ready.raise()
}

// take gives the keys that have been produced, or nil if there are none.
func (f *feed[K]) take() (c *call, keys []K, hasEnded bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.panicked != nil {
		panic(f.panicked)
	}
	if len(f.keys) > 0 {
		c, keys = f.call, f.keys
		f.call, f.keys = newCall(), make([]K, 0, len(keys))
		f.wasTaken.Signal()
	}
	return c, keys, f.hasEnded
}

func (f *feed[K]) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.isStopped = true
	f.wasTaken.Signal()
}
