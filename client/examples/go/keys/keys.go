// Package keys handles keys on their way to the server, and answers on their way back.
package keys

import (
	"bufio"
	"bytes"
	"os"
	"slices"

	pb "example.com/tour/gen/bloomsmith/v1"
)

const batchBytes = 64 << 10

// ReadBatches makes a key of each line that is not empty, without its ending or a byte order
// mark. It stops at the first error of visit.
func ReadBatches(path string, visit func(batch [][]byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, 2<<20) // A key may have 1 MiB.

	var batch [][]byte
	for first, size := true, 0; lines.Scan(); first = false {
		key := lines.Bytes()
		if first {
			key = bytes.TrimPrefix(key, []byte("\uFEFF"))
		}
		if len(key) > 0 {
			batch, size = append(batch, bytes.Clone(key)), size+len(key)+1
		}
		if size >= batchBytes {
			if err := visit(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	if err := lines.Err(); err != nil || len(batch) == 0 {
		return err
	}
	return visit(batch)
}

// Pack joins keys into the packed form.
func Pack(keys [][]byte) *pb.Batch {
	packed := &pb.PackedKeys{Data: bytes.Join(keys, nil)}
	differs := func(key []byte) bool { return len(key) != len(keys[0]) }
	if len(packed.Data) > 0 && !slices.ContainsFunc(keys, differs) {
		packed.Width = uint32(len(keys[0]))
	} else {
		packed.Lengths = make([]uint32, len(keys))
		for i, key := range keys {
			packed.Lengths[i] = uint32(len(key))
		}
	}
	return &pb.Batch{Packed: packed}
}

// Bit returns the answer for key i of a batch.
func Bit(bitmap []byte, i int) bool {
	return bitmap[i/8]>>(i%8)&1 == 1
}
