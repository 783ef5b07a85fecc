package bloomsmith;

import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A client's settings, checked: each is the builder's argument, or else its variable. */
final class Settings {
  /** A timeout is counted in ticks, so that a pause of this process uses up only one. */
  static final int TICKS_PER_TIMEOUT = 8;

  private static final Pattern DURATION_PART =
      Pattern.compile("(\\d{1,12}(?:\\.\\d+)?)(ms|s|m|h)");
  private static final Map<String, Double> NANOS_PER_UNIT =
      Map.of("ms", 1e6, "s", 1e9, "m", 60e9, "h", 3600e9);
  private static final Duration LONGEST_WAIT = Duration.ofDays(3650);

  final List<Address> addresses;
  final Consistency consistency;
  final Duration timeout;
  final int retries;
  final boolean hasTls;
  final ChannelCredentials credentials;
  final boolean allowsPlaintext;

  /** Null means each address's host. */
  final String tlsServerName;

  /** Null if there is none. */
  final Token token;

  Settings(ClientBuilder given) {
    addresses =
        choose(given.server, "SERVER", Address::parseAll, Address.parseAll("127.0.0.1:50051"));
    consistency =
        or(given.consistency, "CONSISTENCY", Settings::parseConsistency, Consistency.MAJORITY);
    timeout =
        checkTimeout(or(given.timeout, "TIMEOUT", Settings::parseTimeout, Duration.ofSeconds(10)));
    allowsPlaintext = or(given.allowsPlaintext, "ALLOW_PLAINTEXT", Settings::parseFlag, false);
    token = chooseToken(given);
    tlsServerName = given.tlsServerName;
    retries = given.retries;
    if (retries < 0) {
      throw invalid("the number of retries is negative");
    }

    ChannelCredentials trust = choose(given.tlsCa, "TLS_CA", Settings::trusting, null);
    String server = choose(given.server, "SERVER", Function.identity(), "");
    hasTls = given.tls || trust != null || tlsServerName != null || server.contains("https://");
    if (hasTls && server.contains("http://")) {
      String message = "TLS is on, but \"" + server + "\" asks for plaintext with http://";
      throw new BloomsmithException(ErrorKind.INVALID_ADDRESS, message);
    }
    if (trust != null) {
      credentials = trust;
    } else {
      credentials = hasTls ? TlsChannelCredentials.create() : InsecureChannelCredentials.create();
    }
  }

  long tickNanos() {
    return timeout.toNanos() / TICKS_PER_TIMEOUT;
  }

  /** Returns the pause after so many failures in a row: random, so that clients spread out. */
  static long backoffMillis(long failures) {
    long longest = Math.min(1000, 25L << Math.min(failures - 1, 16));
    return ThreadLocalRandom.current().nextLong(longest / 2, longest + 1);
  }

  /** Shortens a wait that would overflow a count of nanoseconds. */
  static Duration bounded(Duration wait) {
    if (wait.isNegative()) {
      return Duration.ZERO;
    }
    return wait.compareTo(LONGEST_WAIT) > 0 ? LONGEST_WAIT : wait;
  }

  static byte[] readFile(Path file) {
    // Unlike Files.readAllBytes, this is bounded, and works on an interrupted thread.
    try (var input = new FileInputStream(file.toFile())) {
      return input.readNBytes(16 << 20);
    } catch (IOException error) {
      throw new BloomsmithException(ErrorKind.IO, "cannot read " + error.getMessage());
    }
  }

  private static Token chooseToken(ClientBuilder given) {
    if (given.token != null) {
      return given.token.get();
    }
    Token fromFile = variable("TOKEN_FILE", path -> Token.fromFile(Path.of(path)), null);
    return or(fromFile, "TOKEN", Token::of, null);
  }

  private static <T> T choose(String given, String name, Function<String, T> parse, T otherwise) {
    return given != null ? parse.apply(given) : variable(name, parse, otherwise);
  }

  private static <T> T or(T given, String name, Function<String, T> parse, T otherwise) {
    return given != null ? given : variable(name, parse, otherwise);
  }

  private static <T> T variable(String name, Function<String, T> parse, T otherwise) {
    String variable = "BLOOMSMITH_" + name;
    String text = System.getenv(variable);
    if (text == null || text.isEmpty()) {
      return otherwise;
    }
    try {
      return parse.apply(text);
    } catch (BloomsmithException error) {
      throw new BloomsmithException(error.kind(), variable + ": " + error.getMessage());
    }
  }

  private static Consistency parseConsistency(String text) {
    return switch (text.toLowerCase(Locale.ROOT)) {
      case "majority" -> Consistency.MAJORITY;
      case "local" -> Consistency.LOCAL;
      default -> throw invalid("\"" + text + "\" is neither majority nor local");
    };
  }

  private static boolean parseFlag(String text) {
    return switch (text.toLowerCase(Locale.ROOT)) {
      case "1", "true", "yes" -> true;
      case "0", "false", "no" -> false;
      default -> throw invalid("\"" + text + "\" is not 1, true, yes, 0, false or no");
    };
  }

  private static Duration parseTimeout(String text) {
    Matcher parts = DURATION_PART.matcher(text);
    if (!parts.replaceAll("").isEmpty()) {
      throw invalid("\"" + text + "\" is not a time such as 500ms, 30s or 2m");
    }
    double nanos = 0;
    for (parts.reset(); parts.find(); ) {
      nanos += Double.parseDouble(parts.group(1)) * NANOS_PER_UNIT.get(parts.group(2));
    }
    return checkTimeout(Duration.ofNanos(Math.round(nanos)));
  }

  private static Duration checkTimeout(Duration timeout) {
    if (bounded(timeout).toMillis() < 1) {
      throw invalid("the timeout is below 1ms");
    }
    return bounded(timeout);
  }

  private static ChannelCredentials trusting(String caFile) {
    byte[] pem = readFile(Path.of(caFile));
    String message = caFile + " holds no certificate in PEM form";
    try {
      var certificates = CertificateFactory.getInstance("X.509");
      if (certificates.generateCertificates(new ByteArrayInputStream(pem)).isEmpty()) {
        throw new BloomsmithException(ErrorKind.TLS, message);
      }
      return TlsChannelCredentials.newBuilder().trustManager(new ByteArrayInputStream(pem)).build();
    } catch (CertificateException | IOException error) {
      throw new BloomsmithException(ErrorKind.TLS, message);
    }
  }

  private static BloomsmithException invalid(String message) {
    return new BloomsmithException(ErrorKind.INVALID_REQUEST, message);
  }
}
