package bloomsmith;

/** The name of a filter, and what the latest add through its handles said of its rate. */
final class Target {
  final String name;

  /** The false-positive rate if the filter is over capacity, otherwise 0. */
  volatile double excessRate;

  Target(String name) {
    // In a stream an empty name means that of the message before: another caller's filter.
    if (name.isEmpty() || Key.hasLoneSurrogate(name)) {
      String message = "a name is 1 to 200 printable ASCII characters without spaces";
      throw new BloomsmithException(ErrorKind.INVALID_NAME, message);
    }
    this.name = name;
  }
}
