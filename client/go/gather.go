package bloomsmith

// A message is calls that agree on the filter, the type of key and being a retry.
type message struct {
	calls           []*call
	keyCount, bytes int
}

// gather takes calls from the front of waiting to fill at most limit messages.
func gather(waiting []*call, limit int, keepsOrder bool) (messages []*message, rest []*call) {
	for i, c := range waiting {
		if c.isWithdrawn {
			continue
		}
		target := messageFor(c, messages, keepsOrder)
		if target == nil {
			if len(messages) == limit {
				return messages, waiting[i:]
			}
			target = &message{}
			messages = append(messages, target)
		}
		target.calls = append(target.calls, c)
		target.keyCount += c.keys.count()
		target.bytes += len(c.keys.data)
	}
	clear(waiting)
	return messages, waiting[:0]
}

func messageFor(c *call, messages []*message, keepsOrder bool) *message {
	for i := len(messages) - 1; i >= 0; i-- {
		if messages[i].takes(c) {
			return messages[i]
		}
		if keepsOrder {
			break
		}
	}
	return nil
}

func (m *message) takes(c *call) bool {
	first := m.calls[0]
	if first.mustGoAlone || c.mustGoAlone || c.keys.isFull() || fillsABatch(m.keyCount, m.bytes) {
		return false
	}
	// An empty batch fits a filter of either type, so it must not share the fate of other keys.
	isSameForm := first.keys.hasInts() == c.keys.hasInts() &&
		(m.keyCount == 0) == (c.keys.count() == 0)
	return isSameForm && first.isRetry == c.isRetry && first.name == c.name
}

// keys gives the keys of all calls, in joined if there are several.
func (m *message) keys(joined *batch) *batch {
	if len(m.calls) == 1 {
		return &m.calls[0].keys
	}
	joined.clear()
	for _, c := range m.calls {
		joined.append(&c.keys)
	}
	return joined
}

func (m *message) answer(reply outcome) {
	for _, c := range m.calls {
		c.outcome = reply
		reply.offset += c.keys.count()
		// The count is of the whole message, and must be summed only once.
		reply.newCount = 0
		c.done.raise()
	}
}
