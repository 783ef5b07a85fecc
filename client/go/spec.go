package bloomsmith

import (
	"time"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// Spec says what a filter is. Give either Capacity, or Bits and Hashes. Every other field may be
// left at zero, for the server's default.
type Spec struct {
	// Capacity is how many distinct keys it is sized for. With a window, those of one window.
	Capacity uint64
	// FPRate is the highest acceptable false-positive rate. The default is 0.01.
	FPRate float64
	// Window makes a key last at least this long after its latest add, and at most 1.25 times.
	Window time.Duration
	// KeyType is the one type of key that it takes. The default is bytes, which includes strings.
	KeyType pb.KeyType
	// WhenFull is what happens past the capacity.
	WhenFull pb.WhenFull
	// Bits is a raw size.
	Bits uint64
	// Hashes is the raw number of bits that a key sets.
	Hashes uint32
	// Seed is that of the native hash. Filters with different seeds merge only by stacking.
	Seed uint64
	// Scheme is how keys become bits.
	Scheme pb.Scheme
	// Funnel is how Guava turns a key into bytes, in a Guava scheme.
	Funnel pb.Funnel
}

// The usual values for a [Spec]. Package bloomsmithv1 has the schemes and the funnels.
const (
	KeyTypeBytes    = pb.KeyType_KEY_TYPE_BYTES
	KeyTypeInt64    = pb.KeyType_KEY_TYPE_INT64
	WhenFullGrow    = pb.WhenFull_WHEN_FULL_GROW
	WhenFullDegrade = pb.WhenFull_WHEN_FULL_DEGRADE
)

// Info describes a filter: its spec, its policy, its times, its bases and how full it is.
type Info = pb.FilterInfo

func (s Spec) toWire() *pb.FilterSpec {
	wire := &pb.FilterSpec{
		Capacity: s.Capacity, KeyType: s.KeyType, WhenFull: s.WhenFull,
		Bits: s.Bits, Hashes: s.Hashes, Seed: s.Seed, Scheme: s.Scheme, Funnel: s.Funnel,
		Window: durationUnlessZero(s.Window),
	}
	if s.FPRate != 0 {
		wire.FpRate = &s.FPRate
	}
	return wire
}
