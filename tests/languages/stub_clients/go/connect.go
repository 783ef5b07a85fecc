package main

import (
	"context"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/health" // Without this, healthCheckConfig is ignored.
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
)

// connect takes one NAME:PORT whose DNS records are the replicas, or a HOST:PORT for each.
func connect(
	replicas []string, transport credentials.TransportCredentials, local bool,
) (*grpc.ClientConn, error) {
	file, err := os.ReadFile("service_config.json")
	if err != nil {
		return nil, err
	}
	config := string(file)
	if local {
		config = strings.Replace(config,
			`"serviceName": "bloomsmith.v1.FilterService"`, `"serviceName": "local"`, 1)
	}
	security := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithAuthority(replicas[0]),
	}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			go closeWhenFrozen(conn, security)
		}
		return conn, err
	}
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: time.Second}
	reconnect.Backoff.MaxDelay = time.Second
	pings := keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 2 * time.Second}
	options := append(security,
		grpc.WithDefaultServiceConfig(config),
		// A call of any size that the server takes is kept for a retry.
		grpc.WithDefaultCallOptions(grpc.MaxRetryRPCBufferSize(5<<20)),
		grpc.WithContextDialer(dial),
		grpc.WithConnectParams(reconnect),
		grpc.WithKeepaliveParams(pings),
	)
	if len(replicas) == 1 {
		return grpc.NewClient(replicas[0], options...)
	}
	var state resolver.State
	for _, replica := range replicas {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: replica})
	}
	list := manual.NewBuilderWithScheme("list")
	list.InitialState(state)
	return grpc.NewClient("list:///", append(options, grpc.WithResolvers(list))...)
}

// closeWhenFrozen closes conn once its replica has answered no health check for a second.
// Keepalive cannot do it: gRPC pings only after 10 quiet seconds.
func closeWhenFrozen(conn net.Conn, security []grpc.DialOption) {
	probe, err := grpc.NewClient("passthrough:///"+conn.RemoteAddr().String(), security...)
	if err != nil {
		return
	}
	defer probe.Close()
	// SetReadDeadline fails once the connection is closed.
	for conn.SetReadDeadline(time.Time{}) == nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		_, err := health.NewHealthClient(probe).Check(ctx, &health.HealthCheckRequest{})
		cancel()
		if status.Code(err) == codes.DeadlineExceeded {
			conn.Close()
		}
		time.Sleep(250 * time.Millisecond)
	}
}
