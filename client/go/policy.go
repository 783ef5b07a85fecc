package bloomsmith

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// Policy is the rules that a filter lives by. A field left at zero sets no rule.
type Policy struct {
	// TTL deletes the filter this long after it was created.
	TTL time.Duration
	// IdleTTL deletes the filter this long after its latest add, merge or clear.
	IdleTTL time.Duration
	// MaxBytes refuses growth past this much memory, with [ErrOverCap].
	MaxBytes uint64
	// Protect refuses to clear, delete or replace the filter, with [ErrProtected]. It still expires.
	Protect bool
}

func (p Policy) toWire() *pb.FilterPolicy {
	return &pb.FilterPolicy{
		Ttl: durationUnlessZero(p.TTL), IdleTtl: durationUnlessZero(p.IdleTTL),
		MaxBytes: p.MaxBytes, Protect: p.Protect,
	}
}

// Update is a change of a [Policy]. A nil field stays as it is, and a pointer to zero removes the
// rule.
type Update struct {
	// TTL and IdleTTL count from now.
	TTL, IdleTTL *time.Duration
	// MaxBytes is the cap on memory.
	MaxBytes *uint64
	// Protect protects the filter, or ends that.
	Protect *bool
	// WhenFull is what happens past the capacity. Zero leaves it as it is.
	WhenFull pb.WhenFull
}

// Update changes parts of the filter's policy, and describes the result.
func (f *Filter[K]) Update(ctx context.Context, update Update) (*Info, error) {
	if f.nameError != nil {
		return nil, f.nameError
	}
	request := &pb.UpdateFilterRequest{
		Name: f.name, Ttl: durationUnlessNil(update.TTL), IdleTtl: durationUnlessNil(update.IdleTTL),
		MaxBytes: update.MaxBytes, Protect: update.Protect, WhenFull: update.WhenFull,
	}
	reply, err := unary(ctx, f.writer(), patient, request, pb.FilterServiceClient.UpdateFilter)
	return reply.GetFilter(), asError(err)
}

func durationUnlessZero(length time.Duration) *durationpb.Duration {
	if length == 0 {
		return nil
	}
	return durationpb.New(length)
}

func durationUnlessNil(length *time.Duration) *durationpb.Duration {
	if length == nil {
		return nil
	}
	return durationpb.New(*length)
}
