package bloomsmith_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/bloomsmith"
	pb "example.com/bloomsmith/bloomsmithv1"
)

func TestASearchAnswersInOrderAcrossBatches(t *testing.T) {
	ctx := t.Context()
	client, _ := create(t, spec)
	keys := numbers(5500)
	must(must(client.Create(ctx, "order:a", spec)).AddAll(ctx, keys[:3001]))
	must(must(client.Create(ctx, "order:b", spec)).AddAll(ctx, keys[999:5003]))

	search := client.SearchNames("order:b", "order:none", "order:a")
	found := must(search.AllowMissing().FindAll(ctx, keys))
	want := slices.Concat(
		slices.Repeat([][]string{{"order:a"}}, 999),
		slices.Repeat([][]string{{"order:a", "order:b"}}, 2002),
		slices.Repeat([][]string{{"order:b"}}, 2002),
		make([][]string, 497))
	expect(t, fmt.Sprint(found.Filters), fmt.Sprint(want))
	expect(t, slices.Index(found.Maybe, false), 5003)
	expect(t, fmt.Sprint(found.Missing, found.FilterCount), "[order:none] 2")
	expect(t, found.EstimatedFPRate > 0 && found.EstimatedFPRate < 2*spec.FPRate, true)

	anyOnly := must(client.SearchPrefix("order:").AnyOnly().FindAll(ctx, keys))
	expect(t, slices.Equal(anyOnly.Maybe, found.Maybe), true)
	expect(t, fmt.Sprint(anyOnly.Filters), fmt.Sprint(make([][]string, len(keys))))

	// AllowMissing made a copy, and even no keys find out what is missing.
	_, err := search.FindAll(ctx, nil)
	expectError(t, err, bloomsmith.ErrFilterNotFound)
}

func TestTypedSearchesAgreeWithHandles(t *testing.T) {
	ctx := t.Context()
	client, texts := create(t, spec)
	must(texts.Add(ctx, "\xff"))
	found := must(bloomsmith.ByteSearch(client.SearchNames(t.Name())).Find(ctx, []byte("\xff")))
	expect(t, found.Maybe && slices.Equal(found.Filters, []string{t.Name()}), true)

	intSpec := bloomsmith.Spec{Capacity: 100, KeyType: bloomsmith.KeyTypeInt64}
	must(bloomsmith.IntKeys[int8](must(client.Create(ctx, "ids", intSpec))).Add(ctx, -1))
	ids := bloomsmith.IntSearch[uint64](client.SearchNames("ids"))
	expect(t, fmt.Sprint(must(ids.FindAll(ctx, []uint64{1<<64 - 1, 255})).Maybe), "[true false]")

	mixed := bloomsmith.CustomSearch(ids, func(w *bloomsmith.KeyWriter, isInt bool) {
		if isInt {
			w.Int(1)
		} else {
			w.Text("1")
		}
	})
	_, err := mixed.FindAll(ctx, []bool{true, false})
	expectError(t, err, bloomsmith.ErrWrongKeyType)
}

func TestASearchRefusesBadNamesAndNeverTakesNoneForAll(t *testing.T) {
	client, _ := create(t, spec)
	for search, kind := range map[*bloomsmith.Search[string]]error{
		client.SearchNames():                 bloomsmith.ErrInvalidRequest,
		client.SearchNames(t.Name(), "\xff"): bloomsmith.ErrInvalidName,
		client.SearchPrefix("\xff"):          bloomsmith.ErrInvalidRequest,
	} {
		_, err := search.Find(t.Context(), "a")
		expectError(t, err, kind)
	}
}

func TestLongKeysOfASearchFitTheMessages(t *testing.T) {
	client, filter := create(t, spec)
	longest := strings.Repeat("k", 1<<20)
	must(filter.Add(t.Context(), longest))
	keys := append(slices.Repeat([]string{longest}, 5), longest+"k")
	found, err := client.SearchNames(t.Name()).FindAll(t.Context(), keys)
	expectError(t, err, bloomsmith.ErrInvalidBatch)
	expect(t, fmt.Sprint(found.Maybe), "[true true true true true]")
}

