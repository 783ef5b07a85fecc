package bloomsmith

import (
	"context"
	"iter"
	"runtime"
)

// A pipeline is the batches of one large call. It has a lane of its own, so that it cannot hold up
// small calls.
type pipeline struct {
	filter *handle
	lane   *lane
	// pending has the calls whose answers have not been taken, oldest first.
	pending []*call
	// refusal is why a batch was not sent. It comes after the answers of the pending ones.
	refusal *Error
}

func newPipeline(filter *handle, op operation) *pipeline {
	return &pipeline{filter: filter, lane: newLane(filter.client.session().router, op, true)}
}

func (p *pipeline) hasRoom() bool { return p.refusal == nil && len(p.pending) < maxInFlight }

func (p *pipeline) isEmpty() bool { return p.refusal == nil && len(p.pending) == 0 }

func (p *pipeline) send(ctx context.Context, c *call) {
	if p.refusal = p.filter.prepare(ctx, c); p.refusal == nil {
		p.lane.submit(c)
		p.pending = append(p.pending, c)
	}
}

// isReady reports whether there is an answer or an error to take.
func (p *pipeline) isReady() bool {
	return p.refusal != nil || len(p.oldestDone()) > 0
}

func (p *pipeline) oldestDone() signal {
	if len(p.pending) == 0 {
		return nil
	}
	return p.pending[0].done
}

// next waits for the oldest call. The pipeline must not be empty.
func (p *pipeline) next(ctx context.Context) (*call, *Error) {
	if len(p.pending) == 0 {
		return nil, p.refusal
	}
	c := p.pending[0]
	p.pending[0], p.pending = nil, p.pending[1:]
	return c, p.filter.await(ctx, p.lane, c)
}

// callInBatches cuts keys into batches, and gives each to answered, in order.
func (f *Filter[K]) callInBatches(
	ctx context.Context, op operation, keys iter.Seq[K], answered func(*call),
) *Error {
	var p *pipeline
	defer func() {
		if p != nil {
			p.lane.stop()
		}
	}()
	// sendThenTake sends a batch, and takes answers for as long as mustTake holds.
	sendThenTake := func(c *call, mustTake func() bool) *Error {
		if p == nil {
			p = newPipeline(&f.handle, op)
		}
		p.send(ctx, c)
		// With no idle core, the batch would otherwise wait until the pipeline is full.
		runtime.Gosched()
		for mustTake() {
			oldest, err := p.next(ctx)
			if err != nil {
				return err
			}
			answered(oldest)
			oldest.recycle()
		}
		return nil
	}

	c := newCall()
	for key := range keys {
		push(&c.keys, f.write, key)
		if !c.keys.isFull() {
			continue
		}
		if err := sendThenTake(c, func() bool { return !p.hasRoom() || p.isReady() }); err != nil {
			return err
		}
		c = newCall()
	}
	if p != nil || op == opAddWithoutAnswers {
		return sendThenTake(c, func() bool { return !p.isEmpty() })
	}
	if err := f.callShared(ctx, op, c); err != nil {
		return err
	}
	answered(c)
	c.recycle()
	return nil
}
