package example;

import io.grpc.EquivalentAddressGroup;
import io.grpc.NameResolver;
import io.grpc.NameResolverProvider;
import io.grpc.StatusOr;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.List;

/** Resolves {@code list:///HOST:PORT,HOST:PORT}. A DNS name with several records needs no such. */
final class ListResolver extends NameResolverProvider {
  @Override
  public NameResolver newNameResolver(URI target, NameResolver.Args args) {
    List<String> servers = List.of(target.getPath().substring(1).split(","));
    return new NameResolver() {
      @Override
      public String getServiceAuthority() {
        return servers.get(0);
      }

      @Override
      public void start(Listener2 listener) {
        var addresses = servers.stream().map(ListResolver::resolve).toList();
        listener.onResult(
            ResolutionResult.newBuilder()
                .setAddressesOrError(StatusOr.fromValue(addresses))
                .build());
      }

      @Override
      public void shutdown() {}
    };
  }

  /** A name that does not resolve gives an address that never connects, so calls avoid it. */
  private static EquivalentAddressGroup resolve(String server) {
    int colon = server.lastIndexOf(':');
    int port = Integer.parseInt(server.substring(colon + 1));
    return new EquivalentAddressGroup(new InetSocketAddress(server.substring(0, colon), port));
  }

  @Override
  public String getDefaultScheme() {
    return "list";
  }

  @Override
  protected boolean isAvailable() {
    return true;
  }

  @Override
  protected int priority() {
    return 0;
  }
}
