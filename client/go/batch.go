package bloomsmith

import (
	"encoding/binary"
	"slices"

	pb "example.com/bloomsmith/bloomsmithv1"
)

const (
	fullBatchKeys  = 4096
	fullBatchBytes = 256 << 10
)

// A batch is keys packed end to end, as they travel.
type batch struct {
	KeyWriter
	lengths  []uint32
	intCount int
}

func push[K any](b *batch, write func(*KeyWriter, K), key K) {
	b.start, b.parts, b.hasInt = len(b.data), 0, false
	write(&b.KeyWriter, key)
	b.lengths = append(b.lengths, uint32(len(b.data)-b.start))
	if b.hasInt && b.parts == 1 {
		b.intCount++
	}
}

func (b *batch) clear() {
	b.data, b.lengths, b.intCount = b.data[:0], b.lengths[:0], 0
}

func (b *batch) append(other *batch) {
	b.data = append(b.data, other.data...)
	b.lengths = append(b.lengths, other.lengths...)
	b.intCount += other.intCount
}

func (b *batch) count() int    { return len(b.lengths) }
func (b *batch) hasInts() bool { return b.intCount > 0 }
func (b *batch) isFull() bool  { return fillsABatch(b.count(), len(b.data)) }

func fillsABatch(keys, bytes int) bool { return keys >= fullBatchKeys || bytes >= fullBatchBytes }

func (b *batch) checkOneType() *Error {
	if b.hasInts() && b.intCount != b.count() {
		const fault = "the keys are both integers and bytes, and a filter takes one type"
		return newError(ErrWrongKeyType, fault)
	}
	return nil
}

func (b *batch) toWire() *pb.Batch {
	if b.count() == 0 {
		return &pb.Batch{}
	}
	if b.hasInts() {
		ints := make([]int64, b.count())
		for i := range ints {
			ints[i] = int64(binary.LittleEndian.Uint64(b.data[8*i:]))
		}
		return &pb.Batch{Ints: ints}
	}
	// On the wire a width of 0 means "none", so empty keys need lengths.
	width := b.lengths[0]
	if width == 0 || slices.ContainsFunc(b.lengths, func(n uint32) bool { return n != width }) {
		return &pb.Batch{Packed: &pb.PackedKeys{Data: b.data, Lengths: b.lengths}}
	}
	return &pb.Batch{Packed: &pb.PackedKeys{Data: b.data, Width: width}}
}
