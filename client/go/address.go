package bloomsmith

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// parseAddresses gives at least one HOST:PORT, and none twice.
func parseAddresses(list string) ([]string, *Error) {
	var addresses []string
	for given := range strings.SplitSeq(list, ",") {
		given = strings.TrimSpace(given)
		address := given
		if scheme, rest, _ := strings.Cut(given, "://"); scheme == "http" || scheme == "https" {
			address = strings.TrimRight(rest, "/")
		}
		if _, _, ok := splitAddress(address); !ok {
			const fault = "the address %q is not HOST:PORT or http[s]://HOST:PORT"
			return nil, newError(ErrInvalidAddress, fault, given)
		}
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses, nil
}

func splitAddress(address string) (host string, port uint16, ok bool) {
	host, digits, splitErr := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(digits, 10, 16)
	isHost := isWord(host, 255) && !strings.ContainsAny(host, "/@?#")
	return host, uint16(number), splitErr == nil && portErr == nil && isHost
}

// A candidate is one DNS record of one address.
type candidate struct {
	address string
	socket  netip.AddrPort
	// hasOthers says that the client knows of another replica.
	hasOthers bool
}

func (c candidate) String() string {
	if c.address == c.socket.String() {
		return c.address
	}
	return fmt.Sprintf("%s (%s)", c.address, c.socket.Addr())
}

func resolve(ctx context.Context, address string, hasOthers bool) ([]candidate, *Error) {
	host, port, _ := splitAddress(address)
	records, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, newError(ErrUnavailable, "cannot resolve %s: %v", address, err)
	}
	// One record of each family, as localhost has, is one server.
	isPair := len(records) == 2 && records[0].Unmap().Is4() != records[1].Unmap().Is4()
	hasOthers = hasOthers || (len(records) > 1 && !isPair)
	var candidates []candidate
	for _, record := range records {
		socket := netip.AddrPortFrom(record.Unmap(), port)
		candidates = append(candidates, candidate{address, socket, hasOthers})
	}
	return candidates, nil
}
