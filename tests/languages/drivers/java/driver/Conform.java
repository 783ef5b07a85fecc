package driver;

import bloomsmith.Answered;
import bloomsmith.BloomsmithException;
import bloomsmith.BulkSummary;
import bloomsmith.Client;
import bloomsmith.Consistency;
import bloomsmith.Filter;
import bloomsmith.Found;
import bloomsmith.FoundAll;
import bloomsmith.Key;
import bloomsmith.Search;
import bloomsmith.Spec;
import bloomsmith.v1.FilterInfo;
import bloomsmith.v1.MergeReport;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HexFormat;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** The driver of the conformance suite: one JSON request a line, and one JSON reply. */
public final class Conform {
  private final AtomicLong produced = new AtomicLong();
  private Client client;
  private Load load;

  /** Returns with the client open, which must not keep the process alive. */
  public static void main(String[] args) throws IOException {
    Gson gson = new GsonBuilder().serializeNulls().create();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var driver = new Conform();
    for (String line; (line = input.readLine()) != null; ) {
      JsonObject request = JsonParser.parseString(line).getAsJsonObject();
      String reply = gson.toJson(replyOf(() -> driver.perform(request)));
      System.out.write((reply + "\n").getBytes(StandardCharsets.UTF_8));
      System.out.flush();
    }
  }

  private static Map<String, Object> replyOf(Supplier<Object> work) {
    try {
      return Collections.singletonMap("ok", work.get());
    } catch (BloomsmithException error) {
      String kind = error.kind().name().toLowerCase(Locale.ROOT);
      return errorReply(kind, error.getMessage(), error.isRetryable(), error.isUncertain());
    } catch (CancellationException cancelled) {
      return errorReply("cancelled", "the future was cancelled", false, true);
    }
  }

  private static Map<String, Object> errorReply(
      String kind, String message, boolean retryable, boolean uncertain) {
    return Map.of(
        "error", kind, "message", message, "retryable", retryable, "uncertain", uncertain);
  }

  private Object perform(JsonObject request) {
    return switch (text(request, "do")) {
      case "info" -> describe(filter(request).info());
      case "list" ->
          client.list(text(request, "prefix")).stream().map(FilterInfo::getName).toList();
      case "merge" -> merge(request).getEstimatedCount();
      case "add", "contains" ->
          request.has("cancel_after_ms") ? finish(start(request)) : letter(one(request));
      case "add_all" -> letters(filter(request).addAll(keys(request, "keys")).stream());
      case "contains_all" -> letters(filter(request).containsAll(keys(request, "keys")).stream());
      case "search" -> interruptible(request, () -> searchOne(request)).filters();
      case "search_all" -> searchAll(request);
      case "together" -> together(request);
      case "bulk_add" -> describe(filter(request).bulkAdd(numbers(request)));
      case "add_stream" -> checked(request, filter(request).addStream(numbers(request)));
      case "contains_stream" -> checked(request, filter(request).containsStream(numbers(request)));
      case "produced" -> produced.get();
      case "stop_load" -> load.stop();
      default -> {
        performWithoutValue(request);
        yield null;
      }
    };
  }

  private void performWithoutValue(JsonObject request) {
    switch (text(request, "do")) {
      case "connect" -> connect(request);
      case "create" -> client.create(text(request, "name"), spec(request));
      case "clear" -> filter(request).clear();
      case "delete" -> filter(request).delete();
      case "rename" -> rename(request);
      case "start_load" ->
          load = new Load(filter(request), text(request, "prefix"), number(request, "callers"));
      default -> throw new IllegalArgumentException("unknown request " + request);
    }
  }

  private void connect(JsonObject request) {
    if (client != null) {
      client.close();
    }
    var builder = Client.builder();
    if (request.has("server")) {
      builder.server(text(request, "server"));
    }
    if (request.has("retries")) {
      builder.retries((int) number(request, "retries"));
    }
    client = builder.connect();
  }

