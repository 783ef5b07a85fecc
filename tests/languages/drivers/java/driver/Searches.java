package driver;

import static driver.Particulars.equal;
import static driver.Particulars.fails;

import bloomsmith.Client;
import bloomsmith.Consistency;
import bloomsmith.ErrorKind;
import bloomsmith.Filter;
import bloomsmith.Found;
import bloomsmith.FoundAll;
import bloomsmith.Key;
import bloomsmith.Search;
import bloomsmith.Spec;
import bloomsmith.v1.FilterServiceGrpc;
import bloomsmith.v1.FilterSpec;
import bloomsmith.v1.SearchMatch;
import bloomsmith.v1.SearchRequest;
import bloomsmith.v1.SearchResponse;
import io.grpc.Server;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/** Tests of searches and stacking merges, on a real server and on mocks. */
public final class Searches {
  private static final Spec SPEC = Spec.capacity(100_000).fpRate(1e-12);
  private static final List<String> KEYS =
      IntStream.range(0, 5500).mapToObj(Integer::toString).toList();

  private final Client client = Client.connect();

  /** Takes the server from the variables. */
  public static void main(String[] args) throws IOException {
    var tests = new Searches();
    tests.thePagesExampleWorks();
    tests.answersAreInOrderAcrossBatches();
    tests.everyTypeOfKeyIsFound();
    tests.badArgumentsAreRefused();
    tests.longKeysFitTheMessages();
    tests.stackingMergeMakesBases();
    replyNeedsAnAnswerForEachKey();
    batchesOf1000AreRetriedAtTheirConsistency();
    waitEndsByDeadlineInterruptionOrClose(KEYS.subList(0, 1));
    waitEndsByDeadlineInterruptionOrClose(KEYS);
    System.out.println("passed");
  }

  private void thePagesExampleWorks() {
    client.create("day:1", SPEC).add("alice");
    client.create("day:2", SPEC).addAll(List.of("alice", "bob"));
    Search days = client.searchPrefix("day:");
    Found alice = days.find("alice"); // alice.filters() is [day:1, day:2]
    FoundAll all = days.anyOnly().findAll(List.of("bob", "carol")); // all.maybe() is [true, false]
    equal(List.of("day:1", "day:2"), alice.filters());
    equal(List.of(true, false), all.maybe());
    equal(List.of(List.of(), List.of()), all.filters());
  }

  private void answersAreInOrderAcrossBatches() {
    client.create("a", SPEC).addAll(KEYS.subList(0, 3001));
    client.create("b", SPEC).addAll(KEYS.subList(999, 5003));
    var expected = new ArrayList<>(Collections.nCopies(999, List.of("a")));
    expected.addAll(Collections.nCopies(2002, List.of("a", "b")));
    expected.addAll(Collections.nCopies(2002, List.of("b")));
    expected.addAll(Collections.nCopies(497, List.of()));

    Search search = client.searchNames("b", "none", "a");
    FoundAll found = search.allowMissing().findAll(KEYS);
    equal(expected, found.filters());
    equal(expected.stream().map(names -> !names.isEmpty()).toList(), found.maybe());
    equal(List.of("none"), found.missing());
    equal(2, found.filterCount());
    equal(true, found.estimatedFpRate() > 0 && found.estimatedFpRate() < 2e-12);

    fails(ErrorKind.FILTER_NOT_FOUND, () -> search.findAll(KEYS));
    fails(ErrorKind.FILTER_NOT_FOUND, () -> search.findAll(List.of()));
  }

  private void everyTypeOfKeyIsFound() {
    client.create("bytes", SPEC).addAll(List.of(new byte[] {-1}, Key.of("a", 1)));
    client.create("integers", SPEC.int64Keys()).add(-1);
    equal(true, client.searchNames("bytes").find(new byte[] {-1}).maybe());
    equal(true, client.searchNames("bytes").find(Key.of("a", 1)).maybe());
    equal(true, client.searchNames("integers").find(-1).maybe());
    equal(false, client.searchNames("integers").find(255).maybe());
  }

  private void badArgumentsAreRefused() {
    String loneSurrogate = "🌸".substring(0, 1);
    fails(ErrorKind.INVALID_NAME, () -> client.searchNames("a", loneSurrogate));
    fails(ErrorKind.INVALID_REQUEST, () -> client.searchPrefix(loneSurrogate));
    fails(ErrorKind.INVALID_REQUEST, () -> client.searchNames().find("a"));
    fails(ErrorKind.INVALID_REQUEST, () -> client.searchNames("a").find((String) null));
    fails(ErrorKind.WRONG_KEY_TYPE, () -> client.searchNames("a").findAll(List.of("1", 1)));
  }

