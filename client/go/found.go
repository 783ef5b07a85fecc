package bloomsmith

import (
	"slices"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// Found is the result of [Search.Find].
type Found struct {
	// Maybe is false if none of the filters has the key.
	Maybe bool
	// Filters names those that may have it, in byte order. It is empty with [Search.AnyOnly].
	Filters []string
	SearchSummary
}

// FoundAll is the result of [Search.FindAll].
type FoundAll struct {
	// Maybe has [Found.Maybe] for each key, in order.
	Maybe []bool
	// Filters has [Found.Filters] for each key, in order.
	Filters [][]string
	SearchSummary
}

// A SearchSummary describes the filters of a search. If they change between its batches, it has
// every name that was missing for one, and the highest count and rate.
type SearchSummary struct {
	// Missing has the names that mean no filter, in byte order.
	Missing []string
	// FilterCount is how many filters were asked.
	FilterCount int
	// EstimatedFPRate is the chance that a key which none of them has gets "maybe" from some.
	EstimatedFPRate float64
}

// append takes the reply for the next keys.
func (f *FoundAll) append(reply *pb.SearchResponse) {
	filters := make([][]string, len(reply.Maybe))
	for key, maybe := range reply.Maybe {
		if maybe {
			filters[key] = namesWith(key, reply.Matches)
		}
	}
	f.Maybe = append(f.Maybe, reply.Maybe...)
	f.Filters = append(f.Filters, filters...)
	if !slices.Equal(f.Missing, reply.Missing) {
		f.Missing = append(f.Missing, reply.Missing...)
		slices.Sort(f.Missing)
		f.Missing = slices.Compact(f.Missing)
	}
	f.FilterCount = max(f.FilterCount, int(reply.FilterCount))
	f.EstimatedFPRate = max(f.EstimatedFPRate, reply.EstimatedFpRate)
}

func namesWith(key int, matches []*pb.SearchMatch) (names []string) {
	for _, match := range matches {
		if isSet(match.MaybeBitmap, key) {
			names = append(names, match.Name)
		}
	}
	return names
}
