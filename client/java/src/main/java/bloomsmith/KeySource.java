package bloomsmith;

import java.util.Iterator;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** Keys that are pushed, since a stream's iterator holds all that one flatMap step gives. */
interface KeySource<K> {
  /** Gives each key in order, on this thread. An exception of {@code taker} stops it. */
  void forEach(Consumer<K> taker);

  static <K> KeySource<K> of(Iterator<K> keys) {
    return keys::forEachRemaining;
  }

  static <K> KeySource<K> of(Stream<K> keys) {
    return keys.sequential()::forEachOrdered;
  }
}
