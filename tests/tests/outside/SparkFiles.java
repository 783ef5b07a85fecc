import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.util.sketch.BloomFilter;

/**
 * Writes a filter with the real spark-sketch, and prints its answers. The arguments are
 *
 * <pre>
 * TYPE KEYS ADDED BITS FILE [SEED]
 * </pre>
 *
 * TYPE is String, Integer or Long, and KEYS a UTF-8 file with a key on each line. The filter has
 * BITS bits and the first ADDED keys. The output is a line with 1 or 0 for each key.
 */
public class SparkFiles {
  public static void main(String[] arguments) throws Exception {
    List<Object> keys =
        Files.readAllLines(Path.of(arguments[1])).stream()
            .map(line -> parse(arguments[0], line))
            .toList();
    int added = Integer.parseInt(arguments[2]);
    long bits = Long.parseLong(arguments[3]);
    BloomFilter filter =
        arguments.length > 5
            ? withSeed(added, bits, Integer.parseInt(arguments[5]))
            : BloomFilter.create(added, bits);
    keys.subList(0, added).forEach(filter::put);
    try (OutputStream out = Files.newOutputStream(Path.of(arguments[4]))) {
      filter.writeTo(out);
    }
    StringBuilder answers = new StringBuilder();
    keys.forEach(key -> answers.append(filter.mightContain(key) ? '1' : '0'));
    System.out.println(answers);
  }

  static Object parse(String type, String line) {
    return switch (type) {
      case "String" -> line;
      case "Integer" -> Integer.valueOf(line);
      case "Long" -> Long.valueOf(line);
      default -> throw new IllegalArgumentException(type);
    };
  }

  /** By reflection, since this must also compile against releases that have no seed. */
  static BloomFilter withSeed(long keys, long bits, int seed) throws ReflectiveOperationException {
    return (BloomFilter)
        BloomFilter.class
            .getMethod("create", long.class, long.class, int.class)
            .invoke(null, keys, bits, seed);
  }
}
