package bloomsmith.v1;

import static io.grpc.MethodDescriptor.generateFullMethodName;

/**
 * <pre>
 * The replicas of a cluster. A single server is a cluster of one.
 * With tokens, GetStatus and NoteBackup need the role read, and the other calls
 * admin. A token that is scoped to prefixes can make none of them.
 * </pre>
 */
@io.grpc.stub.annotations.GrpcGenerated
public final class ClusterServiceGrpc {

  private ClusterServiceGrpc() {}

  public static final java.lang.String SERVICE_NAME = "bloomsmith.v1.ClusterService";

  // Static method descriptors that strictly reflect the proto.
  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.GetStatusRequest,
      bloomsmith.v1.GetStatusResponse> getGetStatusMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetStatus",
      requestType = bloomsmith.v1.GetStatusRequest.class,
      responseType = bloomsmith.v1.GetStatusResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.GetStatusRequest,
      bloomsmith.v1.GetStatusResponse> getGetStatusMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.GetStatusRequest, bloomsmith.v1.GetStatusResponse> getGetStatusMethod;
    if ((getGetStatusMethod = ClusterServiceGrpc.getGetStatusMethod) == null) {
      synchronized (ClusterServiceGrpc.class) {
        if ((getGetStatusMethod = ClusterServiceGrpc.getGetStatusMethod) == null) {
          ClusterServiceGrpc.getGetStatusMethod = getGetStatusMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.GetStatusRequest, bloomsmith.v1.GetStatusResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetStatus"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.GetStatusRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.GetStatusResponse.getDefaultInstance()))
              .setSchemaDescriptor(new ClusterServiceMethodDescriptorSupplier("GetStatus"))
              .build();
        }
      }
    }
    return getGetStatusMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.RemoveReplicasRequest,
      bloomsmith.v1.RemoveReplicasResponse> getRemoveReplicasMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "RemoveReplicas",
      requestType = bloomsmith.v1.RemoveReplicasRequest.class,
      responseType = bloomsmith.v1.RemoveReplicasResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.RemoveReplicasRequest,
      bloomsmith.v1.RemoveReplicasResponse> getRemoveReplicasMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.RemoveReplicasRequest, bloomsmith.v1.RemoveReplicasResponse> getRemoveReplicasMethod;
    if ((getRemoveReplicasMethod = ClusterServiceGrpc.getRemoveReplicasMethod) == null) {
      synchronized (ClusterServiceGrpc.class) {
        if ((getRemoveReplicasMethod = ClusterServiceGrpc.getRemoveReplicasMethod) == null) {
          ClusterServiceGrpc.getRemoveReplicasMethod = getRemoveReplicasMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.RemoveReplicasRequest, bloomsmith.v1.RemoveReplicasResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "RemoveReplicas"))
              .setIdempotent(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.RemoveReplicasRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.RemoveReplicasResponse.getDefaultInstance()))
              .setSchemaDescriptor(new ClusterServiceMethodDescriptorSupplier("RemoveReplicas"))
              .build();
        }
      }
    }
    return getRemoveReplicasMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.RecoverRequest,
      bloomsmith.v1.RecoverResponse> getRecoverMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Recover",
      requestType = bloomsmith.v1.RecoverRequest.class,
      responseType = bloomsmith.v1.RecoverResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.RecoverRequest,
      bloomsmith.v1.RecoverResponse> getRecoverMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.RecoverRequest, bloomsmith.v1.RecoverResponse> getRecoverMethod;
    if ((getRecoverMethod = ClusterServiceGrpc.getRecoverMethod) == null) {
      synchronized (ClusterServiceGrpc.class) {
        if ((getRecoverMethod = ClusterServiceGrpc.getRecoverMethod) == null) {
          ClusterServiceGrpc.getRecoverMethod = getRecoverMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.RecoverRequest, bloomsmith.v1.RecoverResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Recover"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.RecoverRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.RecoverResponse.getDefaultInstance()))
              .setSchemaDescriptor(new ClusterServiceMethodDescriptorSupplier("Recover"))
              .build();
        }
      }
    }
    return getRecoverMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.NoteBackupRequest,
      bloomsmith.v1.NoteBackupResponse> getNoteBackupMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "NoteBackup",
      requestType = bloomsmith.v1.NoteBackupRequest.class,
      responseType = bloomsmith.v1.NoteBackupResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.NoteBackupRequest,
      bloomsmith.v1.NoteBackupResponse> getNoteBackupMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.NoteBackupRequest, bloomsmith.v1.NoteBackupResponse> getNoteBackupMethod;
    if ((getNoteBackupMethod = ClusterServiceGrpc.getNoteBackupMethod) == null) {
      synchronized (ClusterServiceGrpc.class) {
        if ((getNoteBackupMethod = ClusterServiceGrpc.getNoteBackupMethod) == null) {
          ClusterServiceGrpc.getNoteBackupMethod = getNoteBackupMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.NoteBackupRequest, bloomsmith.v1.NoteBackupResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "NoteBackup"))
              .setIdempotent(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.NoteBackupRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.NoteBackupResponse.getDefaultInstance()))
              .setSchemaDescriptor(new ClusterServiceMethodDescriptorSupplier("NoteBackup"))
              .build();
        }
      }
    }
    return getNoteBackupMethod;
  }

  /**
   * Creates a new async stub that supports all call types for the service
   */
  public static ClusterServiceStub newStub(io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<ClusterServiceStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<ClusterServiceStub>() {
        @java.lang.Override
        public ClusterServiceStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new ClusterServiceStub(channel, callOptions);
        }
      };
    return ClusterServiceStub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports all types of calls on the service
   */
  public static ClusterServiceBlockingV2Stub newBlockingV2Stub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<ClusterServiceBlockingV2Stub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<ClusterServiceBlockingV2Stub>() {
        @java.lang.Override
        public ClusterServiceBlockingV2Stub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new ClusterServiceBlockingV2Stub(channel, callOptions);
        }
      };
    return ClusterServiceBlockingV2Stub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports unary and streaming output calls on the service
   */
  public static ClusterServiceBlockingStub newBlockingStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<ClusterServiceBlockingStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<ClusterServiceBlockingStub>() {
        @java.lang.Override
        public ClusterServiceBlockingStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new ClusterServiceBlockingStub(channel, callOptions);
        }
      };
    return ClusterServiceBlockingStub.newStub(factory, channel);
  }

  /**
   * Creates a new ListenableFuture-style stub that supports unary calls on the service
   */
  public static ClusterServiceFutureStub newFutureStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<ClusterServiceFutureStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<ClusterServiceFutureStub>() {
        @java.lang.Override
        public ClusterServiceFutureStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new ClusterServiceFutureStub(channel, callOptions);
        }
      };
    return ClusterServiceFutureStub.newStub(factory, channel);
  }

  /**
   * <pre>
   * The replicas of a cluster. A single server is a cluster of one.
   * With tokens, GetStatus and NoteBackup need the role read, and the other calls
   * admin. A token that is scoped to prefixes can make none of them.
   * </pre>
   */
  public interface AsyncService {

    /**
     * <pre>
     * What the called server knows of every replica. It asks nobody, so it works
     * without a majority.
     * </pre>
     */
    default void getStatus(bloomsmith.v1.GetStatusRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.GetStatusResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetStatusMethod(), responseObserver);
    }

    /**
     * <pre>
     * Takes replicas out of the cluster, and returns once their keys are safe on
     * the others. Keep them running until then. An address that is no member is
     * ignored. A removed replica asks to join again if it is restarted.
     * </pre>
     */
    default void removeReplicas(bloomsmith.v1.RemoveReplicasRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.RemoveReplicasResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getRemoveReplicasMethod(), responseObserver);
    }

    /**
     * <pre>
     * For when no majority is left, because disks are gone or were put back from
     * snapshots: makes the called replica found a new cluster from its own data,
     * which the others join. Refused while the cluster works, and if another
     * replica has a newer catalog.
     * </pre>
     */
    default void recover(bloomsmith.v1.RecoverRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.RecoverResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getRecoverMethod(), responseObserver);
    }

    /**
     * <pre>
     * Tells the called server that a backup of every filter has just succeeded.
     * It logs that, and shows the time in its metrics until it restarts. It asks
     * nobody, so it works without a majority.
     * </pre>
     */
    default void noteBackup(bloomsmith.v1.NoteBackupRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.NoteBackupResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getNoteBackupMethod(), responseObserver);
    }
  }

  /**
   * Base class for the server implementation of the service ClusterService.
   * <pre>
   * The replicas of a cluster. A single server is a cluster of one.
   * With tokens, GetStatus and NoteBackup need the role read, and the other calls
   * admin. A token that is scoped to prefixes can make none of them.
   * </pre>
   */
  public static abstract class ClusterServiceImplBase
      implements io.grpc.BindableService, AsyncService {

    @java.lang.Override public final io.grpc.ServerServiceDefinition bindService() {
      return ClusterServiceGrpc.bindService(this);
    }
  }

  /**
   * A stub to allow clients to do asynchronous rpc calls to service ClusterService.
   * <pre>
   * The replicas of a cluster. A single server is a cluster of one.
   * With tokens, GetStatus and NoteBackup need the role read, and the other calls
   * admin. A token that is scoped to prefixes can make none of them.
   * </pre>
   */
  public static final class ClusterServiceStub
      extends io.grpc.stub.AbstractAsyncStub<ClusterServiceStub> {
    private ClusterServiceStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected ClusterServiceStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new ClusterServiceStub(channel, callOptions);
    }

    /**
     * <pre>
     * What the called server knows of every replica. It asks nobody, so it works
     * without a majority.
     * </pre>
     */
    public void getStatus(bloomsmith.v1.GetStatusRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.GetStatusResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetStatusMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Takes replicas out of the cluster, and returns once their keys are safe on
     * the others. Keep them running until then. An address that is no member is
     * ignored. A removed replica asks to join again if it is restarted.
     * </pre>
     */
    public void removeReplicas(bloomsmith.v1.RemoveReplicasRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.RemoveReplicasResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getRemoveReplicasMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * For when no majority is left, because disks are gone or were put back from
     * snapshots: makes the called replica found a new cluster from its own data,
     * which the others join. Refused while the cluster works, and if another
     * replica has a newer catalog.
     * </pre>
     */
    public void recover(bloomsmith.v1.RecoverRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.RecoverResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getRecoverMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Tells the called server that a backup of every filter has just succeeded.
     * It logs that, and shows the time in its metrics until it restarts. It asks
     * nobody, so it works without a majority.
     * </pre>
     */
    public void noteBackup(bloomsmith.v1.NoteBackupRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.NoteBackupResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getNoteBackupMethod(), getCallOptions()), request, responseObserver);
    }
  }

  /**
   * A stub to allow clients to do synchronous rpc calls to service ClusterService.
   * <pre>
   * The replicas of a cluster. A single server is a cluster of one.
   * With tokens, GetStatus and NoteBackup need the role read, and the other calls
   * admin. A token that is scoped to prefixes can make none of them.
   * </pre>
   */
  public static final class ClusterServiceBlockingV2Stub
      extends io.grpc.stub.AbstractBlockingStub<ClusterServiceBlockingV2Stub> {
    private ClusterServiceBlockingV2Stub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected ClusterServiceBlockingV2Stub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new ClusterServiceBlockingV2Stub(channel, callOptions);
    }

    /**
     * <pre>
     * What the called server knows of every replica. It asks nobody, so it works
     * without a majority.
     * </pre>
     */
    public bloomsmith.v1.GetStatusResponse getStatus(bloomsmith.v1.GetStatusRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetStatusMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Takes replicas out of the cluster, and returns once their keys are safe on
     * the others. Keep them running until then. An address that is no member is
     * ignored. A removed replica asks to join again if it is restarted.
     * </pre>
     */
    public bloomsmith.v1.RemoveReplicasResponse removeReplicas(bloomsmith.v1.RemoveReplicasRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getRemoveReplicasMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * For when no majority is left, because disks are gone or were put back from
     * snapshots: makes the called replica found a new cluster from its own data,
     * which the others join. Refused while the cluster works, and if another
     * replica has a newer catalog.
     * </pre>
     */
    public bloomsmith.v1.RecoverResponse recover(bloomsmith.v1.RecoverRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getRecoverMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Tells the called server that a backup of every filter has just succeeded.
     * It logs that, and shows the time in its metrics until it restarts. It asks
     * nobody, so it works without a majority.
     * </pre>
     */
    public bloomsmith.v1.NoteBackupResponse noteBackup(bloomsmith.v1.NoteBackupRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getNoteBackupMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do limited synchronous rpc calls to service ClusterService.
   * <pre>
   * The replicas of a cluster. A single server is a cluster of one.
   * With tokens, GetStatus and NoteBackup need the role read, and the other calls
   * admin. A token that is scoped to prefixes can make none of them.
   * </pre>
   */
  public static final class ClusterServiceBlockingStub
      extends io.grpc.stub.AbstractBlockingStub<ClusterServiceBlockingStub> {
    private ClusterServiceBlockingStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected ClusterServiceBlockingStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new ClusterServiceBlockingStub(channel, callOptions);
    }

    /**
     * <pre>
     * What the called server knows of every replica. It asks nobody, so it works
     * without a majority.
     * </pre>
     */
    public bloomsmith.v1.GetStatusResponse getStatus(bloomsmith.v1.GetStatusRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetStatusMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Takes replicas out of the cluster, and returns once their keys are safe on
     * the others. Keep them running until then. An address that is no member is
     * ignored. A removed replica asks to join again if it is restarted.
     * </pre>
     */
    public bloomsmith.v1.RemoveReplicasResponse removeReplicas(bloomsmith.v1.RemoveReplicasRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getRemoveReplicasMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * For when no majority is left, because disks are gone or were put back from
     * snapshots: makes the called replica found a new cluster from its own data,
     * which the others join. Refused while the cluster works, and if another
     * replica has a newer catalog.
     * </pre>
     */
    public bloomsmith.v1.RecoverResponse recover(bloomsmith.v1.RecoverRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getRecoverMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Tells the called server that a backup of every filter has just succeeded.
     * It logs that, and shows the time in its metrics until it restarts. It asks
     * nobody, so it works without a majority.
     * </pre>
     */
    public bloomsmith.v1.NoteBackupResponse noteBackup(bloomsmith.v1.NoteBackupRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getNoteBackupMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do ListenableFuture-style rpc calls to service ClusterService.
   * <pre>
   * The replicas of a cluster. A single server is a cluster of one.
   * With tokens, GetStatus and NoteBackup need the role read, and the other calls
   * admin. A token that is scoped to prefixes can make none of them.
   * </pre>
   */
  public static final class ClusterServiceFutureStub
      extends io.grpc.stub.AbstractFutureStub<ClusterServiceFutureStub> {
    private ClusterServiceFutureStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected ClusterServiceFutureStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new ClusterServiceFutureStub(channel, callOptions);
    }

    /**
     * <pre>
     * What the called server knows of every replica. It asks nobody, so it works
     * without a majority.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.GetStatusResponse> getStatus(
        bloomsmith.v1.GetStatusRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetStatusMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Takes replicas out of the cluster, and returns once their keys are safe on
     * the others. Keep them running until then. An address that is no member is
     * ignored. A removed replica asks to join again if it is restarted.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.RemoveReplicasResponse> removeReplicas(
        bloomsmith.v1.RemoveReplicasRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getRemoveReplicasMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * For when no majority is left, because disks are gone or were put back from
     * snapshots: makes the called replica found a new cluster from its own data,
     * which the others join. Refused while the cluster works, and if another
     * replica has a newer catalog.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.RecoverResponse> recover(
        bloomsmith.v1.RecoverRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getRecoverMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Tells the called server that a backup of every filter has just succeeded.
     * It logs that, and shows the time in its metrics until it restarts. It asks
     * nobody, so it works without a majority.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.NoteBackupResponse> noteBackup(
        bloomsmith.v1.NoteBackupRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getNoteBackupMethod(), getCallOptions()), request);
    }
  }

  private static final int METHODID_GET_STATUS = 0;
  private static final int METHODID_REMOVE_REPLICAS = 1;
  private static final int METHODID_RECOVER = 2;
  private static final int METHODID_NOTE_BACKUP = 3;

  private static final class MethodHandlers<Req, Resp> implements
      io.grpc.stub.ServerCalls.UnaryMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ServerStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ClientStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.BidiStreamingMethod<Req, Resp> {
    private final AsyncService serviceImpl;
    private final int methodId;

    MethodHandlers(AsyncService serviceImpl, int methodId) {
      this.serviceImpl = serviceImpl;
      this.methodId = methodId;
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public void invoke(Req request, io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_GET_STATUS:
          serviceImpl.getStatus((bloomsmith.v1.GetStatusRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.GetStatusResponse>) responseObserver);
          break;
        case METHODID_REMOVE_REPLICAS:
          serviceImpl.removeReplicas((bloomsmith.v1.RemoveReplicasRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.RemoveReplicasResponse>) responseObserver);
          break;
        case METHODID_RECOVER:
          serviceImpl.recover((bloomsmith.v1.RecoverRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.RecoverResponse>) responseObserver);
          break;
        case METHODID_NOTE_BACKUP:
          serviceImpl.noteBackup((bloomsmith.v1.NoteBackupRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.NoteBackupResponse>) responseObserver);
          break;
        default:
          throw new AssertionError();
      }
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public io.grpc.stub.StreamObserver<Req> invoke(
        io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        default:
          throw new AssertionError();
      }
    }
  }

  public static final io.grpc.ServerServiceDefinition bindService(AsyncService service) {
    return io.grpc.ServerServiceDefinition.builder(getServiceDescriptor())
        .addMethod(
          getGetStatusMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.GetStatusRequest,
              bloomsmith.v1.GetStatusResponse>(
                service, METHODID_GET_STATUS)))
        .addMethod(
          getRemoveReplicasMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.RemoveReplicasRequest,
              bloomsmith.v1.RemoveReplicasResponse>(
                service, METHODID_REMOVE_REPLICAS)))
        .addMethod(
          getRecoverMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.RecoverRequest,
              bloomsmith.v1.RecoverResponse>(
                service, METHODID_RECOVER)))
        .addMethod(
          getNoteBackupMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.NoteBackupRequest,
              bloomsmith.v1.NoteBackupResponse>(
                service, METHODID_NOTE_BACKUP)))
        .build();
  }

  private static abstract class ClusterServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoFileDescriptorSupplier, io.grpc.protobuf.ProtoServiceDescriptorSupplier {
    ClusterServiceBaseDescriptorSupplier() {}

    @java.lang.Override
    public com.google.protobuf.Descriptors.FileDescriptor getFileDescriptor() {
      return bloomsmith.v1.ClusterServiceProto.getDescriptor();
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.ServiceDescriptor getServiceDescriptor() {
      return getFileDescriptor().findServiceByName("ClusterService");
    }
  }

  private static final class ClusterServiceFileDescriptorSupplier
      extends ClusterServiceBaseDescriptorSupplier {
    ClusterServiceFileDescriptorSupplier() {}
  }

  private static final class ClusterServiceMethodDescriptorSupplier
      extends ClusterServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoMethodDescriptorSupplier {
    private final java.lang.String methodName;

    ClusterServiceMethodDescriptorSupplier(java.lang.String methodName) {
      this.methodName = methodName;
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.MethodDescriptor getMethodDescriptor() {
      return getServiceDescriptor().findMethodByName(methodName);
    }
  }

  private static volatile io.grpc.ServiceDescriptor serviceDescriptor;

  public static io.grpc.ServiceDescriptor getServiceDescriptor() {
    io.grpc.ServiceDescriptor result = serviceDescriptor;
    if (result == null) {
      synchronized (ClusterServiceGrpc.class) {
        result = serviceDescriptor;
        if (result == null) {
          serviceDescriptor = result = io.grpc.ServiceDescriptor.newBuilder(SERVICE_NAME)
              .setSchemaDescriptor(new ClusterServiceFileDescriptorSupplier())
              .addMethod(getGetStatusMethod())
              .addMethod(getRemoveReplicasMethod())
              .addMethod(getRecoverMethod())
              .addMethod(getNoteBackupMethod())
              .build();
        }
      }
    }
    return result;
  }
}
