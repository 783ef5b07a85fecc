package bloomsmith;

/** A key of a stream, as it was given, with its answer. */
public record Answered<K, A>(K key, A answer) {}
