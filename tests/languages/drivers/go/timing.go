package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"example.com/bloomsmith"
	pb "example.com/bloomsmith/bloomsmithv1"
)

const (
	redisPipelines    = 4
	redisPipelineKeys = 8000
	redisCommandKeys  = 1000
)

// A side adds or queries keys, and says which answers were yes.
type side struct {
	one  func(key string) bool
	bulk func(keys []string) (yes int)
}

func measure(sideName string, isAdd bool, callers, address, name, path string) {
	keys := strings.Fields(string(must(os.ReadFile(path))))
	// It is 0 for "bulk".
	callerCount, _ := strconv.Atoi(callers)
	var chosen side
	switch sideName {
	case "redis":
		chosen = redisSide(isAdd, callerCount, address, name)
	case "stub":
		chosen = stubSide(callerCount, address, name)
	default:
		chosen = bloomsmithSide(isAdd, address, name)
	}
	work := chosen.bulk
	if callerCount > 0 {
		work = func(keys []string) int { return share(keys, callerCount, countOf(chosen.one)) }
	}
	warmUp, timed := keys[:len(keys)/4], keys[len(keys)/4:]
	work(warmUp)
	start := time.Now()
	yes := work(timed)
	fmt.Printf("%d %d %.6f\n", len(timed), yes, time.Since(start).Seconds())
}

// share gives each of so many goroutines an equal part of the keys, and sums what they count.
func share(keys []string, count int, work func([]string) int) int {
	var yes atomic.Int64
	var callers sync.WaitGroup
	for i := range count {
		part := keys[i*len(keys)/count : (i+1)*len(keys)/count]
		callers.Go(func() { yes.Add(int64(work(part))) })
	}
	callers.Wait()
	return int(yes.Load())
}

func countOf[T any](isYes func(T) bool) func([]T) int {
	return func(all []T) (yes int) {
		for _, item := range all {
			if isYes(item) {
				yes++
			}
		}
		return yes
	}
}

var countTrue = countOf(func(answer bool) bool { return answer })

func bloomsmithSide(isAdd bool, address, name string) side {
	ctx := context.Background()
	filter := must(bloomsmith.Connect(ctx, bloomsmith.WithServer(address))).Filter(name)
	if isAdd {
		isNew := func(answer bloomsmith.Added) bool { return answer == bloomsmith.New }
		return side{
			one:  func(key string) bool { return isNew(must(filter.Add(ctx, key))) },
			bulk: func(keys []string) int { return countOf(isNew)(must(filter.AddAll(ctx, keys))) },
		}
	}
	return side{
		one:  func(key string) bool { return must(filter.Contains(ctx, key)) },
		bulk: func(keys []string) int { return countTrue(must(filter.ContainsAll(ctx, keys))) },
	}
}

// stubSide makes unary queries, each on a connection that has no other.
func stubSide(callers int, address, name string) side {
	idle := make(chan pb.FilterServiceClient, callers)
	for range callers {
		plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
		idle <- pb.NewFilterServiceClient(must(grpc.NewClient(address, plaintext)))
	}
	return side{one: func(key string) bool {
		stub := <-idle
		defer func() { idle <- stub }()
		request := &pb.ContainsRequest{Name: name, Batch: &pb.Batch{Keys: [][]byte{[]byte(key)}}}
		return must(stub.Contains(context.Background(), request)).Maybe[0]
	}}
}

func redisSide(isAdd bool, callers int, address, name string) side {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{
		Addr: address, Protocol: 2, PoolSize: max(callers, redisPipelines), ReadTimeout: -1,
	})
	var commands redis.Cmdable = client
	if callers > 1 {
		// Queries are fastest in two overlapping pipelines, and adds in one that shares a sync.
		options := &redis.AutoPipelineOptions{
			Unordered: true, MaxConcurrentBatches: 2, MaxBatchSize: callers / 2,
		}
		if isAdd {
			options = redis.DefaultBlockingAutoPipelineOptions()
		}
		commands = must(client.AutoPipelineWithOptions(options))
	}
	call, command := commands.BFExists, "BF.MEXISTS"
	if isAdd {
		call, command = commands.BFAdd, "BF.MADD"
	}
	sendPipelines := func(keys []string) (yes int) {
		for group := range slices.Chunk(keys, redisPipelineKeys) {
			pipeline := client.Pipeline()
			for batch := range slices.Chunk(group, redisCommandKeys) {
				args := append(make([]any, 0, len(batch)+2), command, name)
				for i := range batch {
					// A pointer goes into an interface with no allocation.
					args = append(args, &batch[i])
				}
				check(pipeline.Process(ctx, redis.NewBoolSliceCmd(ctx, args...)))
			}
			for _, reply := range must(pipeline.Exec(ctx)) {
				yes += countTrue(reply.(*redis.BoolSliceCmd).Val())
			}
		}
		return yes
	}
	return side{
		one: func(key string) bool { return must(call(ctx, name, key).Result()) },
		// Several at once, so that the server works while the client encodes.
		bulk: func(keys []string) int { return share(keys, redisPipelines, sendPipelines) },
	}
}