  private void longKeysFitTheMessages() {
    String longest = "k".repeat(1 << 20);
    client.create("long", SPEC).add(longest);
    FoundAll found = client.searchNames("long").findAll(Collections.nCopies(5, longest));
    equal(Collections.nCopies(5, true), found.maybe());
  }

  private void stackingMergeMakesBases() {
    var seeded = FilterSpec.newBuilder().setCapacity(1000).setSeed(7).build();
    Filter source = client.create("seeded", Spec.from(seeded));
    source.add("a");
    Filter target = client.create("target", SPEC);
    fails(ErrorKind.INCOMPATIBLE, () -> target.merge("seeded"));
    equal(1, target.mergeStacking("seeded").getBaseCount());
    equal(source.info().getUid(), target.info().getBases(0).getSourceUid());
    equal(true, target.contains("a"));
  }

  private static void replyNeedsAnAnswerForEachKey() throws IOException {
    var noBitmap = SearchMatch.newBuilder().setName("f");
    for (var reply :
        List.of(
            SearchResponse.newBuilder(),
            SearchResponse.newBuilder().addMaybe(false).addMaybe(false),
            SearchResponse.newBuilder().addMaybe(true).addMatches(noBitmap))) {
      withMock(
          (request, replies) -> send(replies, reply),
          mock -> fails(ErrorKind.UNEXPECTED, () -> mock.searchPrefix("").find("a")));
    }
  }

  private static void batchesOf1000AreRetriedAtTheirConsistency() throws IOException {
    var hasRefused = new AtomicBoolean();
    withMock(
        (request, replies) -> {
          if (!hasRefused.getAndSet(true)) {
            replies.onError(Status.UNAVAILABLE.asException());
            return;
          }
          int count = request.getBatch().getIntsCount();
          var reply = SearchResponse.newBuilder().addAllMaybe(Collections.nCopies(count, false));
          send(replies, reply.addMissing(count + " " + request.getConsistency()));
        },
        mock -> {
          Search local = mock.searchPrefix("").withConsistency(Consistency.LOCAL);
          FoundAll found = local.findAll(Collections.nCopies(2001, 1));
          equal(2001, found.maybe().size());
          equal(List.of("1 CONSISTENCY_LOCAL", "1000 CONSISTENCY_LOCAL"), found.missing());
        });
  }

  private static void waitEndsByDeadlineInterruptionOrClose(List<String> keys) throws IOException {
    withMock(
        (request, replies) -> {},
        mock -> {
          Search limited = mock.searchPrefix("").withDeadline(Duration.ofMillis(50));
          fails(ErrorKind.TIMEOUT, () -> limited.findAll(keys));
        });
    endOnArrival(keys, ErrorKind.CLOSED, Client::close);
    Thread caller = Thread.currentThread();
    endOnArrival(keys, ErrorKind.CANCELLED, mock -> caller.interrupt());
  }

  /** Runs {@code end} once a search has reached a mock that never answers. */
  private static void endOnArrival(List<String> keys, ErrorKind kind, Consumer<Client> end)
      throws IOException {
    var arrived = new CompletableFuture<Void>();
    withMock(
        (request, replies) -> arrived.complete(null),
        mock -> {
          arrived.thenRun(() -> end.accept(mock));
          fails(kind, () -> mock.searchPrefix("").findAll(keys));
          equal(kind == ErrorKind.CANCELLED, Thread.interrupted());
        });
  }

  private static void send(StreamObserver<SearchResponse> replies, SearchResponse.Builder reply) {
    replies.onNext(reply.build());
    replies.onCompleted();
  }

  private static void withMock(
      ServerCalls.UnaryMethod<SearchRequest, SearchResponse> answer, Consumer<Client> test)
      throws IOException {
    var service = ServerServiceDefinition.builder(FilterServiceGrpc.SERVICE_NAME);
    service.addMethod(FilterServiceGrpc.getSearchMethod(), ServerCalls.asyncUnaryCall(answer));
    var address = new InetSocketAddress("127.0.0.1", 0);
    Server server = NettyServerBuilder.forAddress(address).addService(service.build()).build();
    try (Client mock = Client.connect("127.0.0.1:" + server.start().getPort())) {
      test.accept(mock);
    } finally {
      server.shutdownNow();
    }
  }
}
