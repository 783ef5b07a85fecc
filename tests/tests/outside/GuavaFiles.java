import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.hash.BloomFilter;
import com.google.common.hash.Funnel;
import com.google.common.hash.Funnels;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.function.Function;

/**
 * Works on filter files with the real Guava. Each argument is one command:
 *
 * <pre>
 * create FUNNEL FILE CAPACITY RATE   writes an empty filter
 * mitz32 FUNNEL FILE HASHES WORDS    writes an empty filter of the older strategy
 * put    FUNNEL FILE KEYS NEW_FILE   writes a copy that also has the keys
 * query  FUNNEL FILE KEYS            prints a line with 1 or 0 for each key
 * </pre>
 *
 * KEYS is a UTF-8 file with a key on each line; keys of the byte funnel are in hexadecimal.
 */
public class GuavaFiles {
  public static void main(String[] commands) throws IOException {
    for (String command : commands) {
      String[] words = command.split(" ");
      switch (words[1]) {
        case "Bytes" -> run(words, Funnels.byteArrayFunnel(), HexFormat.of()::parseHex);
        case "Utf8" -> run(words, Funnels.stringFunnel(UTF_8), line -> line);
        case "Utf16" -> run(words, Funnels.unencodedCharsFunnel(), line -> line);
        case "Int" -> run(words, Funnels.integerFunnel(), Integer::valueOf);
        case "Long" -> run(words, Funnels.longFunnel(), Long::valueOf);
        default -> throw new IllegalArgumentException(command);
      }
    }
  }

  static <T> void run(String[] words, Funnel<T> funnel, Function<String, T> parse)
      throws IOException {
    String file = words[2];
    switch (words[0]) {
      case "create" ->
          write(BloomFilter.create(funnel, Long.parseLong(words[3]), Double.parseDouble(words[4])), file);
      case "mitz32" -> {
        // Only a file can ask Guava for this strategy, which is number 0.
        int count = Integer.parseInt(words[4]);
        ByteBuffer empty = ByteBuffer.allocate(6 + 8 * count);
        empty.put((byte) 0).put(Byte.parseByte(words[3])).putInt(count);
        write(BloomFilter.readFrom(new ByteArrayInputStream(empty.array()), funnel), file);
      }
      case "put" -> {
        BloomFilter<T> filter = read(file, funnel);
        Files.readAllLines(Path.of(words[3])).stream().map(parse).forEach(filter::put);
        write(filter, words[4]);
      }
      case "query" -> {
        BloomFilter<T> filter = read(file, funnel);
        StringBuilder answers = new StringBuilder();
        for (String line : Files.readAllLines(Path.of(words[3]))) {
          answers.append(filter.mightContain(parse.apply(line)) ? '1' : '0');
        }
        System.out.println(answers);
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
  }

  static <T> BloomFilter<T> read(String file, Funnel<T> funnel) throws IOException {
    try (InputStream in = Files.newInputStream(Path.of(file))) {
      return BloomFilter.readFrom(in, funnel);
    }
  }

  static void write(BloomFilter<?> filter, String file) throws IOException {
    try (OutputStream out = Files.newOutputStream(Path.of(file))) {
      filter.writeTo(out);
    }
  }
}
