// The Go driver. ../../drive describes its commands.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"

	"example.com/tour/connect"
	pb "example.com/tour/gen/bloomsmith/v1"
	"example.com/tour/keys"
)

var (
	samples     = []string{"", " a b ", "Grüße, café", "🌸", "\x00\xff", strings.Repeat("k", 65536)}
	nearSamples = []string{" ", "a b", "Grüße, cafe\u0301", "🌹", "\x00", strings.Repeat("k", 65535)}
	ints        = []int64{-1, 1<<53 + 1, math.MaxInt64}
	nearInts    = []int64{1<<32 - 1, 1 << 53, math.MinInt64}

	ctx = context.Background()
)

type batches = [][][]byte

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func show(answers []bool) {
	line := make([]byte, len(answers))
	for i, yes := range answers {
		line[i] = '0'
		if yes {
			line[i] = '1'
		}
	}
	fmt.Printf("%s\n", line)
}

func eachForm(name string, texts []string, ints []int64, call func(string, *pb.Batch) []bool) {
	var list [][]byte
	for _, text := range texts {
		list = append(list, []byte(text))
	}
	show(call(name+":plain", &pb.Batch{Keys: list}))
	show(call(name+":packed", keys.Pack(list)))
	show(call(name+":ints", &pb.Batch{Ints: ints}))
}

// exchange sends in the background, and visits the answers to each batch.
func exchange[Request, Reply any](
	stream grpc.BidiStreamingClient[Request, Reply], all batches,
	request func(*pb.Batch) *Request, bitmap func(*Reply) []byte, visit func([]bool),
) {
	go func() {
		defer stream.CloseSend()
		for _, batch := range all {
			if stream.Send(request(keys.Pack(batch))) != nil {
				return // Recv gives the cause.
			}
		}
	}()
	for _, batch := range all {
		bits, answers := bitmap(must(stream.Recv())), make([]bool, len(batch))
		for i := range answers {
			answers[i] = keys.Bit(bits, i)
		}
		visit(answers)
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		log.Fatalf("the stream did not end cleanly: %v", err)
	}
}

func streamed(c pb.FilterServiceClient, name string, add bool, all batches, visit func([]bool)) {
	if add {
		exchange(must(c.AddStream(ctx)), all, func(batch *pb.Batch) *pb.AddStreamRequest {
			return &pb.AddStreamRequest{Name: name, Batch: batch, Bitmap: true}
		}, (*pb.AddStreamResponse).GetIsNewBitmap, visit)
	} else {
		exchange(must(c.ContainsStream(ctx)), all, func(batch *pb.Batch) *pb.ContainsStreamRequest {
			return &pb.ContainsStreamRequest{Name: name, Batch: batch, Bitmap: true}
		}, (*pb.ContainsStreamResponse).GetMaybeBitmap, visit)
	}
}

func streamFile(c pb.FilterServiceClient, call, name, size, path, pace string) {
	var lines [][]byte
	check(keys.ReadBatches(path, func(batch [][]byte) error {
		lines = append(lines, batch...)
		return nil
	}))
	all := slices.Collect(slices.Chunk(lines, must(strconv.Atoi(size))))
	if call == "bulk" {
		stream := must(c.BulkAdd(ctx))
		for _, batch := range all {
			if stream.Send(&pb.BulkAddRequest{Name: name, Batch: keys.Pack(batch)}) != nil {
				break // CloseAndRecv gives the cause.
			}
		}
		total := must(stream.CloseAndRecv())
		fmt.Println(total.KeyCount, total.NewCount)
		return
	}
	number, pause := 0, 2*time.Second
	streamed(c, name, call == "add", all, func(answers []bool) {
		if pace == "slow" && number%1000 == 0 {
			time.Sleep(pause)
			pause = 10 * time.Millisecond
		}
		number++
		show(answers)
	})
}

func main() {
	command, args := os.Args[1], os.Args[2:]
	if command == "time" {
		measure(args[0], args[1], args[2], must(strconv.Atoi(args[3])), args[4])
		return
	}
	conn := must(connect.FromEnv())
	defer conn.Close()
	c := pb.NewFilterServiceClient(conn)
	switch command {
	case "add-samples":
		eachForm(args[0], samples, ints, func(name string, batch *pb.Batch) []bool {
			return must(c.Add(ctx, &pb.AddRequest{Name: name, Batch: batch})).IsNew
		})
	case "find-samples":
		texts, numbers := slices.Concat(samples, nearSamples), slices.Concat(ints, nearInts)
		eachForm(args[0], texts, numbers, func(name string, batch *pb.Batch) []bool {
			return must(c.Contains(ctx, &pb.ContainsRequest{Name: name, Batch: batch})).Maybe
		})
	case "add-lines":
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			batch := keys.Pack([][]byte{lines.Bytes()})
			reply := must(c.Add(ctx, &pb.AddRequest{Name: args[0], Batch: batch}))
			show([]bool{reply.IsNew[0] || reply.Uncertain})
		}
	default:
		streamFile(c, args[0], args[1], args[2], args[3], args[4])
	}
}
