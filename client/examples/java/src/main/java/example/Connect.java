package example;

import com.google.gson.Gson;
import com.google.gson.reflect.TypeToken;
import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.NameResolverRegistry;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeUnit;

/** Opens a channel from the BLOOMSMITH_* variables. */
final class Connect {
  private Connect() {}

  static ManagedChannel fromEnv() throws IOException {
    // gRPC takes one DNS name, whose records are the replicas. A list needs a resolver.
    String target = env("BLOOMSMITH_SERVER").orElse("127.0.0.1:50051");
    if (target.contains(",")) {
      NameResolverRegistry.getDefaultRegistry().register(new ListResolver());
      target = "list:///" + target;
    }

    Optional<String> ca = env("BLOOMSMITH_TLS_CA");
    ChannelCredentials credentials =
        ca.isPresent()
            ? TlsChannelCredentials.newBuilder().trustManager(new File(ca.get())).build()
            : InsecureChannelCredentials.create();
    ManagedChannelBuilder<?> builder =
        Grpc.newChannelBuilder(target, credentials).defaultServiceConfig(serviceConfig());
    // Streams have no deadline, so pings must find a server that has gone silent.
    builder.keepAliveTime(10, TimeUnit.SECONDS).keepAliveTimeout(20, TimeUnit.SECONDS);

    Optional<String> token = token();
    if (token.isPresent()) {
      if (ca.isEmpty()) {
        throw new IllegalArgumentException("a token needs TLS: set BLOOMSMITH_TLS_CA");
      }
      Metadata headers = new Metadata();
      headers.put(
          Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER),
          "Bearer " + token.get());
      builder.intercept(MetadataUtils.newAttachHeadersInterceptor(headers));
    }
    return builder.build();
  }

  private static Optional<String> token() throws IOException {
    Optional<String> file = env("BLOOMSMITH_TOKEN_FILE");
    return file.isPresent()
        ? Optional.of(Files.readString(Path.of(file.get())).strip().split("\\s")[0])
        : env("BLOOMSMITH_TOKEN");
  }

  private static Map<String, Object> serviceConfig() throws IOException {
    try (InputStream in = Connect.class.getResourceAsStream("/service_config.json")) {
      String json = new String(in.readAllBytes(), StandardCharsets.UTF_8);
      return new Gson().fromJson(json, new TypeToken<Map<String, Object>>() {});
    }
  }

  private static Optional<String> env(String name) {
    return Optional.ofNullable(System.getenv(name)).filter(value -> !value.isEmpty());
  }
}