  private static Spec spec(JsonObject request) {
    Spec spec = Spec.capacity(number(request, "capacity"));
    spec = spec.fpRate(request.get("fp_rate").getAsDouble());
    if (request.has("key_type")) {
      spec = spec.int64Keys();
    }
    if (request.has("window_ms")) {
      spec = spec.window(Duration.ofMillis(number(request, "window_ms")));
    }
    return spec;
  }

  private void rename(JsonObject request) {
    if (request.get("replace").getAsBoolean()) {
      filter(request).renameReplacing(text(request, "new_name"));
    } else {
      filter(request).rename(text(request, "new_name"));
    }
  }

  private MergeReport merge(JsonObject request) {
    Filter filter = filter(request);
    String source = text(request, "source");
    return request.has("peer") ? filter.merge(source, text(request, "peer")) : filter.merge(source);
  }

  private Filter filter(JsonObject request) {
    Filter filter = client.filter(text(request, "name"));
    if (flag(request, "local")) {
      filter = filter.withConsistency(Consistency.LOCAL);
    }
    if (request.has("timeout_ms")) {
      filter = filter.withDeadline(Duration.ofMillis(number(request, "timeout_ms")));
    }
    return filter;
  }

  private Search search(JsonObject request) {
    Search search;
    if (request.has("names")) {
      var names = request.getAsJsonArray("names").asList().stream().map(JsonElement::getAsString);
      search = client.searchNames(names.toList());
    } else {
      search = client.searchPrefix(text(request, "prefix"));
    }
    search = flag(request, "any_only") ? search.anyOnly() : search;
    search = flag(request, "allow_missing") ? search.allowMissing() : search;
    search = flag(request, "local") ? search.withConsistency(Consistency.LOCAL) : search;
    if (request.has("timeout_ms")) {
      search = search.withDeadline(Duration.ofMillis(number(request, "timeout_ms")));
    }
    return search;
  }

  private Found searchOne(JsonObject request) {
    Search search = search(request);
    Object key = key(request.get("key"));
    if (key instanceof String text) {
      return search.find(text);
    }
    if (key instanceof byte[] bytes) {
      return search.find(bytes);
    }
    if (key instanceof BigInteger integer) {
      return search.find(integer.longValue());
    }
    return search.find((Key) key);
  }

  private Object searchAll(JsonObject request) {
    FoundAll found = search(request).findAll(keys(request, "keys"));
    boolean hasNoNames = found.filters().stream().allMatch(List::isEmpty);
    return Map.of(
        "maybe", letters(found.maybe().stream()),
        "filters", flag(request, "any_only") && hasNoNames ? List.of() : found.filters(),
        "missing", found.missing(),
        "filter_count", found.filterCount(),
        "estimated_fp_rate", found.estimatedFpRate());
  }

  /** Makes a blocking call on a thread of its own, which a late interruption cannot harm. */
  private static <T> T interruptible(JsonObject request, Supplier<T> call) {
    if (!request.has("cancel_after_ms")) {
      return call.get();
    }
    Executor interrupted =
        task -> {
          var thread = new Thread(task);
          thread.start();
          cancelLater(request, thread::interrupt);
        };
    return join(CompletableFuture.supplyAsync(call, interrupted));
  }

  private static void cancelLater(JsonObject request, Runnable cancel) {
    CompletableFuture.delayedExecutor(number(request, "cancel_after_ms"), TimeUnit.MILLISECONDS)
        .execute(cancel);
  }

  private Object one(JsonObject request) {
    Filter filter = filter(request);
    boolean isAdd = text(request, "do").equals("add");
    Object key = key(request.get("key"));
    if (key instanceof String text) {
      return isAdd ? filter.add(text) : filter.contains(text);
    }
    if (key instanceof byte[] bytes) {
      return isAdd ? filter.add(bytes) : filter.contains(bytes);
    }
    if (key instanceof BigInteger integer) {
      return isAdd ? filter.add(integer.longValue()) : filter.contains(integer.longValue());
    }
    return isAdd ? filter.add((Key) key) : filter.contains((Key) key);
  }