func TestAStackingMergeMakesABase(t *testing.T) {
	ctx := t.Context()
	client, target := create(t, spec)
	source := must(client.Create(ctx, "seeded", bloomsmith.Spec{Capacity: 1000, Seed: 7}))
	must(source.Add(ctx, "a"))
	_, err := target.Merge(ctx, bloomsmith.MergeFrom{Source: "seeded"})
	expectError(t, err, bloomsmith.ErrIncompatible)
	stacking := bloomsmith.MergeFrom{Source: "seeded", Stack: true}
	expect(t, must(target.Merge(ctx, stacking)).BaseCount, 1)
	expect(t, must(target.Info(ctx)).Bases[0].SourceUid, must(source.Info(ctx)).Uid)
	expect(t, must(target.Contains(ctx, "a")), true)
}

type searchAnswer = func(context.Context, *pb.SearchRequest) (*pb.SearchResponse, error)

type searchMock struct {
	pb.UnimplementedFilterServiceServer
	answer searchAnswer
}

func (m searchMock) Search(ctx context.Context, r *pb.SearchRequest) (*pb.SearchResponse, error) {
	return m.answer(ctx, r)
}

func connectToMock(t *testing.T, answer searchAnswer) *bloomsmith.Client {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer()
	pb.RegisterFilterServiceServer(server, searchMock{answer: answer})
	go server.Serve(listener)
	t.Cleanup(server.Stop)
	client := must(bloomsmith.Connect(t.Context(), bloomsmith.WithServer(listener.Addr().String())))
	t.Cleanup(func() { client.Close() })
	return client
}

func TestASearchRefusesAReplyWithoutAnAnswerForEachKey(t *testing.T) {
	for _, reply := range []*pb.SearchResponse{
		{},
		{Maybe: []bool{false, false}},
		{Maybe: []bool{true}, Matches: []*pb.SearchMatch{{Name: "f"}}},
	} {
		answer := func(context.Context, *pb.SearchRequest) (*pb.SearchResponse, error) {
			return reply, nil
		}
		_, err := connectToMock(t, answer).SearchPrefix("").Find(t.Context(), "a")
		expectError(t, err, bloomsmith.ErrUnexpected)
	}
}

func TestASearchIsRetriedInBatchesOf1000AtItsConsistency(t *testing.T) {
	var tries atomic.Int64
	answer := func(_ context.Context, r *pb.SearchRequest) (*pb.SearchResponse, error) {
		if tries.Add(1) == 1 {
			return nil, status.Error(codes.Unavailable, "not yet")
		}
		count := len(r.Batch.Ints)
		seen := fmt.Sprint(count, r.Consistency == bloomsmith.Local)
		return &pb.SearchResponse{Maybe: make([]bool, count), Missing: []string{seen}}, nil
	}
	search := connectToMock(t, answer).SearchPrefix("").WithConsistency(bloomsmith.Local)
	found := must(bloomsmith.IntSearch[int](search).FindAll(t.Context(), make([]int, 2001)))
	expect(t, len(found.Maybe), 2001)
	expect(t, fmt.Sprint(found.Missing), "[1 true 1000 true]")
}

func TestASearchEndsWithItsContextOrItsClient(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	mustClose, requestClose := context.WithCancel(t.Context())
	defer requestClose()
	ends := map[string]func(){"cancel": cancel, "close": requestClose}
	answer := func(call context.Context, r *pb.SearchRequest) (*pb.SearchResponse, error) {
		ends[r.GetPrefix()]()
		<-call.Done()
		return nil, call.Err()
	}
	client := connectToMock(t, answer)
	context.AfterFunc(mustClose, func() { client.Close() })

	_, err := client.SearchPrefix("cancel").FindAll(ctx, numbers(10_000))
	expectError(t, err, bloomsmith.ErrCancelled, context.Canceled)
	_, err = client.SearchPrefix("close").FindAll(t.Context(), numbers(10_000))
	expectError(t, err, bloomsmith.ErrClosed)
}
