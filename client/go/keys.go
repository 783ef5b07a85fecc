package bloomsmith

import (
	"encoding/binary"
	"slices"
)

// Integer is any type of integer key.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// ByteKeys gives a handle to the same filter that takes []byte keys. A string and its bytes are
// one key.
func ByteKeys[From any](f *Filter[From]) *Filter[[]byte] {
	return CustomKeys(f, (*KeyWriter).Bytes)
}

// IntKeys gives a handle that takes integer keys, for a filter whose key type is [KeyTypeInt64].
// Only the value counts, and a uint64 above the largest int64 keeps its bits.
//
//	ids := bloomsmith.IntKeys[uint64](client.Filter("ids"))
func IntKeys[K Integer, From any](f *Filter[From]) *Filter[K] {
	return CustomKeys(f, writeInt[K])
}

func writeInt[K Integer](w *KeyWriter, key K) { w.Int(int64(key)) }

// CustomKeys gives a handle that takes keys of any type, which write puts straight into a message.
// Equal values must write equal keys, in every program that uses the filter.
//
//	visits := bloomsmith.CustomKeys(seen, func(w *bloomsmith.KeyWriter, v Visit) {
//		w.Int(v.User)
//		w.Text(v.Page)
//	})
func CustomKeys[K, From any](f *Filter[From], write func(*KeyWriter, K)) *Filter[K] {
	return &Filter[K]{f.handle, write}
}

// ByteSearch is [ByteKeys] for a search.
func ByteSearch[From any](s *Search[From]) *Search[[]byte] {
	return CustomSearch(s, (*KeyWriter).Bytes)
}

// IntSearch is [IntKeys] for a search.
func IntSearch[K Integer, From any](s *Search[From]) *Search[K] {
	return CustomSearch(s, writeInt[K])
}

// CustomSearch is [CustomKeys] for a search.
func CustomSearch[K, From any](s *Search[From], write func(*KeyWriter, K)) *Search[K] {
	return &Search[K]{s.question, write}
}

// A KeyWriter takes one key. A single value is a plain key. Two or more are the parts of a
// composite byte key, in which each has its length before it: ("ab", "c") is not ("a", "bc").
type KeyWriter struct {
	data []byte
	// start is where the current key begins in data.
	start  int
	parts  int
	hasInt bool
}

// Text writes the bytes of a string.
func (w *KeyWriter) Text(value string) {
	w.beginPart(len(value))
	w.data = append(w.data, value...)
}

// Bytes writes bytes, and does not keep the slice.
func (w *KeyWriter) Bytes(value []byte) {
	w.beginPart(len(value))
	w.data = append(w.data, value...)
}

// Int writes an integer. Give a uint64 as int64(value), which keeps its bits.
func (w *KeyWriter) Int(value int64) {
	w.beginPart(8)
	w.data = binary.LittleEndian.AppendUint64(w.data, uint64(value))
	w.hasInt = true
}

func (w *KeyWriter) beginPart(length int) {
	w.parts++
	if w.parts > 1 {
		w.writeLength(length)
	}
}

func (w *KeyWriter) writeLength(length int) {
	// Only now does the first value turn out to be a part.
	if w.parts == 2 {
		var first [4]byte
		binary.LittleEndian.PutUint32(first[:], uint32(len(w.data)-w.start))
		w.data = slices.Insert(w.data, w.start, first[:]...)
	}
	w.data = binary.LittleEndian.AppendUint32(w.data, uint32(length))
}
