package main

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/tour/connect"
	pb "example.com/tour/gen/bloomsmith/v1"
)

const (
	keyBytes          = 16
	redisPipelines    = 4
	redisPipelineKeys = 8000
)

// A counter adds or queries batches, and returns how many answers were yes.
type counter func(add bool, all batches) int

func countYes(answers []bool) (count int) {
	for _, yes := range answers {
		if yes {
			count++
		}
	}
	return count
}

func grpcCounter(mode, name string) counter {
	c := pb.NewFilterServiceClient(must(connect.FromEnv()))
	must(c.GetFilter(ctx, &pb.GetFilterRequest{Name: name}))
	return func(add bool, all batches) (yes int) {
		if mode == "stream" {
			streamed(c, name, add, all, func(answers []bool) { yes += countYes(answers) })
			return yes
		}
		for _, keys := range all {
			if batch := (&pb.Batch{Keys: keys}); add {
				yes += countYes(must(c.Add(ctx, &pb.AddRequest{Name: name, Batch: batch})).IsNew)
			} else {
				yes += countYes(must(c.Contains(ctx, &pb.ContainsRequest{Name: name, Batch: batch})).Maybe)
			}
		}
		return yes
	}
}

// redisCounter runs several pipelines at once, so that the server works while the client encodes.
func redisCounter(address, name string, size int) counter {
	client := redis.NewClient(&redis.Options{
		Addr: address, Protocol: 2, PoolSize: redisPipelines, ReadTimeout: time.Minute,
	})
	check(client.Ping(ctx).Err())
	send := func(command string, group batches) (yes int) {
		pipeline := client.Pipeline()
		for _, keys := range group {
			args := append(make([]any, 0, len(keys)+2), command, name)
			for _, key := range keys {
				args = append(args, key)
			}
			check(pipeline.Process(ctx, redis.NewBoolSliceCmd(ctx, args...)))
		}
		for _, reply := range must(pipeline.Exec(ctx)) {
			yes += countYes(reply.(*redis.BoolSliceCmd).Val())
		}
		return yes
	}
	return func(add bool, all batches) int {
		command := "BF.MEXISTS"
		if add {
			command = "BF.MADD"
		}
		var yes atomic.Int64
		var workers sync.WaitGroup
		groups := make(chan batches)
		for range redisPipelines {
			workers.Go(func() {
				for group := range groups {
					yes.Add(int64(send(command, group)))
				}
			})
		}
		for group := range slices.Chunk(all, max(1, redisPipelineKeys/size)) {
			groups <- group
		}
		close(groups)
		workers.Wait()
		return int(yes.Load())
	}
}

func measure(mode, address, name string, size int, path string) {
	keys := slices.Collect(slices.Chunk(must(os.ReadFile(path)), keyBytes))
	first, second := keys[:len(keys)/2], keys[len(keys)/2:]
	var count counter
	if mode == "redis" {
		count = redisCounter(address, name, size)
	} else {
		count = grpcCounter(mode, name)
	}
	for step, half := range [][][]byte{first, first, second} {
		start := time.Now()
		yes := count(step == 0, slices.Collect(slices.Chunk(half, size)))
		fmt.Printf("%d %.6f\n", yes, time.Since(start).Seconds())
	}
}
