package bloomsmith

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const (
	// A candidate's head start on the next. Without one, all clients would pick the nearest.
	headStart = 100 * time.Millisecond
	// How long silent candidates are waited for, before an unhealthy one is taken or all are tried
	// again: behind a load balancer a second connection may reach another replica. It then doubles.
	firstRound = 500 * time.Millisecond
)

// A replicaSearch finds a replica: a healthy one if there is any, or else any that answers.
//
// A client stays with the cluster that it first found, since any other server would answer
// "absent" for that cluster's keys. It moves only if most of its addresses have gone to one other.
type replicaSearch struct {
	*router
	ctx   context.Context
	avoid netip.AddrPort
	// results takes the end of each lookup and probe, as a step to run on the search's goroutine.
	results         chan func()
	lookups, probes int
	untried         []candidate
	lastStart       time.Time
	// best is the healthy replica, or until there is one the first unhealthy one.
	best          *route
	otherClusters map[string]map[string]*route
	opened        []*route
	// causes has what is wrong so far with each address or candidate.
	causes map[string]*Error
}

// search resolves the addresses, and tries their records in random order, with avoid last.
func (r *router) search(parent context.Context, avoid netip.AddrPort) (*route, *Error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	go afterTimeout(ctx, r.timeout, cancel)
	s := &replicaSearch{router: r, ctx: ctx, avoid: avoid, results: make(chan func())}
	s.otherClusters = map[string]map[string]*route{}
	s.causes = map[string]*Error{}
	s.run()
	found := s.choose()
	for _, other := range s.opened {
		if other != found {
			other.close()
		}
	}
	if found == nil {
		return nil, s.failure()
	}
	if found.isHealthy.Load() || found.cluster != "" {
		r.cluster.Store(found.cluster)
	}
	return found, nil
}

func (s *replicaSearch) run() {
	s.lookUp()
	round := firstRound
	for s.lookups+s.probes+len(s.untried) > 0 && (s.best == nil || !s.best.isHealthy.Load()) {
		wait := headStart
		if len(s.untried) == 0 {
			wait = round
		}
		select {
		case <-s.ctx.Done():
			return
		case step := <-s.results:
			step()
		case <-time.After(wait - time.Since(s.lastStart)):
			if len(s.untried) > 0 {
				s.probeNext()
				continue
			}
			if len(s.opened) > 0 {
				return
			}
			round *= 2
			s.lastStart = time.Now()
			if s.retries > 0 {
				s.lookUp()
			}
		}
	}
}

// report hands a step to the search, and reports whether that was still running.
func (s *replicaSearch) report(step func()) bool {
	select {
	case s.results <- step:
		return true
	case <-s.ctx.Done():
		return false
	}
}

func (s *replicaSearch) lookUp() {
	s.lastStart = time.Now()
	for _, address := range s.addresses {
		s.causes[address] = s.timeoutOf(address)
		s.lookups++
		go func() {
			candidates, err := resolve(s.ctx, address, len(s.addresses) > 1)
			s.report(func() { s.onRecords(address, candidates, err) })
		}()
	}
}

func (s *replicaSearch) onRecords(address string, candidates []candidate, err *Error) {
	s.lookups--
	delete(s.causes, address)
	if err != nil {
		s.causes[address] = err
	}
	for _, to := range candidates {
		if s.causes[to.String()] == nil {
			s.causes[to.String()] = s.timeoutOf(to.String())
		}
	}
	s.untried = append(s.untried, candidates...)
	if s.lookups == 0 {
		s.probeNext()
	}
}

func (s *replicaSearch) probeNext() {
	if len(s.untried) == 0 {
		return
	}
	index := rand.N(len(s.untried))
	if s.untried[index].socket == s.avoid && len(s.untried) > 1 {
		index = (index + 1 + rand.N(len(s.untried)-1)) % len(s.untried)
	}
	to := s.untried[index]
	s.untried = slices.Delete(s.untried, index, index+1)
	s.probes++
	s.lastStart = time.Now()
	go func() {
		found, err := probe(s.ctx, s.alive, s.settings, to, s.level)
		isTaken := s.ctx.Err() == nil && s.report(func() { s.onProbed(to.String(), found, err) })
		if !isTaken && found != nil {
			found.close()
		}
	}()
}

func (s *replicaSearch) onProbed(name string, found *route, err *Error) {
	s.probes--
	if err != nil {
		s.causes[name] = err
		s.probeNext()
		return
	}
	s.opened = append(s.opened, found)
	switch {
	case s.isOfOtherCluster(found):
		const fault = "%s is not of the cluster that this client has been using"
		s.causes[name] = newError(ErrUnavailable, fault, name)
		if s.otherClusters[found.cluster] == nil {
			s.otherClusters[found.cluster] = map[string]*route{}
		}
		s.otherClusters[found.cluster][name] = found
	case found.isHealthy.Load():
		s.best = found
		return
	case s.best == nil:
		s.best = found
	}
	s.probeNext()
}

func (s *replicaSearch) isOfOtherCluster(found *route) bool {
	isJoining := found.cluster == "" && !found.isHealthy.Load()
	known, _ := s.cluster.Load().(string)
	return known != "" && known != found.cluster && !isJoining
}

func (s *replicaSearch) choose() *route {
	for _, servers := range s.otherClusters {
		// Every candidate has a cause, so this is more than half of them.
		if 2*len(servers) <= len(s.causes) {
			continue
		}
		var healthiest *route
		for _, server := range servers {
			if healthiest == nil || server.isHealthy.Load() {
				healthiest = server
			}
		}
		return healthiest
	}
	return s.best
}

// failure says why each address is of no use. It is a timeout if one was waited for in vain.
func (s *replicaSearch) failure() *Error {
	var messages []string
	counts := map[Kind]int{}
	for _, name := range slices.Sorted(maps.Keys(s.causes)) {
		messages = append(messages, s.causes[name].Message)
		counts[s.causes[name].Kind]++
	}
	kind := ErrUnavailable
	if counts[ErrTimeout] > 0 {
		kind = ErrTimeout
	} else if counts[ErrTLS] == len(messages) {
		kind = ErrTLS
	}
	return newError(kind, "%s", strings.Join(messages, "; "))
}
