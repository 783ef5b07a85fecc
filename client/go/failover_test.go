package bloomsmith_test

import (
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/bloomsmith"
	pb "example.com/bloomsmith/bloomsmithv1"
)

// A relay passes connections on to the server. Those numbered below mutedBelow go silent.
type relay struct {
	address    string
	mutedBelow atomic.Int64
}

func startRelay(t *testing.T) *relay {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	r := &relay{address: listener.Addr().String()}
	go func() {
		for number := int64(0); ; number++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server := must(net.Dial("tcp", os.Getenv("BLOOMSMITH_SERVER")))
			go r.pump(number, client, server)
			go r.pump(number, server, client)
		}
	}()
	return r
}

func (r *relay) pump(number int64, from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 4096)
	for count, err := from.Read(buffer); err == nil; count, err = from.Read(buffer) {
		if number >= r.mutedBelow.Load() {
			to.Write(buffer[:count])
		}
	}
}

func TestStubsLeaveASilentConnection(t *testing.T) {
	r := startRelay(t)
	client := must(bloomsmith.Connect(t.Context(), bloomsmith.WithServer(r.address)))
	defer client.Close()
	stub := client.ClusterService()
	r.mutedBelow.Store(1)
	_, err := stub.GetStatus(t.Context(), &pb.GetStatusRequest{})
	expect(t, status.Code(err), codes.Unavailable)
	expect(t, must(stub.GetStatus(t.Context(), &pb.GetStatusRequest{})).Ready, true)
}

func TestAChangeTimesOutWhenEveryConnectionIsSilent(t *testing.T) {
	r := startRelay(t)
	client := must(bloomsmith.Connect(t.Context(),
		bloomsmith.WithServer(r.address), bloomsmith.WithTimeout(time.Second)))
	defer client.Close()
	r.mutedBelow.Store(1000)
	_, err := client.Create(t.Context(), t.Name(), spec)
	expectError(t, err, bloomsmith.ErrTimeout)
	expect(t, err.(*bloomsmith.Error).Uncertain, true)
}
