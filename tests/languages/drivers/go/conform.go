package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/bloomsmith"
)

type object = map[string]any

type request struct {
	Do, Name, Server, Prefix, Source, Peer string
	Capacity                               uint64
	Count, Modulo, Width, Callers          int
	Replace, Local                         bool
	Retries                                *int
	Key                                    key
	Keys                                   []key
	Names                                  []string
	Calls                                  []request

	FPRate        float64 `json:"fp_rate"`
	KeyType       string  `json:"key_type"`
	NewName       string  `json:"new_name"`
	WindowMs      int     `json:"window_ms"`
	TimeoutMs     *int    `json:"timeout_ms"`
	CancelAfterMs *int    `json:"cancel_after_ms"`
	AnyOnly       bool    `json:"any_only"`
	AllowMissing  bool    `json:"allow_missing"`
}

type key struct {
	Text, Hex, Int *string
	Parts          []key
}

func writeKey(w *bloomsmith.KeyWriter, k key) {
	switch {
	case k.Text != nil:
		w.Text(*k.Text)
	case k.Hex != nil:
		w.Bytes(must(hex.DecodeString(*k.Hex)))
	case k.Int != nil && strings.HasPrefix(*k.Int, "-"):
		w.Int(must(strconv.ParseInt(*k.Int, 10, 64)))
	case k.Int != nil:
		w.Int(int64(must(strconv.ParseUint(*k.Int, 10, 64))))
	}
	for _, part := range k.Parts {
		writeKey(w, part)
	}
}

type driver struct {
	client   *bloomsmith.Client
	produced atomic.Int64
	load     *load
}

func conform() {
	var d driver
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		err := input.Decode(&r)
		if err == io.EOF {
			return
		}
		check(err)
		check(output.Encode(d.reply(r)))
	}
}

func milliseconds(count int) time.Duration { return time.Duration(count) * time.Millisecond }

func (d *driver) reply(r request) object {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if r.CancelAfterMs != nil {
		time.AfterFunc(milliseconds(*r.CancelAfterMs), cancel)
	}
	if r.TimeoutMs != nil {
		var release context.CancelFunc
		ctx, release = context.WithTimeout(ctx, milliseconds(*r.TimeoutMs))
		defer release()
	}
	value, err := d.do(ctx, r)
	if err == nil {
		return object{"ok": value}
	}
	failure, ok := errors.AsType[*bloomsmith.Error](err)
	if !ok || !errors.Is(err, failure.Kind) {
		log.Fatalf("an error without a kind: %v", err)
	}
	return object{
		"error": failure.Kind, "message": failure.Message,
		"retryable": failure.Retryable(), "uncertain": failure.Uncertain,
	}
}

func (d *driver) do(ctx context.Context, r request) (any, error) {
	switch r.Do {
	case "connect":
		return nil, d.connect(ctx, r)
	case "create":
		spec := bloomsmith.Spec{Capacity: r.Capacity, FPRate: r.FPRate}
		spec.Window = milliseconds(r.WindowMs)
		if r.KeyType == "int64" {
			spec.KeyType = bloomsmith.KeyTypeInt64
		}
		_, err := d.client.Create(ctx, r.Name, spec)
		return nil, err
	case "list":
		all, err := d.client.List(ctx, r.Prefix)
		names := []string{}
		for _, info := range all {
			names = append(names, info.Name)
		}
		return names, err
	case "search":
		found, err := d.search(r).Find(ctx, r.Key)
		return neverNull(found.Filters), err
	case "search_all":
		return d.searchAll(ctx, r)
	case "together":
		replies := make([]object, len(r.Calls))
		var callers sync.WaitGroup
		for i, call := range r.Calls {
			callers.Go(func() { replies[i] = d.reply(call) })
		}
		callers.Wait()
		return replies, nil
	case "produced":
		return d.produced.Load(), nil
	case "start_load":
		d.load = startLoad(d.client.Filter(r.Name), r.Prefix, r.Callers)
		return nil, nil
	case "stop_load":
		return d.load.stop(), nil
	}
	return d.doOnFilter(ctx, r)
}

func (d *driver) connect(ctx context.Context, r request) error {
	options := []bloomsmith.Option{bloomsmith.WithServer(r.Server)}
	if r.Retries != nil {
		options = append(options, bloomsmith.WithRetries(*r.Retries))
	}
	client, err := bloomsmith.Connect(ctx, options...)
	if err != nil {
		return err
	}
	if d.client != nil {
		d.client.Close()
	}
	d.client = client
	return nil
}

func (d *driver) doOnFilter(ctx context.Context, r request) (any, error) {
	texts := d.client.Filter(r.Name)
	if r.Local {
		texts = texts.WithConsistency(bloomsmith.Local)
	}
	filter := bloomsmith.CustomKeys(texts, writeKey)
	switch r.Do {
	case "info":
		info, err := filter.Info(ctx)
		return object{
			"name": info.GetName(), "uid": info.GetUid(), "part_count": info.GetPartCount(),
			"capacity": info.GetSpec().GetCapacity(), "estimated_count": info.GetEstimatedCount(),
		}, err
	case "clear":
		return nil, filter.Clear(ctx)
	case "delete":
		return nil, filter.Delete(ctx)
	case "rename":
		rename := filter.Rename
		if r.Replace {
			rename = filter.RenameReplacing
		}
		_, err := rename(ctx, r.NewName)
		return nil, err
	case "merge":
		report, err := filter.Merge(ctx, bloomsmith.MergeFrom{Source: r.Source, Peer: r.Peer})
		return report.GetEstimatedCount(), err
	case "add":
		answer, err := filter.Add(ctx, r.Key)
		return letters(answer), err
	case "contains":
		answer, err := filter.Contains(ctx, r.Key)
		return letters(answer), err
	case "add_all":
		answers, err := filter.AddAll(ctx, r.Keys)
		return letters(answers...), err
	case "contains_all":
		answers, err := filter.ContainsAll(ctx, r.Keys)
		return letters(answers...), err
	case "bulk_add":
		sum, err := texts.BulkAdd(ctx, d.numbers(r))
		return object{
			"key_count": sum.KeyCount, "new_count": sum.NewCount, "uncertain": sum.Uncertain,
		}, err
	case "add_stream":
		return collect(r, texts.AddStream(ctx, d.numbers(r)))
	case "contains_stream":
		return collect(r, texts.ContainsStream(ctx, d.numbers(r)))
	}
	return nil, fmt.Errorf("unknown action %q", r.Do)
}

var letterOf = map[any]byte{
	bloomsmith.New: 'n', bloomsmith.Seen: 's', bloomsmith.Unknown: 'u', true: 'y', false: '-',
}

func letters[A any](answers ...A) string {
	var all []byte
	for _, answer := range answers {
		all = append(all, letterOf[answer])
	}
	return string(all)
}

func (r request) number(i int) string {
	digits := strconv.Itoa(i % r.Modulo)
	return strings.Repeat("0", max(0, r.Width-len(digits))) + digits
}

func (d *driver) numbers(r request) iter.Seq[string] {
	d.produced.Store(0)
	return func(yield func(string) bool) {
		for i := 0; i < r.Count && yield(r.number(i)); i++ {
			d.produced.Add(1)
		}
	}
}

func collect[A any](r request, all iter.Seq2[bloomsmith.Result[string, A], error]) (any, error) {
	var answers []A
	for result, err := range all {
		if err != nil {
			return nil, err
		}
		if result.Key != r.number(len(answers)) {
			log.Fatalf("answer %d came with another key", len(answers))
		}
		answers = append(answers, result.Answer)
	}
	return letters(answers...), nil
}
