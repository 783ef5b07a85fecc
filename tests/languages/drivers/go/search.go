package main

import (
	"context"
	"slices"

	"example.com/bloomsmith"
)

func (d *driver) search(r request) *bloomsmith.Search[key] {
	search := d.client.SearchPrefix(r.Prefix)
	if r.Names != nil {
		search = d.client.SearchNames(r.Names...)
	}
	if r.AnyOnly {
		search = search.AnyOnly()
	}
	if r.AllowMissing {
		search = search.AllowMissing()
	}
	if r.Local {
		search = search.WithConsistency(bloomsmith.Local)
	}
	return bloomsmith.CustomSearch(search, writeKey)
}

func (d *driver) searchAll(ctx context.Context, r request) (any, error) {
	found, err := d.search(r).FindAll(ctx, r.Keys)
	filters := [][]string{}
	if !r.AnyOnly || len(slices.Concat(found.Filters...)) > 0 {
		for _, names := range found.Filters {
			filters = append(filters, neverNull(names))
		}
	}
	return object{
		"maybe": letters(found.Maybe...), "filters": filters, "missing": neverNull(found.Missing),
		"filter_count": found.FilterCount, "estimated_fp_rate": found.EstimatedFPRate,
	}, err
}

func neverNull(names []string) []string { return append([]string{}, names...) }
