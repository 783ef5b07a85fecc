package bloomsmith

import (
	"cmp"
	"context"
	"slices"

	pb "example.com/bloomsmith/bloomsmithv1"
)

const (
	// As many as the server takes, however many filters there are.
	keysPerSearchCall = 1000
	// Enough to hide a round trip.
	searchCallsAtOnce = 4
)

// A Search asks many filters for the same keys, which have the type K. It is safe for concurrent
// use, and looks its filters up anew for each batch of up to 1,000 keys.
type Search[K any] struct {
	question
	write func(*KeyWriter, K)
}

// A question is the part of a Search that does not depend on the type of key.
type question struct {
	client                *Client
	names                 []string
	prefix                *string
	anyOnly, allowMissing bool
	// refusal is why the names or the prefix cannot be sent.
	refusal *Error
}

// SearchNames gives a search of from 1 to 10,000 filters, without a call. It takes string keys.
// For other keys, pass it to [ByteSearch], [IntSearch] or [CustomSearch].
func (c *Client) SearchNames(names ...string) *Search[string] {
	q := question{client: c, names: slices.Clone(names)}
	for _, name := range names {
		q.refusal = cmp.Or(q.refusal, checkName(name))
	}
	return &Search[string]{q, (*KeyWriter).Text}
}

// SearchPrefix is [Client.SearchNames] for the filters whose names start with prefix, of which
// there may be up to 10,000.
func (c *Client) SearchPrefix(prefix string) *Search[string] {
	q := question{client: c, prefix: &prefix, refusal: checkPrefix(prefix)}
	return &Search[string]{q, (*KeyWriter).Text}
}

// AnyOnly gives a search that only says whether any filter may have each key, and not which.
func (s *Search[K]) AnyOnly() *Search[K] {
	other := *s
	other.anyOnly = true
	return &other
}

// AllowMissing gives a search that passes over names that mean no filter, and takes a prefix that
// matches none. Otherwise those are [ErrFilterNotFound], unless a template covers them.
func (s *Search[K]) AllowMissing() *Search[K] {
	other := *s
	other.allowMissing = true
	return &other
}

// WithConsistency gives the same search at another consistency.
func (s *Search[K]) WithConsistency(level Consistency) *Search[K] {
	other := *s
	other.client = s.client.WithConsistency(level)
	return &other
}

// Find asks for one key.
func (s *Search[K]) Find(ctx context.Context, key K) (Found, error) {
	all, err := s.FindAll(ctx, []K{key})
	if err != nil {
		return Found{}, err
	}
	return Found{all.Maybe[0], all.Filters[0], all.SearchSummary}, nil
}

// FindAll asks for any number of keys, and answers in their order. With an error come the answers
// to the keys before the batch that failed.
func (s *Search[K]) FindAll(parent context.Context, keys []K) (found FoundAll, _ error) {
	ctx, stop := withStop(parent)
	defer stop(errFinished)
	// With no keys, an empty batch still finds out whether the filters exist.
	first, rest := s.cutBatch(keys)
	pending := []pendingReply{s.start(ctx, first)}
	for ; len(pending) > 0; pending = pending[1:] {
		for len(rest) > 0 && len(pending) < searchCallsAtOnce {
			var next *batch
			next, rest = s.cutBatch(rest)
			pending = append(pending, s.start(ctx, next))
		}
		oldest := <-pending[0]
		if oldest.err != nil {
			return found, oldest.err
		}
		found.append(oldest.reply)
	}
	return found, nil
}

// cutBatch takes the keys of one call from the front.
func (s *Search[K]) cutBatch(keys []K) (front *batch, rest []K) {
	front = &batch{}
	for front.count() < min(len(keys), keysPerSearchCall) && !front.isFull() {
		push(front, s.write, keys[front.count()])
	}
	return front, keys[front.count():]
}

type searchOutcome struct {
	reply *pb.SearchResponse
	err   *Error
}

type pendingReply <-chan searchOutcome

func (q *question) start(ctx context.Context, keys *batch) pendingReply {
	done := make(chan searchOutcome, 1)
	go func() {
		reply, err := q.ask(ctx, keys)
		done <- searchOutcome{reply, err}
	}()
	return done
}

func (q *question) ask(ctx context.Context, keys *batch) (*pb.SearchResponse, *Error) {
	if err := cmp.Or(q.refusal, keys.checkOneType()); err != nil {
		return nil, err
	}
	r := q.client.session().router
	request := &pb.SearchRequest{
		Names: q.names, Prefix: q.prefix, Batch: keys.toWire(),
		AnyOnly: q.anyOnly, AllowMissing: q.allowMissing, Consistency: r.level,
	}
	reply, err := unary(ctx, r, short, request, pb.FilterServiceClient.Search)
	if err != nil {
		return nil, err
	}
	isMisfit := func(m *pb.SearchMatch) bool { return len(m.MaybeBitmap) != (keys.count()+7)/8 }
	if len(reply.Maybe) != keys.count() || slices.ContainsFunc(reply.Matches, isMisfit) {
		return nil, newError(ErrUnexpected, "the server's reply does not have one answer for each key")
	}
	return reply, nil
}
