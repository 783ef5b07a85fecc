package bloomsmith;

/** A key of a stream with its answer. A {@code byte[]} is a copy of the one that was given. */
public record Answered<K, A>(K key, A answer) {}
