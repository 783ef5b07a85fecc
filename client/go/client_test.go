// These tests need a server at BLOOMSMITH_SERVER. tests/languages/test_go.py starts one.
package bloomsmith_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/bloomsmith"
	pb "example.com/bloomsmith/bloomsmithv1"
)

var spec = bloomsmith.Spec{Capacity: 100_000, FPRate: 1e-12}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func expectError(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got %v, want %v", err, target)
		}
	}
}

func create(t *testing.T, spec bloomsmith.Spec) (*bloomsmith.Client, *bloomsmith.Filter[string]) {
	client := must(bloomsmith.Connect(t.Context()))
	t.Cleanup(func() { client.Close() })
	filter := must(client.Create(t.Context(), t.Name(), spec))
	expect(t, filter.Clear(t.Context()), nil)
	return client, filter
}

func endless(yield func(string) bool) {
	for i := 0; yield(strconv.Itoa(i % 1000)); i++ {
	}
}

func TestTypedHandlesAgreeOnKeys(t *testing.T) {
	ctx := t.Context()
	client, texts := create(t, spec)
	must(bloomsmith.ByteKeys(texts).Add(ctx, []byte("\xff")))
	expect(t, must(texts.Contains(ctx, "\xff")), true)

	ints := must(client.Create(ctx, "ints", bloomsmith.Spec{
		Capacity: 100, KeyType: bloomsmith.KeyTypeInt64,
	}))
	must(bloomsmith.IntKeys[int8](ints).Add(ctx, -1))
	found := must(bloomsmith.IntKeys[uint64](ints).ContainsAll(ctx, []uint64{1<<64 - 1, 255}))
	expect(t, fmt.Sprint(found), "[true false]")
}

func TestBulkDoesNotAllocateForEachKey(t *testing.T) {
	_, texts := create(t, spec)
	pairs := bloomsmith.CustomKeys(texts, func(w *bloomsmith.KeyWriter, key int64) {
		w.Text("user")
		w.Int(key)
	})
	keys := make([]int64, 100_000)
	count := testing.AllocsPerRun(1, func() { must(pairs.AddAll(t.Context(), keys)) })
	expect(t, int(count) < len(keys)/10, true)
}

func TestAStreamedKeyWaitsForNoLaterOne(t *testing.T) {
	_, filter := create(t, spec)
	answered := make(chan struct{}, 1)
	keys := func(yield func(string) bool) {
		for _, key := range []string{"a", "b", "a"} {
			yield(key)
			<-answered
		}
	}
	var results []bloomsmith.Result[string, bloomsmith.Added]
	for result, err := range filter.AddStream(t.Context(), keys) {
		results = append(results, must(result, err))
		answered <- struct{}{}
	}
	expect(t, fmt.Sprint(results), "[{a new} {b new} {a seen}]")
}

func TestAStreamEndsWithItsContextWhileItsInputBlocks(t *testing.T) {
	_, filter := create(t, spec)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	keys := func(yield func(string) bool) {
		yield("a")
		<-t.Context().Done()
	}
	var errs []error
	for _, err := range filter.ContainsStream(ctx, keys) {
		errs = append(errs, err)
		cancel()
	}
	expect(t, len(errs), 2)
	expectError(t, errs[1], bloomsmith.ErrCancelled, context.Canceled)
}

func TestAPanicOfTheIteratorReachesTheCaller(t *testing.T) {
	_, filter := create(t, spec)
	defer func() { expect(t, recover(), "broken") }()
	for range filter.AddStream(t.Context(), func(func(string) bool) { panic("broken") }) {
	}
}

func TestContextsEndOnlyTheirOwnCalls(t *testing.T) {
	_, filter := create(t, spec)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := filter.BulkAdd(ctx, endless)
	expectError(t, err, bloomsmith.ErrTimeout, context.DeadlineExceeded)
	_, err = filter.Info(ctx)
	expectError(t, err, bloomsmith.ErrTimeout, context.DeadlineExceeded)

	// As errgroup does, with the error of another call.
	failed, fail := context.WithCancelCause(t.Context())
	fail(err)
	_, err = filter.Add(failed, "a")
	expectError(t, err, bloomsmith.ErrCancelled, context.Canceled)
	expect(t, must(filter.Add(t.Context(), "a")), bloomsmith.New)
}

func TestCloseEndsCallsAndGoroutines(t *testing.T) {
	before := runtime.NumGoroutine()
	client, filter := create(t, spec)
	must(filter.WithConsistency(bloomsmith.Local).Add(t.Context(), "a"))
	for range filter.ContainsStream(t.Context(), endless) {
		break
	}
	var err error
	for _, err = range filter.AddStream(t.Context(), endless) {
		client.Close()
	}
	expectError(t, err, bloomsmith.ErrClosed)
	_, err = filter.Contains(t.Context(), "a")
	expectError(t, err, bloomsmith.ErrClosed)
	expectError(t, filter.Delete(t.Context()), bloomsmith.ErrClosed)

	for start := time.Now(); runtime.NumGoroutine() > before; time.Sleep(10 * time.Millisecond) {
		expect(t, time.Since(start) < time.Minute, true)
	}
}

func TestAnErrorComesWithTheAnswersBeforeIt(t *testing.T) {
	_, filter := create(t, spec)
	keys := append(slices.Repeat([]string{"a"}, 4096), strings.Repeat("k", 1<<20+1), "after")
	answers, err := filter.AddAll(t.Context(), keys)
	expectError(t, err, bloomsmith.ErrInvalidBatch)
	expect(t, len(answers), 4096)
	expect(t, must(filter.Contains(t.Context(), "after")), false)
}

func TestOverCapacityFollowsTheLatestAdd(t *testing.T) {
	_, filter := create(t, bloomsmith.Spec{Capacity: 10, WhenFull: bloomsmith.WhenFullDegrade})
	must(filter.BulkAdd(t.Context(), func(yield func(string) bool) {
		for i := 0; i < 5000 && yield(strconv.Itoa(i)); i++ {
		}
	}))
	rate, isOver := filter.OverCapacity()
	expect(t, isOver && rate > 0.1, true)
	expect(t, filter.Clear(t.Context()), nil)
	_, isOver = filter.OverCapacity()
	expect(t, isOver, false)
}

func TestStubsStreamAndFailWithAStatus(t *testing.T) {
	ctx := t.Context()
	client, filter := create(t, spec)
	must(filter.Add(ctx, "a"))
	stub := client.FilterService()
	export := must(stub.ExportFilter(ctx, &pb.ExportFilterRequest{Name: filter.Name()}))
	upload := must(stub.ImportFilter(ctx))
	for piece, err := export.Recv(); err != io.EOF; piece, err = export.Recv() {
		request := &pb.ImportFilterRequest{Name: "copy", Data: must(piece, err).Data}
		expect(t, upload.Send(request), nil)
	}
	must(upload.CloseAndRecv())
	expect(t, must(client.Filter("copy").Contains(ctx, "a")), true)
	expect(t, client.Filter("copy").Delete(ctx), nil)
	_, err := stub.GetFilter(ctx, &pb.GetFilterRequest{Name: "copy"})
	expect(t, status.Code(err), codes.NotFound)
}

func TestAPeersTokenIsNotPrinted(t *testing.T) {
	from := bloomsmith.MergeFrom{PeerToken: "hush"}
	expect(t, strings.Contains(fmt.Sprintf("%v %+v %#v", from, from, from), "hush"), false)
	expect(t, strings.Contains(string(must(json.Marshal(from))), "hush"), false)
}
