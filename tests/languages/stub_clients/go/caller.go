// Makes the calls that test_stubs.py asks for, one a line, with the code of docs/languages.md.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "caller/gen/bloomsmith/v1"
)

func reason(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.Domain == "bloomsmith" {
			return info.Reason
		}
	}
	return ""
}

func failure(err error) map[string]any {
	return map[string]any{"reason": reason(err), "message": err.Error()}
}

func addAndQuery(
	stub pb.FilterServiceClient, token, name string, keys [][]byte, consistency pb.Consistency,
) map[string]any {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	request := &pb.AddRequest{Name: name, Batch: &pb.Batch{Keys: keys}, Consistency: consistency}
	added, err := stub.Add(ctx, request)
	if err != nil {
		return failure(err)
	}
	query := &pb.ContainsRequest{Name: name, Batch: request.Batch, Consistency: consistency}
	answers, err := stub.Contains(ctx, query)
	if err != nil {
		return failure(err)
	}
	found := 0
	for _, maybe := range answers.Maybe {
		if maybe {
			found++
		}
	}
	return map[string]any{"new": added.NewCount, "uncertain": added.Uncertain, "found": found}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	replicas, caFile, token, local := os.Args[1], os.Args[2], os.Args[3], os.Args[4] == "local"
	transport := insecure.NewCredentials()
	if caFile != "" {
		transport = must(credentials.NewClientTLSFromFile(caFile, ""))
	}
	consistency := pb.Consistency_CONSISTENCY_MAJORITY
	if local {
		consistency = pb.Consistency_CONSISTENCY_LOCAL
	}
	stub := pb.NewFilterServiceClient(must(connect(strings.Split(replicas, ","), transport, local)))
	for {
		var name, prefix string
		var count int
		if _, err := fmt.Scanln(&name, &prefix, &count); err != nil {
			return
		}
		keys := make([][]byte, count)
		for i := range keys {
			keys[i] = fmt.Appendf(nil, "%s-%01000d", prefix, i)
		}
		start := time.Now()
		reply := addAndQuery(stub, token, name, keys, consistency)
		reply["seconds"] = time.Since(start).Seconds()
		fmt.Println(string(must(json.Marshal(reply))))
	}
}
