package bloomsmith;

import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;

/** The bearer token. No message here quotes one. */
final class Token {
  private static final Pattern VALID = Pattern.compile("[!-~]{1,512}");
  private static final long REREAD_NANOS = TimeUnit.SECONDS.toNanos(1);
  private static final String BYTE_ORDER_MARK = Character.toString(0xFEFF);

  /** Null if the token never changes. */
  private final Path file;

  private String secret;
  private long readAt = System.nanoTime();

  private Token(String secret, Path file) {
    this.secret = secret;
    this.file = file;
  }

  static Token of(String text) {
    return new Token(checked(text.strip(), "the token"), null);
  }

  static Token fromFile(Path file) {
    // A pipe can be read only once.
    return new Token(read(file), Files.isRegularFile(file) ? file : null);
  }

  String secret() {
    return noOlderThan(REREAD_NANOS);
  }

  boolean hasChangedFrom(String earlier) {
    return !noOlderThan(0).equals(earlier);
  }

  private synchronized String noOlderThan(long nanos) {
    if (file != null && System.nanoTime() - readAt >= nanos) {
      readAt = System.nanoTime();
      try {
        secret = read(file);
      } catch (BloomsmithException beingReplaced) {
        return secret;
      }
    }
    return secret;
  }

  private static String read(Path file) {
    String text = new String(Settings.readFile(file), StandardCharsets.UTF_8);
    String words = text.replace(BYTE_ORDER_MARK, "").strip();
    return checked(words.split("\\s", 2)[0], "the token in " + file);
  }

  private static String checked(String token, String origin) {
    if (!VALID.matcher(token).matches()) {
      String fault =
          token.isEmpty() ? "is empty" : "is not one word of up to 512 printable ASCII characters";
      throw new BloomsmithException(ErrorKind.INVALID_TOKEN, origin + " " + fault);
    }
    return token;
  }
}
