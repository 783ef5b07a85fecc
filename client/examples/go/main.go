// A tour of bloomsmith. The argument is a text file with one key a line.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"example.com/tour/connect"
	pb "example.com/tour/gen/bloomsmith/v1"
	"example.com/tour/keys"
)

type client = pb.FilterServiceClient

var answer = map[bool]string{true: "maybe", false: "no"}

// withDeadline gives each unary call, with its retries, a deadline of its own.
func withDeadline(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return invoke(ctx, method, request, reply, conn, options...)
}

func create(ctx context.Context, c client, name string, keyType pb.KeyType) error {
	spec := &pb.FilterSpec{Capacity: 1_000_000, FpRate: new(1e-6), KeyType: keyType}
	_, err := c.CreateFilter(ctx, &pb.CreateFilterRequest{Name: name, Spec: spec})
	return err
}

func addAndQuery(ctx context.Context, c client, name string) error {
	if err := create(ctx, c, name, pb.KeyType_KEY_TYPE_BYTES); err != nil {
		return err
	}
	users := [][]byte{[]byte("alice"), []byte("bob")}
	added, err := c.Add(ctx, &pb.AddRequest{Name: name, Batch: &pb.Batch{Keys: users}})
	if err != nil {
		return err
	}
	fmt.Printf("added 2 keys: %d new\n", added.NewCount)

	users = [][]byte{[]byte("alice"), []byte("mallory")}
	found, err := c.Contains(ctx, &pb.ContainsRequest{Name: name, Batch: &pb.Batch{Keys: users}})
	for i, maybe := range found.GetMaybe() {
		fmt.Printf("%s: %s\n", users[i], answer[maybe])
	}
	return err
}

func integers(ctx context.Context, c client, name string) error {
	if err := create(ctx, c, name, pb.KeyType_KEY_TYPE_INT64); err != nil {
		return err
	}
	ids := []int64{1<<53 + 1, 1 << 53}
	if _, err := c.Add(ctx, &pb.AddRequest{Name: name, Batch: &pb.Batch{Ints: ids[:1]}}); err != nil {
		return err
	}
	found, err := c.Contains(ctx, &pb.ContainsRequest{Name: name, Batch: &pb.Batch{Ints: ids}})
	for i, maybe := range found.GetMaybe() {
		fmt.Printf("%d: %s\n", ids[i], answer[maybe])
	}
	return err
}

func load(ctx context.Context, c client, name, path string) error {
	if err := create(ctx, c, name, pb.KeyType_KEY_TYPE_BYTES); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.BulkAdd(ctx)
	if err != nil {
		return err
	}
	err = keys.ReadBatches(path, func(batch [][]byte) error {
		return stream.Send(&pb.BulkAddRequest{Name: name, Batch: keys.Pack(batch)})
	})
	// Send says only EOF when the server ends the call. Receiving gives the cause.
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	reply, err := stream.CloseAndRecv()
	if err != nil {
		return err
	}
	fmt.Printf("loaded %d keys: %d new\n", reply.KeyCount, reply.NewCount)
	return nil
}

// dedup calls pass with each line that was not seen before.
//
// It adds far ahead of pass, so a crash or an early exit loses keys.
// To lose none, see "Deduplicate a queue" in bloomsmith's docs/recipes.md.
func dedup(ctx context.Context, c client, name, path string, pass func(key []byte)) error {
	if err := create(ctx, c, name, pb.KeyType_KEY_TYPE_BYTES); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.AddStream(ctx)
	if err != nil {
		return err
	}
	unanswered, sent := make(chan [][]byte, 256), make(chan error, 1)
	go func() {
		defer stream.CloseSend()
		sent <- keys.ReadBatches(path, func(batch [][]byte) error {
			select {
			case unanswered <- batch:
				return stream.Send(&pb.AddStreamRequest{Name: name, Batch: keys.Pack(batch), Bitmap: true})
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	for {
		reply, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return <-sent
		} else if err != nil {
			return err
		}
		for i, key := range <-unanswered {
			// After a retry, "seen" may be the first try's doing. A repeat is better than a loss.
			if keys.Bit(reply.IsNewBitmap, i) || reply.Uncertain {
				pass(key)
			}
		}
	}
}

func merge(ctx context.Context, c client, target, source string) error {
	reply, err := c.Merge(ctx, &pb.MergeRequest{Name: target, Source: source})
	if err != nil {
		return err
	}
	fmt.Printf("merged: about %d keys\n", reply.Report.EstimatedCount)
	return nil
}

// reason is UNSPECIFIED if the error is not the server's.
func reason(err error) pb.ErrorReason {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.Domain == "bloomsmith" {
			return pb.ErrorReason(pb.ErrorReason_value[info.Reason])
		}
	}
	return pb.ErrorReason_ERROR_REASON_UNSPECIFIED
}

func typedError(ctx context.Context, c client, name string) error {
	_, err := c.GetFilter(ctx, &pb.GetFilterRequest{Name: name})
	if reason(err) != pb.ErrorReason_ERROR_REASON_FILTER_NOT_FOUND {
		return err
	}
	fmt.Printf("%s: %s\n", name, reason(err))
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: run FILE")
	}
	path := os.Args[1]
	conn, err := connect.FromEnv(grpc.WithUnaryInterceptor(withDeadline))
	check(err)
	defer conn.Close()
	c := pb.NewFilterServiceClient(conn)
	ctx := context.Background()

	check(addAndQuery(ctx, c, "go:users"))
	check(integers(ctx, c, "go:ids"))
	check(load(ctx, c, "go:lines", path))
	passed := 0
	check(dedup(ctx, c, "go:seen", path, func([]byte) { passed++ }))
	fmt.Printf("deduplicated: %d passed\n", passed)
	check(merge(ctx, c, "go:lines", "go:users"))
	check(typedError(ctx, c, "go:missing"))
}
