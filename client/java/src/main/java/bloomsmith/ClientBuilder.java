package bloomsmith;

import java.nio.file.Path;
import java.time.Duration;
import java.util.function.Supplier;

/** The settings of a new client. Each that is not set here comes from its variable. */
public final class ClientBuilder {
  String server;
  Consistency consistency;
  Duration timeout;
  int retries = 10;
  boolean tls;
  String tlsCa;
  String tlsServerName;
  Supplier<Token> token;
  Boolean allowsPlaintext;

  ClientBuilder() {}

  /** Sets the addresses, with commas between them. The default is BLOOMSMITH_SERVER. */
  public ClientBuilder server(String addresses) {
    server = addresses;
    return this;
  }

  /** Sets which replicas take part in a call. The default is BLOOMSMITH_CONSISTENCY. */
  public ClientBuilder consistency(Consistency level) {
    consistency = level;
    return this;
  }

  /** Sets how long a call or a batch waits for the server. The default is BLOOMSMITH_TIMEOUT. */
  public ClientBuilder timeout(Duration limit) {
    timeout = limit;
    return this;
  }

  /** Sets how many times in a row to retry while the server is unavailable. The default is 10. */
  public ClientBuilder retries(int count) {
    retries = count;
    return this;
  }

  /** Turns TLS on. Unless a CA file is given, it trusts the JVM's authorities. */
  public ClientBuilder tls() {
    tls = true;
    return this;
  }

  /** Turns TLS on, and trusts only this file's authorities. The default is BLOOMSMITH_TLS_CA. */
  public ClientBuilder tlsCa(Path file) {
    tlsCa = file.toString();
    return this;
  }

  /** Turns TLS on, and sets the name that the certificate must have in place of the host. */
  public ClientBuilder tlsServerName(String name) {
    tlsServerName = name;
    return this;
  }

  /** Sets a token that never changes. The default is BLOOMSMITH_TOKEN. */
  public ClientBuilder token(String secret) {
    token = () -> Token.of(secret);
    return this;
  }

  /** Follows the first token in a file, as it is rotated. The default is BLOOMSMITH_TOKEN_FILE. */
  public ClientBuilder tokenFile(Path file) {
    token = () -> Token.fromFile(file);
    return this;
  }

  /** Lets a token go without TLS beyond loopback. The default is BLOOMSMITH_ALLOW_PLAINTEXT. */
  public ClientBuilder allowPlaintext(boolean isAllowed) {
    allowsPlaintext = isAllowed;
    return this;
  }

  /** Connects, and fails at once if every address refuses. */
  public Client connect() {
    return Client.open(new Settings(this));
  }
}
