package example;

import bloomsmith.BloomsmithException;
import bloomsmith.Client;
import bloomsmith.Filter;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.concurrent.Executors;

/** Answers GET /TOKEN with 403 if the token may be revoked, and with 204 if it is not. */
public final class RequestPath {
  /** Listens on the port given. */
  public static void main(String[] args) throws IOException {
    Filter revoked = Client.connect().filter("revoked").withDeadline(Duration.ofSeconds(2));
    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0]));
    HttpServer server = HttpServer.create(address, 0);
    server.setExecutor(Executors.newFixedThreadPool(64));
    server.createContext(
        "/",
        exchange -> {
          String token = exchange.getRequestURI().getPath().substring(1);
          exchange.sendResponseHeaders(status(revoked, token), -1);
          exchange.close();
        });
    server.start();
    System.out.println("listening on port " + server.getAddress().getPort());
  }

  private static int status(Filter revoked, String token) {
    try {
      return revoked.contains(token) ? 403 : 204;
    } catch (BloomsmithException error) {
      // Without an answer the token may be revoked, so the request is refused.
      System.err.println(error.getMessage());
      return error.isRetryable() ? 503 : 500;
    }
  }
}
