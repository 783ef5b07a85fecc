import com.google.common.hash.BloomFilter;
import com.google.common.hash.Funnel;
import com.google.common.hash.Funnels;
import java.io.IOException;
import java.io.InputStream;
import java.util.Properties;
import java.util.function.IntFunction;

/**
 * Times Guava's Bloom filter. Arguments: FUNNEL PRESENT ABSENT RATE.
 *
 * <p>With "int" the keys count up from 0; with "bytes" they come from standard input, 16 bytes each.
 * Prints the versions, then "KEYS YES NANOSECONDS" for adds, hits and misses.
 */
public class GuavaBench {
  private static final int WARM_UP_ROUNDS = 10;
  private static final int WARM_UP_KEYS = 100_000;

  public static void main(String[] args) throws IOException {
    int present = Integer.parseInt(args[1]);
    int absent = Integer.parseInt(args[2]);
    double rate = Double.parseDouble(args[3]);
    System.out.println("Guava " + guavaVersion() + " on Java " + Runtime.version().feature());
    if (args[0].equals("int")) {
      warmUpAndMeasure(Funnels.integerFunnel(), Integer::valueOf, present, absent, rate);
    } else {
      byte[][] keys = new byte[present + absent][];
      for (int i = 0; i < keys.length; i++) {
        keys[i] = System.in.readNBytes(16);
      }
      warmUpAndMeasure(Funnels.byteArrayFunnel(), i -> keys[i], present, absent, rate);
    }
  }

  private static <K> void warmUpAndMeasure(
      Funnel<K> funnel, IntFunction<K> keys, int present, int absent, double rate) {
    int few = Math.min(WARM_UP_KEYS, Math.min(present, absent));
    for (int round = 0; round < WARM_UP_ROUNDS; round++) {
      measure(funnel, keys, few, few, rate);
    }
    System.gc();
    System.out.print(measure(funnel, keys, present, absent, rate));
  }

  private static <K> String measure(
      Funnel<K> funnel, IntFunction<K> keys, int present, int absent, double rate) {
    BloomFilter<K> filter = BloomFilter.create(funnel, present, rate);
    return add(filter, keys, present)
        + query(filter, keys, 0, Math.min(present, absent))
        + query(filter, keys, present, absent);
  }

  private static <K> String add(BloomFilter<K> filter, IntFunction<K> keys, int count) {
    long start = System.nanoTime();
    int yes = 0;
    for (int i = 0; i < count; i++) {
      yes += filter.put(keys.apply(i)) ? 1 : 0;
    }
    return line(count, yes, System.nanoTime() - start);
  }

  private static <K> String query(BloomFilter<K> filter, IntFunction<K> keys, int from, int count) {
    long start = System.nanoTime();
    int yes = 0;
    for (int i = from; i < from + count; i++) {
      yes += filter.mightContain(keys.apply(i)) ? 1 : 0;
    }
    return line(count, yes, System.nanoTime() - start);
  }

  private static String line(int keys, int yes, long nanoseconds) {
    return keys + " " + yes + " " + nanoseconds + "\n";
  }

  private static String guavaVersion() throws IOException {
    String path = "/META-INF/maven/com.google.guava/guava/pom.properties";
    try (InputStream file = BloomFilter.class.getResourceAsStream(path)) {
      Properties properties = new Properties();
      properties.load(file);
      return properties.getProperty("version");
    }
  }
}
