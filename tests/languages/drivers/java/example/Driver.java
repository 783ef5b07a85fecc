package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import bloomsmith.v1.AddRequest;
import bloomsmith.v1.Batch;
import bloomsmith.v1.BulkAddRequest;
import bloomsmith.v1.ContainsRequest;
import bloomsmith.v1.FilterServiceGrpc;
import bloomsmith.v1.FilterServiceGrpc.FilterServiceBlockingV2Stub;
import io.grpc.ManagedChannel;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The Java driver. ../../../drive describes its commands. */
public final class Driver {
  private static final List<byte[]> KEYS =
      List.of(
          utf8(""),
          utf8(" a b "),
          utf8("Grüße, café"),
          utf8("🌸"),
          new byte[] {0, (byte) 0xff},
          utf8("k".repeat(65536)));
  private static final List<byte[]> NEAR_KEYS =
      List.of(
          utf8(" "),
          utf8("a b"),
          utf8("Grüße, cafe" + Character.toString(0x301)),
          utf8("🌹"),
          new byte[] {0},
          utf8("k".repeat(65535)));
  private static final List<Long> INTS = List.of(-1L, (1L << 53) + 1, Long.MAX_VALUE);
  private static final List<Long> NEAR_INTS = List.of((1L << 32) - 1, 1L << 53, Long.MIN_VALUE);

  private Driver() {}

  private static byte[] utf8(String text) {
    return text.getBytes(UTF_8);
  }

  private static <T> List<T> concat(List<T> first, List<T> second) {
    return Stream.concat(first.stream(), second.stream()).toList();
  }

  private static void show(List<Boolean> answers) {
    StringBuilder line = new StringBuilder();
    answers.forEach(yes -> line.append(yes ? '1' : '0'));
    System.out.println(line);
  }

  private static Map<String, Batch> forms(String name, List<byte[]> keys, List<Long> ints) {
    Map<String, Batch> forms = new LinkedHashMap<>();
    forms.put(name + ":plain", Timing.plain(keys));
    forms.put(name + ":packed", Keys.pack(keys));
    forms.put(name + ":ints", Batch.newBuilder().addAllInts(ints).build());
    return forms;
  }

  /** Writes from a second thread, so that nothing but flow control holds the writer back. */
  private static void exchange(Exchange<?, ?> call, List<List<byte[]>> batches, boolean slow)
      throws Exception {
    FutureTask<Void> writer =
        new FutureTask<>(
            () -> {
              for (List<byte[]> keys : batches) {
                call.write(keys);
              }
              call.halfClose();
              return null;
            });
    new Thread(writer).start();
    for (int number = 0; number < batches.size(); number++) {
      BitSet answers = call.read();
      if (slow && number % 1000 == 0) {
        Thread.sleep(number == 0 ? 2000 : 10);
      }
      int count = batches.get(number).size();
      show(IntStream.range(0, count).mapToObj(answers::get).toList());
    }
    writer.get();
    call.readEnd();
  }

  private static void stream(FilterServiceBlockingV2Stub stub, String[] args) throws Exception {
    String name = args[2];
    List<byte[]> keys = new ArrayList<>();
    try (BufferedReader lines = Keys.open(Path.of(args[4]))) {
      for (List<byte[]> batch; !(batch = Keys.readBatch(lines)).isEmpty(); ) {
        keys.addAll(batch);
      }
    }
    List<List<byte[]>> batches = Timing.split(keys, Integer.parseInt(args[3]));
    if (args[1].equals("bulk")) {
      var call = stub.bulkAdd();
      for (List<byte[]> batch : batches) {
        call.write(BulkAddRequest.newBuilder().setName(name).setBatch(Keys.pack(batch)).build());
      }
      call.halfClose();
      var total = call.read();
      System.out.println(total.getKeyCount() + " " + total.getNewCount());
    } else {
      exchange(Exchange.open(stub, name, args[1].equals("add")), batches, args[5].equals("slow"));
    }
  }

  private static void run(FilterServiceBlockingV2Stub stub, String[] args) throws Exception {
    switch (args[0]) {
      case "add-samples" -> {
        for (var form : forms(args[1], KEYS, INTS).entrySet()) {
          var request = AddRequest.newBuilder().setName(form.getKey()).setBatch(form.getValue());
          show(stub.add(request.build()).getIsNewList());
        }
      }
      case "find-samples" -> {
        var forms = forms(args[1], concat(KEYS, NEAR_KEYS), concat(INTS, NEAR_INTS));
        for (var form : forms.entrySet()) {
          var request = ContainsRequest.newBuilder().setName(form.getKey());
          show(stub.contains(request.setBatch(form.getValue()).build()).getMaybeList());
        }
      }
      case "add-lines" -> {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
          Batch batch = Keys.pack(List.of(utf8(line)));
          var reply = stub.add(AddRequest.newBuilder().setName(args[1]).setBatch(batch).build());
          show(List.of(reply.getIsNew(0) || reply.getUncertain()));
        }
      }
      case "time" -> Timing.run(stub, args);
      default -> stream(stub, args);
    }
  }

  /** Runs one command. */
  public static void main(String[] args) throws Exception {
    ManagedChannel channel = Connect.fromEnv();
    try {
      run(FilterServiceGrpc.newBlockingV2Stub(channel), args);
    } finally {
      channel.shutdownNow();
    }
  }
}
