package bloomsmith

import "sync"

// A call is one caller's batch. From submit until done is raised, it belongs to the lane.
type call struct {
	name string
	keys batch
	done signal
	outcome
	err *Error

	// since is when the lane took it.
	since waitCounts
	// isRetry says that an earlier try may have been applied, and isSent that this one may be.
	isRetry, isSent bool
	isWithdrawn     bool
	mustGoAlone     bool
}

// spareCalls keeps calls with their memory, so that neither a key nor a batch allocates.
var spareCalls = sync.Pool{New: func() any { return &call{done: newSignal()} }}

func newCall() *call { return spareCalls.Get().(*call) }

// recycle is only for a call that was answered, since a lane may still hold any other.
func (c *call) recycle() {
	if cap(c.keys.data) <= 2*fullBatchBytes {
		c.keys.clear()
		*c = call{keys: c.keys, done: c.done}
		spareCalls.Put(c)
	}
}

func (c *call) fail(err *Error) {
	// Whatever ended it, what counts is whether any try may have reached a filter.
	c.err = err.withUncertainty(c.isRetry)
	c.done.raise()
}

// An outcome is a call's share of a reply.
type outcome struct {
	bitmap []byte
	// offset is the bit of the call's first key.
	offset      int
	newCount    uint64
	isUncertain bool
	// excessRate is the filter's rate if it is over capacity, and otherwise 0.
	excessRate float64
}

func (o *outcome) isYes(key int) bool { return isSet(o.bitmap, o.offset+key) }

func isSet(bitmap []byte, bit int) bool { return bitmap[uint(bit)/8]>>(uint(bit)%8)&1 == 1 }

func (o *outcome) added(key int) Added {
	switch {
	case o.isYes(key):
		return New
	case o.isUncertain:
		return Unknown
	}
	return Seen
}