  private CompletableFuture<?> oneAsync(JsonObject request) {
    Filter filter = filter(request);
    boolean isAdd = text(request, "do").equals("add");
    Object key = key(request.get("key"));
    if (key instanceof String text) {
      return isAdd ? filter.addAsync(text) : filter.containsAsync(text);
    }
    if (key instanceof byte[] bytes) {
      return isAdd ? filter.addAsync(bytes) : filter.containsAsync(bytes);
    }
    if (key instanceof BigInteger integer) {
      long bits = integer.longValue();
      return isAdd ? filter.addAsync(bits) : filter.containsAsync(bits);
    }
    return isAdd ? filter.addAsync((Key) key) : filter.containsAsync((Key) key);
  }

  private CompletableFuture<?> start(JsonObject request) {
    try {
      CompletableFuture<?> call = oneAsync(request);
      if (request.has("cancel_after_ms")) {
        cancelLater(request, () -> call.cancel(false));
      }
      return call;
    } catch (BloomsmithException error) {
      return CompletableFuture.failedFuture(error);
    }
  }

  private static String finish(CompletableFuture<?> call) {
    return letter(join(call));
  }

  private static <T> T join(CompletableFuture<T> call) {
    try {
      return call.join();
    } catch (CompletionException failure) {
      throw (BloomsmithException) failure.getCause();
    }
  }

  private Object together(JsonObject request) {
    List<CompletableFuture<?>> calls = new ArrayList<>();
    request.getAsJsonArray("calls").forEach(call -> calls.add(start(call.getAsJsonObject())));
    return calls.stream().map(call -> replyOf(() -> finish(call))).toList();
  }

  private Iterator<String> numbers(JsonObject request) {
    produced.set(0);
    LongStream counted =
        LongStream.range(0, number(request, "count")).peek(index -> produced.set(index + 1));
    return counted.mapToObj(index -> numberAt(request, index)).iterator();
  }

  private static String numberAt(JsonObject request, long index) {
    String digits = Long.toString(index % number(request, "modulo"));
    return "0".repeat((int) Math.max(0, number(request, "width") - digits.length())) + digits;
  }

  private static <A> String checked(JsonObject request, Stream<Answered<String, A>> answers) {
    var letters = new StringBuilder();
    try (answers) {
      answers.forEach(
          answered -> {
            if (!answered.key().equals(numberAt(request, letters.length()))) {
              throw new AssertionError("answer " + letters.length() + " came with another key");
            }
            letters.append(letter(answered.answer()));
          });
    }
    return letters.toString();
  }

  private static Object describe(FilterInfo info) {
    return Map.of(
        "name", info.getName(),
        "uid", info.getUid(),
        "part_count", info.getPartCount(),
        "capacity", info.getSpec().getCapacity(),
        "estimated_count", info.getEstimatedCount());
  }

  private static Object describe(BulkSummary summary) {
    return Map.of(
        "key_count", summary.keyCount(),
        "new_count", summary.newCount(),
        "uncertain", summary.isUncertain());
  }

  private static List<Object> keys(JsonObject holder, String field) {
    return holder.getAsJsonArray(field).asList().stream().map(Conform::key).toList();
  }

  private static Object key(JsonElement element) {
    JsonObject key = element.getAsJsonObject();
    if (key.has("text")) {
      return text(key, "text");
    }
    if (key.has("hex")) {
      return HexFormat.of().parseHex(text(key, "hex"));
    }
    if (key.has("int")) {
      return new BigInteger(text(key, "int"));
    }
    List<Object> parts = keys(key, "parts");
    return Key.of(parts.get(0), parts.get(1), parts.subList(2, parts.size()).toArray());
  }

  private static String letters(Stream<?> answers) {
    return answers.map(Conform::letter).collect(Collectors.joining());
  }

  private static String letter(Object answer) {
    if (answer instanceof Boolean maybe) {
      return maybe ? "y" : "-";
    }
    return answer.toString().substring(0, 1).toLowerCase(Locale.ROOT);
  }

  private static String text(JsonObject request, String field) {
    return request.get(field).getAsString();
  }

  private static boolean flag(JsonObject request, String field) {
    return request.has(field) && request.get(field).getAsBoolean();
  }

  private static long number(JsonObject request, String field) {
    return request.get(field).getAsLong();
  }
}
