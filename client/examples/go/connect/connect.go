// Package connect opens a connection from the BLOOMSMITH_* variables.
package connect

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/health" // Without this, healthCheckConfig is ignored.
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

//go:embed service_config.json
var serviceConfig string

// FromEnv returns a connection that is spread over the healthy replicas.
func FromEnv(extra ...grpc.DialOption) (*grpc.ClientConn, error) {
	options, err := security()
	if err != nil {
		return nil, err
	}
	options = append(options, grpc.WithDefaultServiceConfig(serviceConfig))
	// Streams have no deadline, so pings must find a server that has gone silent.
	pings := keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 20 * time.Second}
	options = append(options, grpc.WithKeepaliveParams(pings))

	// gRPC takes one DNS name, whose records are the replicas. A list needs a resolver.
	target := cmp.Or(os.Getenv("BLOOMSMITH_SERVER"), "127.0.0.1:50051")
	if servers := strings.Split(target, ","); len(servers) > 1 {
		var state resolver.State
		for _, server := range servers {
			state.Addresses = append(state.Addresses, resolver.Address{Addr: server})
		}
		list := manual.NewBuilderWithScheme("list")
		list.InitialState(state)
		target, options = "list:///"+servers[0], append(options, grpc.WithResolvers(list))
	}
	return grpc.NewClient(target, append(options, extra...)...)
}

func security() ([]grpc.DialOption, error) {
	token := os.Getenv("BLOOMSMITH_TOKEN")
	if path := os.Getenv("BLOOMSMITH_TOKEN_FILE"); path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		token, _, _ = strings.Cut(strings.TrimSpace(string(text)), "\n")
	}
	transport := insecure.NewCredentials()
	if path := os.Getenv("BLOOMSMITH_TLS_CA"); path != "" {
		var err error
		if transport, err = credentials.NewClientTLSFromFile(path, ""); err != nil {
			return nil, err
		}
	} else if token != "" {
		return nil, errors.New("a token needs TLS: set BLOOMSMITH_TLS_CA")
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport)}
	if token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(strings.TrimSpace(token))))
	}
	return options, nil
}

type bearer string

func (token bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(token)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }
