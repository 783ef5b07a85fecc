package bloomsmith;

import io.grpc.netty.shaded.io.netty.buffer.ByteBuf;
import io.grpc.netty.shaded.io.netty.channel.ChannelHandlerContext;
import io.grpc.netty.shaded.io.netty.channel.ChannelInboundHandlerAdapter;
import io.grpc.netty.shaded.io.netty.channel.socket.nio.NioSocketChannel;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Makes a route's one socket, and counts its reads. Any byte shows that the server lives, while the
 * answer to a ping may wait behind megabytes of keys.
 */
final class SocketWatch extends ChannelInboundHandlerAdapter {
  private static final int TLS_ALERT = 21;
  private static final int TLS_HANDSHAKE = 22;

  private final AtomicBoolean isUsed = new AtomicBoolean();
  private final AtomicLong reads = new AtomicLong();
  private volatile int firstByte = -1;

  /** Keeps gRPC from reconnecting: it could reach a replica whose health nobody has asked. */
  NioSocketChannel newSocket() {
    if (isUsed.getAndSet(true)) {
      throw new IllegalStateException("it was closed");
    }
    var socket = new NioSocketChannel();
    socket.pipeline().addFirst(this);
    return socket;
  }

  long reads() {
    return reads.get();
  }

  /** Returns what the server's first byte shows to be wrong with TLS, or null. */
  String tlsMistake(boolean clientHasTls) {
    boolean serverHasTls = firstByte == TLS_ALERT || firstByte == TLS_HANDSHAKE;
    if (firstByte < 0 || serverHasTls == clientHasTls) {
      return null;
    }
    return serverHasTls
        ? "speaks TLS, and this client has TLS off: turn it on, as BLOOMSMITH_TLS_CA does"
        : "does not speak TLS, and this client has TLS on";
  }

  @Override
  public void channelRead(ChannelHandlerContext context, Object message) {
    if (reads.getAndIncrement() == 0 && message instanceof ByteBuf bytes && bytes.isReadable()) {
      firstByte = bytes.getUnsignedByte(bytes.readerIndex());
    }
    context.fireChannelRead(message);
  }
}
