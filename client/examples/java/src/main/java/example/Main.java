package example;

import bloomsmith.Added;
import bloomsmith.Client;
import bloomsmith.Filter;
import bloomsmith.Key;
import bloomsmith.Spec;
import java.util.List;
import java.util.stream.LongStream;

/** A short tour of the library, on the server that BLOOMSMITH_SERVER names. */
public final class Main {
  /** Prints each answer. */
  public static void main(String[] args) {
    try (Client client = Client.connect()) {
      Filter seen = client.create("seen", Spec.capacity(1_000_000).fpRate(0.001));
      System.out.println(seen.add("alice")); // NEW

      System.out.println(seen.containsAll(List.of("alice", "bob"))); // [true, false]
      System.out.println(seen.addAsync(Key.of("alice", 42)).join()); // NEW

      var users = LongStream.range(0, 10_000).mapToObj(id -> "user" + id);
      System.out.println(seen.bulkAdd(users).keyCount()); // 10000

      try (var answers = seen.addStream(List.of("alice", "carol"))) {
        answers.filter(it -> it.answer() != Added.SEEN).forEach(it -> System.out.println(it.key()));
      }
      seen.delete();
    }
  }
}
