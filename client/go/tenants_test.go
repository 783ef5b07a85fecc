package bloomsmith_test

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"example.com/bloomsmith"
)

func numbers(count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	return keys
}

func TestAnUpdateChangesOnlyWhatItNames(t *testing.T) {
	ctx := t.Context()
	client, _ := create(t, spec)
	policy := bloomsmith.Policy{
		TTL: time.Hour, IdleTTL: 2 * time.Hour, MaxBytes: 1 << 30, Protect: true,
	}
	filter := must(client.CreateWithPolicy(ctx, "ruled", spec, policy))
	expectError(t, filter.Clear(ctx), bloomsmith.ErrProtected)
	expectError(t, filter.Delete(ctx), bloomsmith.ErrProtected)

	info := must(filter.Update(ctx, bloomsmith.Update{WhenFull: bloomsmith.WhenFullDegrade}))
	expect(t, info.Spec.WhenFull, bloomsmith.WhenFullDegrade)
	expect(t, policyOf(info), policy)
	expect(t, info.CreateTime.IsValid() && info.WriteTime.IsValid(), true)
	expect(t, time.Until(info.ExpireTime.AsTime()).Round(time.Hour), time.Hour)

	// Creating it again leaves the policy.
	must(client.Create(ctx, "ruled", spec))
	policy.TTL = 3 * time.Hour
	expect(t, policyOf(must(filter.Update(ctx, bloomsmith.Update{TTL: &policy.TTL}))), policy)
	_, err := filter.Update(ctx, bloomsmith.Update{TTL: new(-time.Hour)})
	expectError(t, err, bloomsmith.ErrInvalidSpec)

	never := new(time.Duration(0))
	removal := bloomsmith.Update{
		TTL: never, IdleTTL: never, MaxBytes: new(uint64(0)), Protect: new(false),
	}
	info = must(filter.Update(ctx, removal))
	expect(t, policyOf(info), bloomsmith.Policy{})
	expect(t, info.ExpireTime, nil)
	expect(t, filter.Delete(ctx), nil)
	_, err = filter.Update(ctx, removal)
	expectError(t, err, bloomsmith.ErrFilterNotFound)
}

func policyOf(info *bloomsmith.Info) bloomsmith.Policy {
	wire := info.GetPolicy()
	return bloomsmith.Policy{
		TTL: wire.GetTtl().AsDuration(), IdleTTL: wire.GetIdleTtl().AsDuration(),
		MaxBytes: wire.GetMaxBytes(), Protect: wire.GetProtect(),
	}
}

func TestAWindowReservesMemory(t *testing.T) {
	_, filter := create(t, bloomsmith.Spec{Capacity: 1000, Window: time.Hour})
	expect(t, must(filter.Info(t.Context())).ReservedBytes > 0, true)
}

func TestATemplateMakesFiltersOnTheirFirstAdd(t *testing.T) {
	ctx := t.Context()
	client, _ := create(t, spec)
	policy := bloomsmith.Policy{IdleTTL: time.Hour}
	set := must(client.SetTemplate(ctx, bloomsmith.Template{
		Prefix: "day:", Spec: spec, Policy: policy, MaxFilters: 2, MaxTotalBytes: 1 << 30,
	}))
	expect(t, set.Template.MaxTotalBytes, 1<<30)
	expect(t, must(client.Filter("day:1").Contains(ctx, "a")), false)
	expect(t, len(must(client.List(ctx, "day:"))), 0)

	expect(t, must(client.Filter("day:1").Add(ctx, "a")), bloomsmith.New)
	summary := must(client.Filter("day:2").BulkAdd(ctx, slices.Values(numbers(10_000))))
	expect(t, summary.NewCount, 10_000)
	expect(t, policyOf(must(client.Filter("day:2").Info(ctx))), policy)
	_, err := client.Filter("day:3").Add(ctx, "a")
	expectError(t, err, bloomsmith.ErrOverCap)
	expect(t, must(client.ListTemplates(ctx, "day:"))[0].GetFilterCount(), 2)
	expect(t, len(must(client.ListTemplates(ctx, "night:"))), 0)

	expect(t, client.DeleteTemplate(ctx, "day:"), nil)
	expectError(t, client.DeleteTemplate(ctx, "day:"), bloomsmith.ErrFilterNotFound)
	expectError(t, client.DeleteTemplate(ctx, "\xff"), bloomsmith.ErrInvalidRequest)
	expect(t, must(client.Filter("day:1").Contains(ctx, "a")), true)
}

// It needs a server of its own with room for two filters, and TENANT_TOKEN, which may write to "t:".
func TestATenantsRefusalsFailNoOtherCall(t *testing.T) {
	ctx := t.Context()
	admin := must(bloomsmith.Connect(ctx))
	defer admin.Close()
	must(admin.SetTemplate(ctx, bloomsmith.Template{Prefix: "t:", Spec: spec}))
	must(admin.Create(ctx, "t:good", spec))
	small := bloomsmith.Spec{Capacity: 10, FPRate: 1e-12}
	must(admin.CreateWithPolicy(ctx, "t:capped", small, bloomsmith.Policy{MaxBytes: 4096}))
	token := bloomsmith.WithToken(os.Getenv("TENANT_TOKEN"))
	tenant := must(bloomsmith.Connect(ctx, token, bloomsmith.WithRetries(0)))
	defer tenant.Close()

	var callers sync.WaitGroup
	keepAdding := func(name string, keys []string, want error) {
		callers.Go(func() {
			for range 20 {
				if _, err := tenant.Filter(name).AddAll(ctx, keys); !errors.Is(err, want) {
					t.Errorf("%s: got %v, want %v", name, err, want)
				}
			}
		})
	}
	for range 4 {
		keepAdding("other", numbers(1), bloomsmith.ErrForbidden)
		keepAdding("t:third", numbers(1), bloomsmith.ErrTooManyFilters)
		keepAdding("t:capped", numbers(2000), bloomsmith.ErrOverCap)
		keepAdding("t:capped", numbers(1), nil)
		keepAdding("t:good", numbers(1), nil)
	}
	callers.Wait()
}
