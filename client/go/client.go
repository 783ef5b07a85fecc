// Package bloomsmith is the client library of bloomsmith, a Bloom filter service.
//
//	client, err := bloomsmith.Connect(ctx)
//	seen, err := client.Create(ctx, "seen", bloomsmith.Spec{Capacity: 1_000_000})
//	added, err := seen.Add(ctx, "alice")
//
// A [Client] and its [Filter] handles are safe for concurrent use. Concurrent calls share
// messages, are retried, and move to another replica when theirs fails.
package bloomsmith

import (
	"context"
	"sync/atomic"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// A Client is the way to a server or a cluster. Make one, and share it.
type Client struct {
	majority, local *session
	level           Consistency
	stop            func(*Error)
}

// A session is the connection of one consistency, with the lanes that all small calls share.
type session struct {
	router        *router
	adds, queries *lane
}

// Connect finds a server. Settings that no option gives come from the BLOOMSMITH_* environment
// variables. The context bounds only this call, not the client.
func Connect(ctx context.Context, options ...Option) (*Client, error) {
	s, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	alive, stop := withStop(context.Background())
	cluster := &atomic.Value{}
	newSession := func(level Consistency) *session {
		r := &router{settings: s, level: level, alive: alive, cluster: cluster}
		return &session{r, newLane(r, opAdd, false), newLane(r, opContains, false)}
	}
	c := &Client{newSession(Majority), newSession(Local), s.consistency, stop}
	first, err := c.session().router.route(ctx)
	if err != nil {
		c.Close()
		return nil, err
	}
	first.release()
	return c, nil
}

// Close ends the connections. Calls in progress and later ones fail with [ErrClosed], on every
// handle that came from this client. It always returns nil.
func (c *Client) Close() error {
	c.stop(errClosed)
	return nil
}

// WithConsistency gives a handle to the same client at another consistency.
func (c *Client) WithConsistency(level Consistency) *Client {
	other := *c
	other.level = level
	return &other
}

func (c *Client) session() *session {
	if c.level == Local {
		return c.local
	}
	return c.majority
}

// Filter gives a handle that takes string keys, without asking whether the filter exists. For
// other keys, pass it to [ByteKeys], [IntKeys] or [CustomKeys].
func (c *Client) Filter(name string) *Filter[string] {
	return &Filter[string]{handle{c, name, checkName(name), &atomic.Uint64{}}, (*KeyWriter).Text}
}

// Create makes an empty filter. If it exists with the same spec, it keeps its keys.
func (c *Client) Create(ctx context.Context, name string, spec Spec) (*Filter[string], error) {
	return c.CreateWithPolicy(ctx, name, spec, Policy{})
}

// CreateWithPolicy is [Client.Create] with a policy. A filter that exists keeps its own.
func (c *Client) CreateWithPolicy(
	ctx context.Context, name string, spec Spec, policy Policy,
) (*Filter[string], error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	request := &pb.CreateFilterRequest{Name: name, Spec: spec.toWire(), Policy: policy.toWire()}
	_, err := unary(ctx, c.majority.router, patient, request, pb.FilterServiceClient.CreateFilter)
	if err != nil {
		return nil, err
	}
	return c.Filter(name), nil
}

// List describes the filters whose names start with prefix, in the order of their names.
func (c *Client) List(ctx context.Context, prefix string) ([]*Info, error) {
	all, err := c.list(ctx, prefix)
	return all, asError(err)
}

func (c *Client) list(ctx context.Context, prefix string) (all []*Info, err *Error) {
	r := c.session().router
	request := &pb.ListFiltersRequest{Prefix: prefix, PageSize: 1000, Consistency: r.level}
	for {
		page, err := unary(ctx, r, short, request, pb.FilterServiceClient.ListFilters)
		if err != nil {
			return nil, err
		}
		all = append(all, page.Filters...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return all, nil
		}
	}
}

// checkName keeps out of a shared stream an empty name, which means that of the message before,
// and one that is not UTF-8, which would break it.
func checkName(name string) *Error {
	if isWord(name, 200) {
		return nil
	}
	const fault = "the name %.220q is not 1 to 200 printable ASCII characters without spaces"
	return newError(ErrInvalidName, fault, name)
}

// asError keeps a nil *Error from becoming an error that is not nil.
func asError(err *Error) error {
	if err == nil {
		return nil
	}
	return err
}
