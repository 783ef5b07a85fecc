package driver;

import static driver.Particulars.equal;
import static driver.Particulars.fails;

import bloomsmith.Added;
import bloomsmith.Client;
import bloomsmith.ErrorKind;
import bloomsmith.Filter;
import bloomsmith.Policy;
import bloomsmith.Spec;
import bloomsmith.Template;
import bloomsmith.Update;
import bloomsmith.v1.FilterInfo;
import bloomsmith.v1.FilterPolicy;
import bloomsmith.v1.WhenFull;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Tests of policies and templates, on a server that has room for two filters. */
public final class Tenants {
  private static final Spec SPEC = Spec.capacity(100_000).fpRate(1e-12);
  private static final List<String> MANY_KEYS =
      IntStream.range(0, 2000).mapToObj(Integer::toString).toList();

  private final Client client = Client.connect();

  /** Takes a token that may write to the names under "t:". */
  public static void main(String[] args) {
    var tests = new Tenants();
    List<Runnable> all =
        List.of(
            tests::thePagesExampleWorks,
            tests::updateChangesOnlyWhatItNames,
            tests::zeroIsNotTakenForNone,
            tests::windowReservesMemory,
            tests::templateMakesFiltersOnTheirFirstAdd,
            () -> tests.refusalsFailNoOtherCall(args[0]));
    for (Runnable test : all) {
      test.run();
      tests.client.list().forEach(info -> tests.client.filter(info.getName()).delete());
    }
    System.out.println("passed");
  }

  private void thePagesExampleWorks() {
    Policy policy = new Policy().idleTtl(Duration.ofDays(1)).maxBytes(16 << 20);
    client.setTemplate(Template.of("tenant:", Spec.capacity(10_000)).policy(policy));
    Filter acme = client.filter("tenant:acme");
    acme.add("alice"); // Creates the filter
    FilterInfo info = acme.update(new Update().ttl(Duration.ofHours(1)).noMaxBytes());
    equal(List.of(3600L, 86_400L, 0L, false), rulesOf(info));
  }

  private void updateChangesOnlyWhatItNames() {
    Policy policy = new Policy().ttl(Duration.ofHours(1)).idleTtl(Duration.ofHours(2));
    Filter filter = client.create("ruled", SPEC, policy.maxBytes(1L << 30).protect());
    fails(ErrorKind.PROTECTED, filter::clear);
    fails(ErrorKind.PROTECTED, filter::delete);

    FilterInfo info = filter.update(new Update().whenFull(WhenFull.WHEN_FULL_DEGRADE));
    equal(WhenFull.WHEN_FULL_DEGRADE, info.getSpec().getWhenFull());
    equal(List.of(3600L, 7200L, 1L << 30, true), rulesOf(info));
    equal(true, info.hasCreateTime() && info.hasWriteTime() && info.hasExpireTime());

    // Creating it again leaves the policy.
    client.create("ruled", SPEC);
    info = filter.update(new Update().idleTtl(Duration.ofHours(3)).maxBytes(1L << 29));
    equal(List.of(3600L, 10_800L, 1L << 29, true), rulesOf(info));

    info = filter.update(new Update().noTtl().noIdleTtl().noMaxBytes().protect(false));
    equal(List.of(0L, 0L, 0L, false), rulesOf(info));
    equal(false, info.hasExpireTime());
  }

  private void zeroIsNotTakenForNone() {
    fails(ErrorKind.INVALID_SPEC, () -> new Update().ttl(Duration.ZERO));
    fails(ErrorKind.INVALID_SPEC, () -> new Policy().maxBytes(0));
    fails(ErrorKind.INVALID_SPEC, () -> Template.of("a", SPEC).maxFilters(-1));
  }

  private void windowReservesMemory() {
    Filter recent = client.create("recent", Spec.capacity(1000).window(Duration.ofHours(1)));
    equal(true, recent.info().getReservedBytes() > 0);
  }

  private void templateMakesFiltersOnTheirFirstAdd() {
    var template = Template.of("day:", SPEC).maxFilters(1).maxTotalBytes(1L << 30);
    equal(1L << 30, client.setTemplate(template).getTemplate().getMaxTotalBytes());
    equal(false, client.filter("day:1").contains("1"));
    equal(List.of(), client.list("day:"));

    equal(2000L, client.filter("day:1").bulkAdd(MANY_KEYS).newCount());
    fails(ErrorKind.OVER_CAP, () -> client.filter("day:2").add("1"));
    equal(1L, client.listTemplates("day:").get(0).getFilterCount());
    equal(List.of(), client.listTemplates("night:"));

    client.deleteTemplate("day:");
    fails(ErrorKind.FILTER_NOT_FOUND, () -> client.deleteTemplate("day:"));
    fails(ErrorKind.INVALID_REQUEST, () -> client.deleteTemplate("🌸".substring(0, 1)));
    equal(true, client.filter("day:1").contains("1"));
  }

  private void refusalsFailNoOtherCall(String token) {
    client.setTemplate(Template.of("t:", SPEC));
    client.create("t:good", SPEC);
    client.create("t:capped", Spec.capacity(10).fpRate(1e-12), new Policy().maxBytes(4096));
    try (Client tenant = Client.builder().token(token).retries(0).connect()) {
      List<Runnable> checks = new ArrayList<>();
      for (String key : MANY_KEYS.subList(0, 10)) {
        checks.add(startRefused(tenant.filter("other"), ErrorKind.FORBIDDEN));
        checks.add(startRefused(tenant.filter("t:third"), ErrorKind.TOO_MANY_FILTERS));
        checks.add(startRefused(tenant.filter("t:capped"), ErrorKind.OVER_CAP));
        checks.add(startAccepted(tenant.filter("t:capped"), key));
        checks.add(startAccepted(tenant.filter("t:good"), key));
      }
      checks.forEach(Runnable::run);
    }
  }

  /** Starts an add, and returns the check of its outcome. */
  private static Runnable startRefused(Filter filter, ErrorKind kind) {
    var call = filter.addAllAsync(MANY_KEYS);
    return () -> fails(kind, call::join);
  }

  private static Runnable startAccepted(Filter filter, String key) {
    var call = filter.addAsync(key);
    return () -> equal(Added.NEW, call.join());
  }

  private static List<Object> rulesOf(FilterInfo info) {
    FilterPolicy policy = info.getPolicy();
    long ttl = policy.getTtl().getSeconds();
    long idleTtl = policy.getIdleTtl().getSeconds();
    return List.of(ttl, idleTtl, policy.getMaxBytes(), policy.getProtect());
  }
}
