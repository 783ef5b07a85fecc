package bloomsmith.v1;

import static io.grpc.MethodDescriptor.generateFullMethodName;

/**
 * <pre>
 * Named Bloom filters. Once an add is acknowledged it is on disk, and no call
 * answers "absent" for that key until its filter is cleared, deleted, replaced
 * or expired, or its window has passed. An unknown filter is NOT_FOUND, unless
 * a template covers its name: then an add creates it, and a query answers
 * "absent" and creates nothing.
 * A name is 1 to 200 printable ASCII characters without spaces. ErrorReason
 * lists the errors.
 * A server with tokens needs the metadata "authorization: Bearer TOKEN".
 * Queries, Search, GetFilter, ListFilters, ListTemplates, ExportFilter and
 * Subscribe need the role read, adds the role write, and all other calls the
 * role admin. A token that is scoped to prefixes needs the role for each name in
 * a call, sees only its own in a list or a search by prefix, and cannot change
 * templates.
 * </pre>
 */
@io.grpc.stub.annotations.GrpcGenerated
public final class FilterServiceGrpc {

  private FilterServiceGrpc() {}

  public static final java.lang.String SERVICE_NAME = "bloomsmith.v1.FilterService";

  // Static method descriptors that strictly reflect the proto.
  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.CreateFilterRequest,
      bloomsmith.v1.CreateFilterResponse> getCreateFilterMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "CreateFilter",
      requestType = bloomsmith.v1.CreateFilterRequest.class,
      responseType = bloomsmith.v1.CreateFilterResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.CreateFilterRequest,
      bloomsmith.v1.CreateFilterResponse> getCreateFilterMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.CreateFilterRequest, bloomsmith.v1.CreateFilterResponse> getCreateFilterMethod;
    if ((getCreateFilterMethod = FilterServiceGrpc.getCreateFilterMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getCreateFilterMethod = FilterServiceGrpc.getCreateFilterMethod) == null) {
          FilterServiceGrpc.getCreateFilterMethod = getCreateFilterMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.CreateFilterRequest, bloomsmith.v1.CreateFilterResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "CreateFilter"))
              .setIdempotent(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.CreateFilterRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.CreateFilterResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("CreateFilter"))
              .build();
        }
      }
    }
    return getCreateFilterMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.GetFilterRequest,
      bloomsmith.v1.GetFilterResponse> getGetFilterMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetFilter",
      requestType = bloomsmith.v1.GetFilterRequest.class,
      responseType = bloomsmith.v1.GetFilterResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.GetFilterRequest,
      bloomsmith.v1.GetFilterResponse> getGetFilterMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.GetFilterRequest, bloomsmith.v1.GetFilterResponse> getGetFilterMethod;
    if ((getGetFilterMethod = FilterServiceGrpc.getGetFilterMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getGetFilterMethod = FilterServiceGrpc.getGetFilterMethod) == null) {
          FilterServiceGrpc.getGetFilterMethod = getGetFilterMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.GetFilterRequest, bloomsmith.v1.GetFilterResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetFilter"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.GetFilterRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.GetFilterResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("GetFilter"))
              .build();
        }
      }
    }
    return getGetFilterMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.ListFiltersRequest,
      bloomsmith.v1.ListFiltersResponse> getListFiltersMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ListFilters",
      requestType = bloomsmith.v1.ListFiltersRequest.class,
      responseType = bloomsmith.v1.ListFiltersResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.ListFiltersRequest,
      bloomsmith.v1.ListFiltersResponse> getListFiltersMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.ListFiltersRequest, bloomsmith.v1.ListFiltersResponse> getListFiltersMethod;
    if ((getListFiltersMethod = FilterServiceGrpc.getListFiltersMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getListFiltersMethod = FilterServiceGrpc.getListFiltersMethod) == null) {
          FilterServiceGrpc.getListFiltersMethod = getListFiltersMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.ListFiltersRequest, bloomsmith.v1.ListFiltersResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ListFilters"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ListFiltersRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ListFiltersResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("ListFilters"))
              .build();
        }
      }
    }
    return getListFiltersMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.UpdateFilterRequest,
      bloomsmith.v1.UpdateFilterResponse> getUpdateFilterMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "UpdateFilter",
      requestType = bloomsmith.v1.UpdateFilterRequest.class,
      responseType = bloomsmith.v1.UpdateFilterResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.UpdateFilterRequest,
      bloomsmith.v1.UpdateFilterResponse> getUpdateFilterMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.UpdateFilterRequest, bloomsmith.v1.UpdateFilterResponse> getUpdateFilterMethod;
    if ((getUpdateFilterMethod = FilterServiceGrpc.getUpdateFilterMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getUpdateFilterMethod = FilterServiceGrpc.getUpdateFilterMethod) == null) {
          FilterServiceGrpc.getUpdateFilterMethod = getUpdateFilterMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.UpdateFilterRequest, bloomsmith.v1.UpdateFilterResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "UpdateFilter"))
              .setIdempotent(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.UpdateFilterRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.UpdateFilterResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("UpdateFilter"))
              .build();
        }
      }
    }
    return getUpdateFilterMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.ClearFilterRequest,
      bloomsmith.v1.ClearFilterResponse> getClearFilterMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ClearFilter",
      requestType = bloomsmith.v1.ClearFilterRequest.class,
      responseType = bloomsmith.v1.ClearFilterResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.ClearFilterRequest,
      bloomsmith.v1.ClearFilterResponse> getClearFilterMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.ClearFilterRequest, bloomsmith.v1.ClearFilterResponse> getClearFilterMethod;
    if ((getClearFilterMethod = FilterServiceGrpc.getClearFilterMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getClearFilterMethod = FilterServiceGrpc.getClearFilterMethod) == null) {
          FilterServiceGrpc.getClearFilterMethod = getClearFilterMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.ClearFilterRequest, bloomsmith.v1.ClearFilterResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ClearFilter"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ClearFilterRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ClearFilterResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("ClearFilter"))
              .build();
        }
      }
    }
    return getClearFilterMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.DeleteFilterRequest,
      bloomsmith.v1.DeleteFilterResponse> getDeleteFilterMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "DeleteFilter",
      requestType = bloomsmith.v1.DeleteFilterRequest.class,
      responseType = bloomsmith.v1.DeleteFilterResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.DeleteFilterRequest,
      bloomsmith.v1.DeleteFilterResponse> getDeleteFilterMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.DeleteFilterRequest, bloomsmith.v1.DeleteFilterResponse> getDeleteFilterMethod;
    if ((getDeleteFilterMethod = FilterServiceGrpc.getDeleteFilterMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getDeleteFilterMethod = FilterServiceGrpc.getDeleteFilterMethod) == null) {
          FilterServiceGrpc.getDeleteFilterMethod = getDeleteFilterMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.DeleteFilterRequest, bloomsmith.v1.DeleteFilterResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "DeleteFilter"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.DeleteFilterRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.DeleteFilterResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("DeleteFilter"))
              .build();
        }
      }
    }
    return getDeleteFilterMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.RenameFilterRequest,
      bloomsmith.v1.RenameFilterResponse> getRenameFilterMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "RenameFilter",
      requestType = bloomsmith.v1.RenameFilterRequest.class,
      responseType = bloomsmith.v1.RenameFilterResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.RenameFilterRequest,
      bloomsmith.v1.RenameFilterResponse> getRenameFilterMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.RenameFilterRequest, bloomsmith.v1.RenameFilterResponse> getRenameFilterMethod;
    if ((getRenameFilterMethod = FilterServiceGrpc.getRenameFilterMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getRenameFilterMethod = FilterServiceGrpc.getRenameFilterMethod) == null) {
          FilterServiceGrpc.getRenameFilterMethod = getRenameFilterMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.RenameFilterRequest, bloomsmith.v1.RenameFilterResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "RenameFilter"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.RenameFilterRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.RenameFilterResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("RenameFilter"))
              .build();
        }
      }
    }
    return getRenameFilterMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.SetTemplateRequest,
      bloomsmith.v1.SetTemplateResponse> getSetTemplateMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "SetTemplate",
      requestType = bloomsmith.v1.SetTemplateRequest.class,
      responseType = bloomsmith.v1.SetTemplateResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.SetTemplateRequest,
      bloomsmith.v1.SetTemplateResponse> getSetTemplateMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.SetTemplateRequest, bloomsmith.v1.SetTemplateResponse> getSetTemplateMethod;
    if ((getSetTemplateMethod = FilterServiceGrpc.getSetTemplateMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getSetTemplateMethod = FilterServiceGrpc.getSetTemplateMethod) == null) {
          FilterServiceGrpc.getSetTemplateMethod = getSetTemplateMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.SetTemplateRequest, bloomsmith.v1.SetTemplateResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "SetTemplate"))
              .setIdempotent(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.SetTemplateRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.SetTemplateResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("SetTemplate"))
              .build();
        }
      }
    }
    return getSetTemplateMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.ListTemplatesRequest,
      bloomsmith.v1.ListTemplatesResponse> getListTemplatesMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ListTemplates",
      requestType = bloomsmith.v1.ListTemplatesRequest.class,
      responseType = bloomsmith.v1.ListTemplatesResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.ListTemplatesRequest,
      bloomsmith.v1.ListTemplatesResponse> getListTemplatesMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.ListTemplatesRequest, bloomsmith.v1.ListTemplatesResponse> getListTemplatesMethod;
    if ((getListTemplatesMethod = FilterServiceGrpc.getListTemplatesMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getListTemplatesMethod = FilterServiceGrpc.getListTemplatesMethod) == null) {
          FilterServiceGrpc.getListTemplatesMethod = getListTemplatesMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.ListTemplatesRequest, bloomsmith.v1.ListTemplatesResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ListTemplates"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ListTemplatesRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ListTemplatesResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("ListTemplates"))
              .build();
        }
      }
    }
    return getListTemplatesMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.DeleteTemplateRequest,
      bloomsmith.v1.DeleteTemplateResponse> getDeleteTemplateMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "DeleteTemplate",
      requestType = bloomsmith.v1.DeleteTemplateRequest.class,
      responseType = bloomsmith.v1.DeleteTemplateResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.DeleteTemplateRequest,
      bloomsmith.v1.DeleteTemplateResponse> getDeleteTemplateMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.DeleteTemplateRequest, bloomsmith.v1.DeleteTemplateResponse> getDeleteTemplateMethod;
    if ((getDeleteTemplateMethod = FilterServiceGrpc.getDeleteTemplateMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getDeleteTemplateMethod = FilterServiceGrpc.getDeleteTemplateMethod) == null) {
          FilterServiceGrpc.getDeleteTemplateMethod = getDeleteTemplateMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.DeleteTemplateRequest, bloomsmith.v1.DeleteTemplateResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "DeleteTemplate"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.DeleteTemplateRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.DeleteTemplateResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("DeleteTemplate"))
              .build();
        }
      }
    }
    return getDeleteTemplateMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.AddRequest,
      bloomsmith.v1.AddResponse> getAddMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Add",
      requestType = bloomsmith.v1.AddRequest.class,
      responseType = bloomsmith.v1.AddResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.AddRequest,
      bloomsmith.v1.AddResponse> getAddMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.AddRequest, bloomsmith.v1.AddResponse> getAddMethod;
    if ((getAddMethod = FilterServiceGrpc.getAddMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getAddMethod = FilterServiceGrpc.getAddMethod) == null) {
          FilterServiceGrpc.getAddMethod = getAddMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.AddRequest, bloomsmith.v1.AddResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Add"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.AddRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.AddResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("Add"))
              .build();
        }
      }
    }
    return getAddMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.ContainsRequest,
      bloomsmith.v1.ContainsResponse> getContainsMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Contains",
      requestType = bloomsmith.v1.ContainsRequest.class,
      responseType = bloomsmith.v1.ContainsResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.ContainsRequest,
      bloomsmith.v1.ContainsResponse> getContainsMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.ContainsRequest, bloomsmith.v1.ContainsResponse> getContainsMethod;
    if ((getContainsMethod = FilterServiceGrpc.getContainsMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getContainsMethod = FilterServiceGrpc.getContainsMethod) == null) {
          FilterServiceGrpc.getContainsMethod = getContainsMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.ContainsRequest, bloomsmith.v1.ContainsResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Contains"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ContainsRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ContainsResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("Contains"))
              .build();
        }
      }
    }
    return getContainsMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.SearchRequest,
      bloomsmith.v1.SearchResponse> getSearchMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Search",
      requestType = bloomsmith.v1.SearchRequest.class,
      responseType = bloomsmith.v1.SearchResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.SearchRequest,
      bloomsmith.v1.SearchResponse> getSearchMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.SearchRequest, bloomsmith.v1.SearchResponse> getSearchMethod;
    if ((getSearchMethod = FilterServiceGrpc.getSearchMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getSearchMethod = FilterServiceGrpc.getSearchMethod) == null) {
          FilterServiceGrpc.getSearchMethod = getSearchMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.SearchRequest, bloomsmith.v1.SearchResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Search"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.SearchRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.SearchResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("Search"))
              .build();
        }
      }
    }
    return getSearchMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.AddStreamRequest,
      bloomsmith.v1.AddStreamResponse> getAddStreamMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "AddStream",
      requestType = bloomsmith.v1.AddStreamRequest.class,
      responseType = bloomsmith.v1.AddStreamResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.AddStreamRequest,
      bloomsmith.v1.AddStreamResponse> getAddStreamMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.AddStreamRequest, bloomsmith.v1.AddStreamResponse> getAddStreamMethod;
    if ((getAddStreamMethod = FilterServiceGrpc.getAddStreamMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getAddStreamMethod = FilterServiceGrpc.getAddStreamMethod) == null) {
          FilterServiceGrpc.getAddStreamMethod = getAddStreamMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.AddStreamRequest, bloomsmith.v1.AddStreamResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "AddStream"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.AddStreamRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.AddStreamResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("AddStream"))
              .build();
        }
      }
    }
    return getAddStreamMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.ContainsStreamRequest,
      bloomsmith.v1.ContainsStreamResponse> getContainsStreamMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ContainsStream",
      requestType = bloomsmith.v1.ContainsStreamRequest.class,
      responseType = bloomsmith.v1.ContainsStreamResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.ContainsStreamRequest,
      bloomsmith.v1.ContainsStreamResponse> getContainsStreamMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.ContainsStreamRequest, bloomsmith.v1.ContainsStreamResponse> getContainsStreamMethod;
    if ((getContainsStreamMethod = FilterServiceGrpc.getContainsStreamMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getContainsStreamMethod = FilterServiceGrpc.getContainsStreamMethod) == null) {
          FilterServiceGrpc.getContainsStreamMethod = getContainsStreamMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.ContainsStreamRequest, bloomsmith.v1.ContainsStreamResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ContainsStream"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ContainsStreamRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ContainsStreamResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("ContainsStream"))
              .build();
        }
      }
    }
    return getContainsStreamMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.BulkAddRequest,
      bloomsmith.v1.BulkAddResponse> getBulkAddMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "BulkAdd",
      requestType = bloomsmith.v1.BulkAddRequest.class,
      responseType = bloomsmith.v1.BulkAddResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.CLIENT_STREAMING)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.BulkAddRequest,
      bloomsmith.v1.BulkAddResponse> getBulkAddMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.BulkAddRequest, bloomsmith.v1.BulkAddResponse> getBulkAddMethod;
    if ((getBulkAddMethod = FilterServiceGrpc.getBulkAddMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getBulkAddMethod = FilterServiceGrpc.getBulkAddMethod) == null) {
          FilterServiceGrpc.getBulkAddMethod = getBulkAddMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.BulkAddRequest, bloomsmith.v1.BulkAddResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.CLIENT_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "BulkAdd"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.BulkAddRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.BulkAddResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("BulkAdd"))
              .build();
        }
      }
    }
    return getBulkAddMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.MergeRequest,
      bloomsmith.v1.MergeResponse> getMergeMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Merge",
      requestType = bloomsmith.v1.MergeRequest.class,
      responseType = bloomsmith.v1.MergeResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.MergeRequest,
      bloomsmith.v1.MergeResponse> getMergeMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.MergeRequest, bloomsmith.v1.MergeResponse> getMergeMethod;
    if ((getMergeMethod = FilterServiceGrpc.getMergeMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getMergeMethod = FilterServiceGrpc.getMergeMethod) == null) {
          FilterServiceGrpc.getMergeMethod = getMergeMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.MergeRequest, bloomsmith.v1.MergeResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Merge"))
              .setIdempotent(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.MergeRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.MergeResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("Merge"))
              .build();
        }
      }
    }
    return getMergeMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.FollowRequest,
      bloomsmith.v1.FollowResponse> getFollowMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Follow",
      requestType = bloomsmith.v1.FollowRequest.class,
      responseType = bloomsmith.v1.FollowResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.FollowRequest,
      bloomsmith.v1.FollowResponse> getFollowMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.FollowRequest, bloomsmith.v1.FollowResponse> getFollowMethod;
    if ((getFollowMethod = FilterServiceGrpc.getFollowMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getFollowMethod = FilterServiceGrpc.getFollowMethod) == null) {
          FilterServiceGrpc.getFollowMethod = getFollowMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.FollowRequest, bloomsmith.v1.FollowResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Follow"))
              .setIdempotent(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.FollowRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.FollowResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("Follow"))
              .build();
        }
      }
    }
    return getFollowMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.SubscribeRequest,
      bloomsmith.v1.SubscribeResponse> getSubscribeMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Subscribe",
      requestType = bloomsmith.v1.SubscribeRequest.class,
      responseType = bloomsmith.v1.SubscribeResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.SubscribeRequest,
      bloomsmith.v1.SubscribeResponse> getSubscribeMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.SubscribeRequest, bloomsmith.v1.SubscribeResponse> getSubscribeMethod;
    if ((getSubscribeMethod = FilterServiceGrpc.getSubscribeMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getSubscribeMethod = FilterServiceGrpc.getSubscribeMethod) == null) {
          FilterServiceGrpc.getSubscribeMethod = getSubscribeMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.SubscribeRequest, bloomsmith.v1.SubscribeResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Subscribe"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.SubscribeRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.SubscribeResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("Subscribe"))
              .build();
        }
      }
    }
    return getSubscribeMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.ExportFilterRequest,
      bloomsmith.v1.ExportFilterResponse> getExportFilterMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ExportFilter",
      requestType = bloomsmith.v1.ExportFilterRequest.class,
      responseType = bloomsmith.v1.ExportFilterResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.ExportFilterRequest,
      bloomsmith.v1.ExportFilterResponse> getExportFilterMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.ExportFilterRequest, bloomsmith.v1.ExportFilterResponse> getExportFilterMethod;
    if ((getExportFilterMethod = FilterServiceGrpc.getExportFilterMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getExportFilterMethod = FilterServiceGrpc.getExportFilterMethod) == null) {
          FilterServiceGrpc.getExportFilterMethod = getExportFilterMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.ExportFilterRequest, bloomsmith.v1.ExportFilterResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ExportFilter"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ExportFilterRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ExportFilterResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("ExportFilter"))
              .build();
        }
      }
    }
    return getExportFilterMethod;
  }

  private static volatile io.grpc.MethodDescriptor<bloomsmith.v1.ImportFilterRequest,
      bloomsmith.v1.ImportFilterResponse> getImportFilterMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ImportFilter",
      requestType = bloomsmith.v1.ImportFilterRequest.class,
      responseType = bloomsmith.v1.ImportFilterResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.CLIENT_STREAMING)
  public static io.grpc.MethodDescriptor<bloomsmith.v1.ImportFilterRequest,
      bloomsmith.v1.ImportFilterResponse> getImportFilterMethod() {
    io.grpc.MethodDescriptor<bloomsmith.v1.ImportFilterRequest, bloomsmith.v1.ImportFilterResponse> getImportFilterMethod;
    if ((getImportFilterMethod = FilterServiceGrpc.getImportFilterMethod) == null) {
      synchronized (FilterServiceGrpc.class) {
        if ((getImportFilterMethod = FilterServiceGrpc.getImportFilterMethod) == null) {
          FilterServiceGrpc.getImportFilterMethod = getImportFilterMethod =
              io.grpc.MethodDescriptor.<bloomsmith.v1.ImportFilterRequest, bloomsmith.v1.ImportFilterResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.CLIENT_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ImportFilter"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ImportFilterRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  bloomsmith.v1.ImportFilterResponse.getDefaultInstance()))
              .setSchemaDescriptor(new FilterServiceMethodDescriptorSupplier("ImportFilter"))
              .build();
        }
      }
    }
    return getImportFilterMethod;
  }

  /**
   * Creates a new async stub that supports all call types for the service
   */
  public static FilterServiceStub newStub(io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<FilterServiceStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<FilterServiceStub>() {
        @java.lang.Override
        public FilterServiceStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new FilterServiceStub(channel, callOptions);
        }
      };
    return FilterServiceStub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports all types of calls on the service
   */
  public static FilterServiceBlockingV2Stub newBlockingV2Stub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<FilterServiceBlockingV2Stub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<FilterServiceBlockingV2Stub>() {
        @java.lang.Override
        public FilterServiceBlockingV2Stub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new FilterServiceBlockingV2Stub(channel, callOptions);
        }
      };
    return FilterServiceBlockingV2Stub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports unary and streaming output calls on the service
   */
  public static FilterServiceBlockingStub newBlockingStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<FilterServiceBlockingStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<FilterServiceBlockingStub>() {
        @java.lang.Override
        public FilterServiceBlockingStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new FilterServiceBlockingStub(channel, callOptions);
        }
      };
    return FilterServiceBlockingStub.newStub(factory, channel);
  }

  /**
   * Creates a new ListenableFuture-style stub that supports unary calls on the service
   */
  public static FilterServiceFutureStub newFutureStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<FilterServiceFutureStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<FilterServiceFutureStub>() {
        @java.lang.Override
        public FilterServiceFutureStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new FilterServiceFutureStub(channel, callOptions);
        }
      };
    return FilterServiceFutureStub.newStub(factory, channel);
  }

  /**
   * <pre>
   * Named Bloom filters. Once an add is acknowledged it is on disk, and no call
   * answers "absent" for that key until its filter is cleared, deleted, replaced
   * or expired, or its window has passed. An unknown filter is NOT_FOUND, unless
   * a template covers its name: then an add creates it, and a query answers
   * "absent" and creates nothing.
   * A name is 1 to 200 printable ASCII characters without spaces. ErrorReason
   * lists the errors.
   * A server with tokens needs the metadata "authorization: Bearer TOKEN".
   * Queries, Search, GetFilter, ListFilters, ListTemplates, ExportFilter and
   * Subscribe need the role read, adds the role write, and all other calls the
   * role admin. A token that is scoped to prefixes needs the role for each name in
   * a call, sees only its own in a list or a search by prefix, and cannot change
   * templates.
   * </pre>
   */
  public interface AsyncService {

    /**
     * <pre>
     * Creates an empty filter. Repeating it with the same spec succeeds and
     * keeps the keys and the policy; with another spec it is ALREADY_EXISTS.
     * </pre>
     */
    default void createFilter(bloomsmith.v1.CreateFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.CreateFilterResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getCreateFilterMethod(), responseObserver);
    }

    /**
     * <pre>
     * Describes a filter: its spec, its size and how full it is.
     * </pre>
     */
    default void getFilter(bloomsmith.v1.GetFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.GetFilterResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetFilterMethod(), responseObserver);
    }

    /**
     * <pre>
     * Describes filters in the byte order of their names, a page at a time.
     * </pre>
     */
    default void listFilters(bloomsmith.v1.ListFiltersRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.ListFiltersResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListFiltersMethod(), responseObserver);
    }

    /**
     * <pre>
     * Changes the parts of a filter's policy that are given.
     * </pre>
     */
    default void updateFilter(bloomsmith.v1.UpdateFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.UpdateFilterResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getUpdateFilterMethod(), responseObserver);
    }

    /**
     * <pre>
     * Forgets every key. The filter keeps its name, spec and policy, and gets a
     * new uid.
     * </pre>
     */
    default void clearFilter(bloomsmith.v1.ClearFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.ClearFilterResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getClearFilterMethod(), responseObserver);
    }

    /**
     * <pre>
     * Deletes a filter and frees its name. An unknown name is NOT_FOUND.
     * </pre>
     */
    default void deleteFilter(bloomsmith.v1.DeleteFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.DeleteFilterResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getDeleteFilterMethod(), responseObserver);
    }

    /**
     * <pre>
     * Renames a filter, and can replace another in the same atomic step. The
     * filter keeps its uid, its policy and its keys. The keys of a replaced filter
     * are gone, even those added a moment before.
     * </pre>
     */
    default void renameFilter(bloomsmith.v1.RenameFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.RenameFilterResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getRenameFilterMethod(), responseObserver);
    }

    /**
     * <pre>
     * Gives a prefix a template, in place of any that it had. Filters that exist
     * keep their spec and policy, and count against its bounds. A server holds up
     * to 10,000 templates.
     * </pre>
     */
    default void setTemplate(bloomsmith.v1.SetTemplateRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.SetTemplateResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getSetTemplateMethod(), responseObserver);
    }

    /**
     * <pre>
     * Describes templates in the byte order of their prefixes.
     * </pre>
     */
    default void listTemplates(bloomsmith.v1.ListTemplatesRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.ListTemplatesResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListTemplatesMethod(), responseObserver);
    }

    /**
     * <pre>
     * Deletes a template, and leaves its filters. An unknown prefix is NOT_FOUND.
     * </pre>
     */
    default void deleteTemplate(bloomsmith.v1.DeleteTemplateRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.DeleteTemplateResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getDeleteTemplateMethod(), responseObserver);
    }

    /**
     * <pre>
     * Adds one batch, and says which of its keys were new. A bad batch changes
     * nothing. Sending a batch again is harmless, but set retry.
     * </pre>
     */
    default void add(bloomsmith.v1.AddRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.AddResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getAddMethod(), responseObserver);
    }

    /**
     * <pre>
     * Says of each key of one batch whether it may have been added.
     * </pre>
     */
    default void contains(bloomsmith.v1.ContainsRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.ContainsResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getContainsMethod(), responseObserver);
    }

    /**
     * <pre>
     * Asks many filters for the keys of one batch, and says which may have each.
     * All must take that type of key. It takes up to 10,000 filters, and up to
     * 10,000,000 pairs of a key and a filter.
     * </pre>
     */
    default void search(bloomsmith.v1.SearchRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.SearchResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getSearchMethod(), responseObserver);
    }

    /**
     * <pre>
     * Adds batches, with one reply for each, in order. Send without waiting, but
     * keep reading: the server stops taking batches when replies go unread. The
     * first refused batch ends the stream, after the replies to those before it;
     * no later batch is applied, though a template may have made its filter,
     * empty. ErrorReason lists the few errors after which any batch without a
     * reply may have been applied. The name is looked up anew for each batch.
     * </pre>
     */
    default io.grpc.stub.StreamObserver<bloomsmith.v1.AddStreamRequest> addStream(
        io.grpc.stub.StreamObserver<bloomsmith.v1.AddStreamResponse> responseObserver) {
      return io.grpc.stub.ServerCalls.asyncUnimplementedStreamingCall(getAddStreamMethod(), responseObserver);
    }

    /**
     * <pre>
     * Queries batches, under the same rules as AddStream.
     * </pre>
     */
    default io.grpc.stub.StreamObserver<bloomsmith.v1.ContainsStreamRequest> containsStream(
        io.grpc.stub.StreamObserver<bloomsmith.v1.ContainsStreamResponse> responseObserver) {
      return io.grpc.stub.ServerCalls.asyncUnimplementedStreamingCall(getContainsStreamMethod(), responseObserver);
    }

    /**
     * <pre>
     * Adds batches, and acknowledges them all in one reply at the end, so a
     * client that only writes cannot deadlock. After an error the batches before
     * the bad one may have been added; sending them again is harmless.
     * </pre>
     */
    default io.grpc.stub.StreamObserver<bloomsmith.v1.BulkAddRequest> bulkAdd(
        io.grpc.stub.StreamObserver<bloomsmith.v1.BulkAddResponse> responseObserver) {
      return io.grpc.stub.ServerCalls.asyncUnimplementedStreamingCall(getBulkAddMethod(), responseObserver);
    }

    /**
     * <pre>
     * Adds every key of a source filter, on this server or a peer, to a target.
     * The source is untouched. A merge that is refused changes nothing, and one
     * that breaks is applied whole or not at all. Without stack, the two must turn
     * keys into the same bits, as filters of one spec do, or the error is
     * INCOMPATIBLE. A union cannot be undone, so one that would leave the target
     * above twice its rate is MERGE_TOO_FULL, unless it is forced, adds no bit, or
     * the target is DEGRADE. The source's bases become bases of the target.
     * Only the parts in which the two differ come from a peer.
     * </pre>
     */
    default void merge(bloomsmith.v1.MergeRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.MergeResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getMergeMethod(), responseObserver);
    }

    /**
     * <pre>
     * Merges, and then goes on merging what the source gains, until it is
     * cancelled or fails. It replies about ten times a second while it keeps up.
     * Nothing of it is stored, so after an error the caller calls again, which
     * costs only what differs.
     * </pre>
     */
    default void follow(bloomsmith.v1.FollowRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.FollowResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getFollowMethod(), responseObserver);
    }

    /**
     * <pre>
     * Keeps a subscriber's copy of a filter complete: first by a comparison with
     * what it has, and then with changes as they come. It follows the name through
     * a clear or a rename, and ends if the name means nothing or the token loses
     * its role. A subscriber that falls behind is never waited for, and gets
     * another comparison.
     * </pre>
     */
    default io.grpc.stub.StreamObserver<bloomsmith.v1.SubscribeRequest> subscribe(
        io.grpc.stub.StreamObserver<bloomsmith.v1.SubscribeResponse> responseObserver) {
      return io.grpc.stub.ServerCalls.asyncUnimplementedStreamingCall(getSubscribeMethod(), responseObserver);
    }

    /**
     * <pre>
     * Streams a filter as a file. It holds at least every key that was
     * acknowledged before the call.
     * </pre>
     */
    default void exportFilter(bloomsmith.v1.ExportFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.ExportFilterResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getExportFilterMethod(), responseObserver);
    }

    /**
     * <pre>
     * Creates a filter from a file, or merges the file into one. A file states
     * its own length, and nothing changes until all of it has been verified.
     * </pre>
     */
    default io.grpc.stub.StreamObserver<bloomsmith.v1.ImportFilterRequest> importFilter(
        io.grpc.stub.StreamObserver<bloomsmith.v1.ImportFilterResponse> responseObserver) {
      return io.grpc.stub.ServerCalls.asyncUnimplementedStreamingCall(getImportFilterMethod(), responseObserver);
    }
  }

  /**
   * Base class for the server implementation of the service FilterService.
   * <pre>
   * Named Bloom filters. Once an add is acknowledged it is on disk, and no call
   * answers "absent" for that key until its filter is cleared, deleted, replaced
   * or expired, or its window has passed. An unknown filter is NOT_FOUND, unless
   * a template covers its name: then an add creates it, and a query answers
   * "absent" and creates nothing.
   * A name is 1 to 200 printable ASCII characters without spaces. ErrorReason
   * lists the errors.
   * A server with tokens needs the metadata "authorization: Bearer TOKEN".
   * Queries, Search, GetFilter, ListFilters, ListTemplates, ExportFilter and
   * Subscribe need the role read, adds the role write, and all other calls the
   * role admin. A token that is scoped to prefixes needs the role for each name in
   * a call, sees only its own in a list or a search by prefix, and cannot change
   * templates.
   * </pre>
   */
  public static abstract class FilterServiceImplBase
      implements io.grpc.BindableService, AsyncService {

    @java.lang.Override public final io.grpc.ServerServiceDefinition bindService() {
      return FilterServiceGrpc.bindService(this);
    }
  }

  /**
   * A stub to allow clients to do asynchronous rpc calls to service FilterService.
   * <pre>
   * Named Bloom filters. Once an add is acknowledged it is on disk, and no call
   * answers "absent" for that key until its filter is cleared, deleted, replaced
   * or expired, or its window has passed. An unknown filter is NOT_FOUND, unless
   * a template covers its name: then an add creates it, and a query answers
   * "absent" and creates nothing.
   * A name is 1 to 200 printable ASCII characters without spaces. ErrorReason
   * lists the errors.
   * A server with tokens needs the metadata "authorization: Bearer TOKEN".
   * Queries, Search, GetFilter, ListFilters, ListTemplates, ExportFilter and
   * Subscribe need the role read, adds the role write, and all other calls the
   * role admin. A token that is scoped to prefixes needs the role for each name in
   * a call, sees only its own in a list or a search by prefix, and cannot change
   * templates.
   * </pre>
   */
  public static final class FilterServiceStub
      extends io.grpc.stub.AbstractAsyncStub<FilterServiceStub> {
    private FilterServiceStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected FilterServiceStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new FilterServiceStub(channel, callOptions);
    }

    /**
     * <pre>
     * Creates an empty filter. Repeating it with the same spec succeeds and
     * keeps the keys and the policy; with another spec it is ALREADY_EXISTS.
     * </pre>
     */
    public void createFilter(bloomsmith.v1.CreateFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.CreateFilterResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getCreateFilterMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Describes a filter: its spec, its size and how full it is.
     * </pre>
     */
    public void getFilter(bloomsmith.v1.GetFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.GetFilterResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetFilterMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Describes filters in the byte order of their names, a page at a time.
     * </pre>
     */
    public void listFilters(bloomsmith.v1.ListFiltersRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.ListFiltersResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListFiltersMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Changes the parts of a filter's policy that are given.
     * </pre>
     */
    public void updateFilter(bloomsmith.v1.UpdateFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.UpdateFilterResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getUpdateFilterMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Forgets every key. The filter keeps its name, spec and policy, and gets a
     * new uid.
     * </pre>
     */
    public void clearFilter(bloomsmith.v1.ClearFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.ClearFilterResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getClearFilterMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Deletes a filter and frees its name. An unknown name is NOT_FOUND.
     * </pre>
     */
    public void deleteFilter(bloomsmith.v1.DeleteFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.DeleteFilterResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getDeleteFilterMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Renames a filter, and can replace another in the same atomic step. The
     * filter keeps its uid, its policy and its keys. The keys of a replaced filter
     * are gone, even those added a moment before.
     * </pre>
     */
    public void renameFilter(bloomsmith.v1.RenameFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.RenameFilterResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getRenameFilterMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Gives a prefix a template, in place of any that it had. Filters that exist
     * keep their spec and policy, and count against its bounds. A server holds up
     * to 10,000 templates.
     * </pre>
     */
    public void setTemplate(bloomsmith.v1.SetTemplateRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.SetTemplateResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getSetTemplateMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Describes templates in the byte order of their prefixes.
     * </pre>
     */
    public void listTemplates(bloomsmith.v1.ListTemplatesRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.ListTemplatesResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListTemplatesMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Deletes a template, and leaves its filters. An unknown prefix is NOT_FOUND.
     * </pre>
     */
    public void deleteTemplate(bloomsmith.v1.DeleteTemplateRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.DeleteTemplateResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getDeleteTemplateMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Adds one batch, and says which of its keys were new. A bad batch changes
     * nothing. Sending a batch again is harmless, but set retry.
     * </pre>
     */
    public void add(bloomsmith.v1.AddRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.AddResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getAddMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Says of each key of one batch whether it may have been added.
     * </pre>
     */
    public void contains(bloomsmith.v1.ContainsRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.ContainsResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getContainsMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Asks many filters for the keys of one batch, and says which may have each.
     * All must take that type of key. It takes up to 10,000 filters, and up to
     * 10,000,000 pairs of a key and a filter.
     * </pre>
     */
    public void search(bloomsmith.v1.SearchRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.SearchResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getSearchMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Adds batches, with one reply for each, in order. Send without waiting, but
     * keep reading: the server stops taking batches when replies go unread. The
     * first refused batch ends the stream, after the replies to those before it;
     * no later batch is applied, though a template may have made its filter,
     * empty. ErrorReason lists the few errors after which any batch without a
     * reply may have been applied. The name is looked up anew for each batch.
     * </pre>
     */
    public io.grpc.stub.StreamObserver<bloomsmith.v1.AddStreamRequest> addStream(
        io.grpc.stub.StreamObserver<bloomsmith.v1.AddStreamResponse> responseObserver) {
      return io.grpc.stub.ClientCalls.asyncBidiStreamingCall(
          getChannel().newCall(getAddStreamMethod(), getCallOptions()), responseObserver);
    }

    /**
     * <pre>
     * Queries batches, under the same rules as AddStream.
     * </pre>
     */
    public io.grpc.stub.StreamObserver<bloomsmith.v1.ContainsStreamRequest> containsStream(
        io.grpc.stub.StreamObserver<bloomsmith.v1.ContainsStreamResponse> responseObserver) {
      return io.grpc.stub.ClientCalls.asyncBidiStreamingCall(
          getChannel().newCall(getContainsStreamMethod(), getCallOptions()), responseObserver);
    }

    /**
     * <pre>
     * Adds batches, and acknowledges them all in one reply at the end, so a
     * client that only writes cannot deadlock. After an error the batches before
     * the bad one may have been added; sending them again is harmless.
     * </pre>
     */
    public io.grpc.stub.StreamObserver<bloomsmith.v1.BulkAddRequest> bulkAdd(
        io.grpc.stub.StreamObserver<bloomsmith.v1.BulkAddResponse> responseObserver) {
      return io.grpc.stub.ClientCalls.asyncClientStreamingCall(
          getChannel().newCall(getBulkAddMethod(), getCallOptions()), responseObserver);
    }

    /**
     * <pre>
     * Adds every key of a source filter, on this server or a peer, to a target.
     * The source is untouched. A merge that is refused changes nothing, and one
     * that breaks is applied whole or not at all. Without stack, the two must turn
     * keys into the same bits, as filters of one spec do, or the error is
     * INCOMPATIBLE. A union cannot be undone, so one that would leave the target
     * above twice its rate is MERGE_TOO_FULL, unless it is forced, adds no bit, or
     * the target is DEGRADE. The source's bases become bases of the target.
     * Only the parts in which the two differ come from a peer.
     * </pre>
     */
    public void merge(bloomsmith.v1.MergeRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.MergeResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getMergeMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Merges, and then goes on merging what the source gains, until it is
     * cancelled or fails. It replies about ten times a second while it keeps up.
     * Nothing of it is stored, so after an error the caller calls again, which
     * costs only what differs.
     * </pre>
     */
    public void follow(bloomsmith.v1.FollowRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.FollowResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getFollowMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Keeps a subscriber's copy of a filter complete: first by a comparison with
     * what it has, and then with changes as they come. It follows the name through
     * a clear or a rename, and ends if the name means nothing or the token loses
     * its role. A subscriber that falls behind is never waited for, and gets
     * another comparison.
     * </pre>
     */
    public io.grpc.stub.StreamObserver<bloomsmith.v1.SubscribeRequest> subscribe(
        io.grpc.stub.StreamObserver<bloomsmith.v1.SubscribeResponse> responseObserver) {
      return io.grpc.stub.ClientCalls.asyncBidiStreamingCall(
          getChannel().newCall(getSubscribeMethod(), getCallOptions()), responseObserver);
    }

    /**
     * <pre>
     * Streams a filter as a file. It holds at least every key that was
     * acknowledged before the call.
     * </pre>
     */
    public void exportFilter(bloomsmith.v1.ExportFilterRequest request,
        io.grpc.stub.StreamObserver<bloomsmith.v1.ExportFilterResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getExportFilterMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Creates a filter from a file, or merges the file into one. A file states
     * its own length, and nothing changes until all of it has been verified.
     * </pre>
     */
    public io.grpc.stub.StreamObserver<bloomsmith.v1.ImportFilterRequest> importFilter(
        io.grpc.stub.StreamObserver<bloomsmith.v1.ImportFilterResponse> responseObserver) {
      return io.grpc.stub.ClientCalls.asyncClientStreamingCall(
          getChannel().newCall(getImportFilterMethod(), getCallOptions()), responseObserver);
    }
  }

  /**
   * A stub to allow clients to do synchronous rpc calls to service FilterService.
   * <pre>
   * Named Bloom filters. Once an add is acknowledged it is on disk, and no call
   * answers "absent" for that key until its filter is cleared, deleted, replaced
   * or expired, or its window has passed. An unknown filter is NOT_FOUND, unless
   * a template covers its name: then an add creates it, and a query answers
   * "absent" and creates nothing.
   * A name is 1 to 200 printable ASCII characters without spaces. ErrorReason
   * lists the errors.
   * A server with tokens needs the metadata "authorization: Bearer TOKEN".
   * Queries, Search, GetFilter, ListFilters, ListTemplates, ExportFilter and
   * Subscribe need the role read, adds the role write, and all other calls the
   * role admin. A token that is scoped to prefixes needs the role for each name in
   * a call, sees only its own in a list or a search by prefix, and cannot change
   * templates.
   * </pre>
   */
  public static final class FilterServiceBlockingV2Stub
      extends io.grpc.stub.AbstractBlockingStub<FilterServiceBlockingV2Stub> {
    private FilterServiceBlockingV2Stub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected FilterServiceBlockingV2Stub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new FilterServiceBlockingV2Stub(channel, callOptions);
    }

    /**
     * <pre>
     * Creates an empty filter. Repeating it with the same spec succeeds and
     * keeps the keys and the policy; with another spec it is ALREADY_EXISTS.
     * </pre>
     */
    public bloomsmith.v1.CreateFilterResponse createFilter(bloomsmith.v1.CreateFilterRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getCreateFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Describes a filter: its spec, its size and how full it is.
     * </pre>
     */
    public bloomsmith.v1.GetFilterResponse getFilter(bloomsmith.v1.GetFilterRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Describes filters in the byte order of their names, a page at a time.
     * </pre>
     */
    public bloomsmith.v1.ListFiltersResponse listFilters(bloomsmith.v1.ListFiltersRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListFiltersMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Changes the parts of a filter's policy that are given.
     * </pre>
     */
    public bloomsmith.v1.UpdateFilterResponse updateFilter(bloomsmith.v1.UpdateFilterRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getUpdateFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Forgets every key. The filter keeps its name, spec and policy, and gets a
     * new uid.
     * </pre>
     */
    public bloomsmith.v1.ClearFilterResponse clearFilter(bloomsmith.v1.ClearFilterRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getClearFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Deletes a filter and frees its name. An unknown name is NOT_FOUND.
     * </pre>
     */
    public bloomsmith.v1.DeleteFilterResponse deleteFilter(bloomsmith.v1.DeleteFilterRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getDeleteFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Renames a filter, and can replace another in the same atomic step. The
     * filter keeps its uid, its policy and its keys. The keys of a replaced filter
     * are gone, even those added a moment before.
     * </pre>
     */
    public bloomsmith.v1.RenameFilterResponse renameFilter(bloomsmith.v1.RenameFilterRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getRenameFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Gives a prefix a template, in place of any that it had. Filters that exist
     * keep their spec and policy, and count against its bounds. A server holds up
     * to 10,000 templates.
     * </pre>
     */
    public bloomsmith.v1.SetTemplateResponse setTemplate(bloomsmith.v1.SetTemplateRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getSetTemplateMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Describes templates in the byte order of their prefixes.
     * </pre>
     */
    public bloomsmith.v1.ListTemplatesResponse listTemplates(bloomsmith.v1.ListTemplatesRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListTemplatesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Deletes a template, and leaves its filters. An unknown prefix is NOT_FOUND.
     * </pre>
     */
    public bloomsmith.v1.DeleteTemplateResponse deleteTemplate(bloomsmith.v1.DeleteTemplateRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getDeleteTemplateMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Adds one batch, and says which of its keys were new. A bad batch changes
     * nothing. Sending a batch again is harmless, but set retry.
     * </pre>
     */
    public bloomsmith.v1.AddResponse add(bloomsmith.v1.AddRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getAddMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Says of each key of one batch whether it may have been added.
     * </pre>
     */
    public bloomsmith.v1.ContainsResponse contains(bloomsmith.v1.ContainsRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getContainsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Asks many filters for the keys of one batch, and says which may have each.
     * All must take that type of key. It takes up to 10,000 filters, and up to
     * 10,000,000 pairs of a key and a filter.
     * </pre>
     */
    public bloomsmith.v1.SearchResponse search(bloomsmith.v1.SearchRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getSearchMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Adds batches, with one reply for each, in order. Send without waiting, but
     * keep reading: the server stops taking batches when replies go unread. The
     * first refused batch ends the stream, after the replies to those before it;
     * no later batch is applied, though a template may have made its filter,
     * empty. ErrorReason lists the few errors after which any batch without a
     * reply may have been applied. The name is looked up anew for each batch.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<bloomsmith.v1.AddStreamRequest, bloomsmith.v1.AddStreamResponse>
        addStream() {
      return io.grpc.stub.ClientCalls.blockingBidiStreamingCall(
          getChannel(), getAddStreamMethod(), getCallOptions());
    }

    /**
     * <pre>
     * Queries batches, under the same rules as AddStream.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<bloomsmith.v1.ContainsStreamRequest, bloomsmith.v1.ContainsStreamResponse>
        containsStream() {
      return io.grpc.stub.ClientCalls.blockingBidiStreamingCall(
          getChannel(), getContainsStreamMethod(), getCallOptions());
    }

    /**
     * <pre>
     * Adds batches, and acknowledges them all in one reply at the end, so a
     * client that only writes cannot deadlock. After an error the batches before
     * the bad one may have been added; sending them again is harmless.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<bloomsmith.v1.BulkAddRequest, bloomsmith.v1.BulkAddResponse>
        bulkAdd() {
      return io.grpc.stub.ClientCalls.blockingClientStreamingCall(
          getChannel(), getBulkAddMethod(), getCallOptions());
    }

    /**
     * <pre>
     * Adds every key of a source filter, on this server or a peer, to a target.
     * The source is untouched. A merge that is refused changes nothing, and one
     * that breaks is applied whole or not at all. Without stack, the two must turn
     * keys into the same bits, as filters of one spec do, or the error is
     * INCOMPATIBLE. A union cannot be undone, so one that would leave the target
     * above twice its rate is MERGE_TOO_FULL, unless it is forced, adds no bit, or
     * the target is DEGRADE. The source's bases become bases of the target.
     * Only the parts in which the two differ come from a peer.
     * </pre>
     */
    public bloomsmith.v1.MergeResponse merge(bloomsmith.v1.MergeRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getMergeMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Merges, and then goes on merging what the source gains, until it is
     * cancelled or fails. It replies about ten times a second while it keeps up.
     * Nothing of it is stored, so after an error the caller calls again, which
     * costs only what differs.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, bloomsmith.v1.FollowResponse>
        follow(bloomsmith.v1.FollowRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getFollowMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Keeps a subscriber's copy of a filter complete: first by a comparison with
     * what it has, and then with changes as they come. It follows the name through
     * a clear or a rename, and ends if the name means nothing or the token loses
     * its role. A subscriber that falls behind is never waited for, and gets
     * another comparison.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<bloomsmith.v1.SubscribeRequest, bloomsmith.v1.SubscribeResponse>
        subscribe() {
      return io.grpc.stub.ClientCalls.blockingBidiStreamingCall(
          getChannel(), getSubscribeMethod(), getCallOptions());
    }

    /**
     * <pre>
     * Streams a filter as a file. It holds at least every key that was
     * acknowledged before the call.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, bloomsmith.v1.ExportFilterResponse>
        exportFilter(bloomsmith.v1.ExportFilterRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getExportFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Creates a filter from a file, or merges the file into one. A file states
     * its own length, and nothing changes until all of it has been verified.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<bloomsmith.v1.ImportFilterRequest, bloomsmith.v1.ImportFilterResponse>
        importFilter() {
      return io.grpc.stub.ClientCalls.blockingClientStreamingCall(
          getChannel(), getImportFilterMethod(), getCallOptions());
    }
  }

  /**
   * A stub to allow clients to do limited synchronous rpc calls to service FilterService.
   * <pre>
   * Named Bloom filters. Once an add is acknowledged it is on disk, and no call
   * answers "absent" for that key until its filter is cleared, deleted, replaced
   * or expired, or its window has passed. An unknown filter is NOT_FOUND, unless
   * a template covers its name: then an add creates it, and a query answers
   * "absent" and creates nothing.
   * A name is 1 to 200 printable ASCII characters without spaces. ErrorReason
   * lists the errors.
   * A server with tokens needs the metadata "authorization: Bearer TOKEN".
   * Queries, Search, GetFilter, ListFilters, ListTemplates, ExportFilter and
   * Subscribe need the role read, adds the role write, and all other calls the
   * role admin. A token that is scoped to prefixes needs the role for each name in
   * a call, sees only its own in a list or a search by prefix, and cannot change
   * templates.
   * </pre>
   */
  public static final class FilterServiceBlockingStub
      extends io.grpc.stub.AbstractBlockingStub<FilterServiceBlockingStub> {
    private FilterServiceBlockingStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected FilterServiceBlockingStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new FilterServiceBlockingStub(channel, callOptions);
    }

    /**
     * <pre>
     * Creates an empty filter. Repeating it with the same spec succeeds and
     * keeps the keys and the policy; with another spec it is ALREADY_EXISTS.
     * </pre>
     */
    public bloomsmith.v1.CreateFilterResponse createFilter(bloomsmith.v1.CreateFilterRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getCreateFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Describes a filter: its spec, its size and how full it is.
     * </pre>
     */
    public bloomsmith.v1.GetFilterResponse getFilter(bloomsmith.v1.GetFilterRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Describes filters in the byte order of their names, a page at a time.
     * </pre>
     */
    public bloomsmith.v1.ListFiltersResponse listFilters(bloomsmith.v1.ListFiltersRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListFiltersMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Changes the parts of a filter's policy that are given.
     * </pre>
     */
    public bloomsmith.v1.UpdateFilterResponse updateFilter(bloomsmith.v1.UpdateFilterRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getUpdateFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Forgets every key. The filter keeps its name, spec and policy, and gets a
     * new uid.
     * </pre>
     */
    public bloomsmith.v1.ClearFilterResponse clearFilter(bloomsmith.v1.ClearFilterRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getClearFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Deletes a filter and frees its name. An unknown name is NOT_FOUND.
     * </pre>
     */
    public bloomsmith.v1.DeleteFilterResponse deleteFilter(bloomsmith.v1.DeleteFilterRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getDeleteFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Renames a filter, and can replace another in the same atomic step. The
     * filter keeps its uid, its policy and its keys. The keys of a replaced filter
     * are gone, even those added a moment before.
     * </pre>
     */
    public bloomsmith.v1.RenameFilterResponse renameFilter(bloomsmith.v1.RenameFilterRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getRenameFilterMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Gives a prefix a template, in place of any that it had. Filters that exist
     * keep their spec and policy, and count against its bounds. A server holds up
     * to 10,000 templates.
     * </pre>
     */
    public bloomsmith.v1.SetTemplateResponse setTemplate(bloomsmith.v1.SetTemplateRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getSetTemplateMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Describes templates in the byte order of their prefixes.
     * </pre>
     */
    public bloomsmith.v1.ListTemplatesResponse listTemplates(bloomsmith.v1.ListTemplatesRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListTemplatesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Deletes a template, and leaves its filters. An unknown prefix is NOT_FOUND.
     * </pre>
     */
    public bloomsmith.v1.DeleteTemplateResponse deleteTemplate(bloomsmith.v1.DeleteTemplateRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getDeleteTemplateMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Adds one batch, and says which of its keys were new. A bad batch changes
     * nothing. Sending a batch again is harmless, but set retry.
     * </pre>
     */
    public bloomsmith.v1.AddResponse add(bloomsmith.v1.AddRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getAddMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Says of each key of one batch whether it may have been added.
     * </pre>
     */
    public bloomsmith.v1.ContainsResponse contains(bloomsmith.v1.ContainsRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getContainsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Asks many filters for the keys of one batch, and says which may have each.
     * All must take that type of key. It takes up to 10,000 filters, and up to
     * 10,000,000 pairs of a key and a filter.
     * </pre>
     */
    public bloomsmith.v1.SearchResponse search(bloomsmith.v1.SearchRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getSearchMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Adds every key of a source filter, on this server or a peer, to a target.
     * The source is untouched. A merge that is refused changes nothing, and one
     * that breaks is applied whole or not at all. Without stack, the two must turn
     * keys into the same bits, as filters of one spec do, or the error is
     * INCOMPATIBLE. A union cannot be undone, so one that would leave the target
     * above twice its rate is MERGE_TOO_FULL, unless it is forced, adds no bit, or
     * the target is DEGRADE. The source's bases become bases of the target.
     * Only the parts in which the two differ come from a peer.
     * </pre>
     */
    public bloomsmith.v1.MergeResponse merge(bloomsmith.v1.MergeRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getMergeMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Merges, and then goes on merging what the source gains, until it is
     * cancelled or fails. It replies about ten times a second while it keeps up.
     * Nothing of it is stored, so after an error the caller calls again, which
     * costs only what differs.
     * </pre>
     */
    public java.util.Iterator<bloomsmith.v1.FollowResponse> follow(
        bloomsmith.v1.FollowRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getFollowMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Streams a filter as a file. It holds at least every key that was
     * acknowledged before the call.
     * </pre>
     */
    public java.util.Iterator<bloomsmith.v1.ExportFilterResponse> exportFilter(
        bloomsmith.v1.ExportFilterRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getExportFilterMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do ListenableFuture-style rpc calls to service FilterService.
   * <pre>
   * Named Bloom filters. Once an add is acknowledged it is on disk, and no call
   * answers "absent" for that key until its filter is cleared, deleted, replaced
   * or expired, or its window has passed. An unknown filter is NOT_FOUND, unless
   * a template covers its name: then an add creates it, and a query answers
   * "absent" and creates nothing.
   * A name is 1 to 200 printable ASCII characters without spaces. ErrorReason
   * lists the errors.
   * A server with tokens needs the metadata "authorization: Bearer TOKEN".
   * Queries, Search, GetFilter, ListFilters, ListTemplates, ExportFilter and
   * Subscribe need the role read, adds the role write, and all other calls the
   * role admin. A token that is scoped to prefixes needs the role for each name in
   * a call, sees only its own in a list or a search by prefix, and cannot change
   * templates.
   * </pre>
   */
  public static final class FilterServiceFutureStub
      extends io.grpc.stub.AbstractFutureStub<FilterServiceFutureStub> {
    private FilterServiceFutureStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected FilterServiceFutureStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new FilterServiceFutureStub(channel, callOptions);
    }

    /**
     * <pre>
     * Creates an empty filter. Repeating it with the same spec succeeds and
     * keeps the keys and the policy; with another spec it is ALREADY_EXISTS.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.CreateFilterResponse> createFilter(
        bloomsmith.v1.CreateFilterRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getCreateFilterMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Describes a filter: its spec, its size and how full it is.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.GetFilterResponse> getFilter(
        bloomsmith.v1.GetFilterRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetFilterMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Describes filters in the byte order of their names, a page at a time.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.ListFiltersResponse> listFilters(
        bloomsmith.v1.ListFiltersRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListFiltersMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Changes the parts of a filter's policy that are given.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.UpdateFilterResponse> updateFilter(
        bloomsmith.v1.UpdateFilterRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getUpdateFilterMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Forgets every key. The filter keeps its name, spec and policy, and gets a
     * new uid.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.ClearFilterResponse> clearFilter(
        bloomsmith.v1.ClearFilterRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getClearFilterMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Deletes a filter and frees its name. An unknown name is NOT_FOUND.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.DeleteFilterResponse> deleteFilter(
        bloomsmith.v1.DeleteFilterRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getDeleteFilterMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Renames a filter, and can replace another in the same atomic step. The
     * filter keeps its uid, its policy and its keys. The keys of a replaced filter
     * are gone, even those added a moment before.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.RenameFilterResponse> renameFilter(
        bloomsmith.v1.RenameFilterRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getRenameFilterMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Gives a prefix a template, in place of any that it had. Filters that exist
     * keep their spec and policy, and count against its bounds. A server holds up
     * to 10,000 templates.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.SetTemplateResponse> setTemplate(
        bloomsmith.v1.SetTemplateRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getSetTemplateMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Describes templates in the byte order of their prefixes.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.ListTemplatesResponse> listTemplates(
        bloomsmith.v1.ListTemplatesRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListTemplatesMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Deletes a template, and leaves its filters. An unknown prefix is NOT_FOUND.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.DeleteTemplateResponse> deleteTemplate(
        bloomsmith.v1.DeleteTemplateRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getDeleteTemplateMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Adds one batch, and says which of its keys were new. A bad batch changes
     * nothing. Sending a batch again is harmless, but set retry.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.AddResponse> add(
        bloomsmith.v1.AddRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getAddMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Says of each key of one batch whether it may have been added.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.ContainsResponse> contains(
        bloomsmith.v1.ContainsRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getContainsMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Asks many filters for the keys of one batch, and says which may have each.
     * All must take that type of key. It takes up to 10,000 filters, and up to
     * 10,000,000 pairs of a key and a filter.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.SearchResponse> search(
        bloomsmith.v1.SearchRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getSearchMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Adds every key of a source filter, on this server or a peer, to a target.
     * The source is untouched. A merge that is refused changes nothing, and one
     * that breaks is applied whole or not at all. Without stack, the two must turn
     * keys into the same bits, as filters of one spec do, or the error is
     * INCOMPATIBLE. A union cannot be undone, so one that would leave the target
     * above twice its rate is MERGE_TOO_FULL, unless it is forced, adds no bit, or
     * the target is DEGRADE. The source's bases become bases of the target.
     * Only the parts in which the two differ come from a peer.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<bloomsmith.v1.MergeResponse> merge(
        bloomsmith.v1.MergeRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getMergeMethod(), getCallOptions()), request);
    }
  }

  private static final int METHODID_CREATE_FILTER = 0;
  private static final int METHODID_GET_FILTER = 1;
  private static final int METHODID_LIST_FILTERS = 2;
  private static final int METHODID_UPDATE_FILTER = 3;
  private static final int METHODID_CLEAR_FILTER = 4;
  private static final int METHODID_DELETE_FILTER = 5;
  private static final int METHODID_RENAME_FILTER = 6;
  private static final int METHODID_SET_TEMPLATE = 7;
  private static final int METHODID_LIST_TEMPLATES = 8;
  private static final int METHODID_DELETE_TEMPLATE = 9;
  private static final int METHODID_ADD = 10;
  private static final int METHODID_CONTAINS = 11;
  private static final int METHODID_SEARCH = 12;
  private static final int METHODID_MERGE = 13;
  private static final int METHODID_FOLLOW = 14;
  private static final int METHODID_EXPORT_FILTER = 15;
  private static final int METHODID_ADD_STREAM = 16;
  private static final int METHODID_CONTAINS_STREAM = 17;
  private static final int METHODID_BULK_ADD = 18;
  private static final int METHODID_SUBSCRIBE = 19;
  private static final int METHODID_IMPORT_FILTER = 20;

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
        case METHODID_CREATE_FILTER:
          serviceImpl.createFilter((bloomsmith.v1.CreateFilterRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.CreateFilterResponse>) responseObserver);
          break;
        case METHODID_GET_FILTER:
          serviceImpl.getFilter((bloomsmith.v1.GetFilterRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.GetFilterResponse>) responseObserver);
          break;
        case METHODID_LIST_FILTERS:
          serviceImpl.listFilters((bloomsmith.v1.ListFiltersRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.ListFiltersResponse>) responseObserver);
          break;
        case METHODID_UPDATE_FILTER:
          serviceImpl.updateFilter((bloomsmith.v1.UpdateFilterRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.UpdateFilterResponse>) responseObserver);
          break;
        case METHODID_CLEAR_FILTER:
          serviceImpl.clearFilter((bloomsmith.v1.ClearFilterRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.ClearFilterResponse>) responseObserver);
          break;
        case METHODID_DELETE_FILTER:
          serviceImpl.deleteFilter((bloomsmith.v1.DeleteFilterRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.DeleteFilterResponse>) responseObserver);
          break;
        case METHODID_RENAME_FILTER:
          serviceImpl.renameFilter((bloomsmith.v1.RenameFilterRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.RenameFilterResponse>) responseObserver);
          break;
        case METHODID_SET_TEMPLATE:
          serviceImpl.setTemplate((bloomsmith.v1.SetTemplateRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.SetTemplateResponse>) responseObserver);
          break;
        case METHODID_LIST_TEMPLATES:
          serviceImpl.listTemplates((bloomsmith.v1.ListTemplatesRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.ListTemplatesResponse>) responseObserver);
          break;
        case METHODID_DELETE_TEMPLATE:
          serviceImpl.deleteTemplate((bloomsmith.v1.DeleteTemplateRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.DeleteTemplateResponse>) responseObserver);
          break;
        case METHODID_ADD:
          serviceImpl.add((bloomsmith.v1.AddRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.AddResponse>) responseObserver);
          break;
        case METHODID_CONTAINS:
          serviceImpl.contains((bloomsmith.v1.ContainsRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.ContainsResponse>) responseObserver);
          break;
        case METHODID_SEARCH:
          serviceImpl.search((bloomsmith.v1.SearchRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.SearchResponse>) responseObserver);
          break;
        case METHODID_MERGE:
          serviceImpl.merge((bloomsmith.v1.MergeRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.MergeResponse>) responseObserver);
          break;
        case METHODID_FOLLOW:
          serviceImpl.follow((bloomsmith.v1.FollowRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.FollowResponse>) responseObserver);
          break;
        case METHODID_EXPORT_FILTER:
          serviceImpl.exportFilter((bloomsmith.v1.ExportFilterRequest) request,
              (io.grpc.stub.StreamObserver<bloomsmith.v1.ExportFilterResponse>) responseObserver);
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
        case METHODID_ADD_STREAM:
          return (io.grpc.stub.StreamObserver<Req>) serviceImpl.addStream(
              (io.grpc.stub.StreamObserver<bloomsmith.v1.AddStreamResponse>) responseObserver);
        case METHODID_CONTAINS_STREAM:
          return (io.grpc.stub.StreamObserver<Req>) serviceImpl.containsStream(
              (io.grpc.stub.StreamObserver<bloomsmith.v1.ContainsStreamResponse>) responseObserver);
        case METHODID_BULK_ADD:
          return (io.grpc.stub.StreamObserver<Req>) serviceImpl.bulkAdd(
              (io.grpc.stub.StreamObserver<bloomsmith.v1.BulkAddResponse>) responseObserver);
        case METHODID_SUBSCRIBE:
          return (io.grpc.stub.StreamObserver<Req>) serviceImpl.subscribe(
              (io.grpc.stub.StreamObserver<bloomsmith.v1.SubscribeResponse>) responseObserver);
        case METHODID_IMPORT_FILTER:
          return (io.grpc.stub.StreamObserver<Req>) serviceImpl.importFilter(
              (io.grpc.stub.StreamObserver<bloomsmith.v1.ImportFilterResponse>) responseObserver);
        default:
          throw new AssertionError();
      }
    }
  }

  public static final io.grpc.ServerServiceDefinition bindService(AsyncService service) {
    return io.grpc.ServerServiceDefinition.builder(getServiceDescriptor())
        .addMethod(
          getCreateFilterMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.CreateFilterRequest,
              bloomsmith.v1.CreateFilterResponse>(
                service, METHODID_CREATE_FILTER)))
        .addMethod(
          getGetFilterMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.GetFilterRequest,
              bloomsmith.v1.GetFilterResponse>(
                service, METHODID_GET_FILTER)))
        .addMethod(
          getListFiltersMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.ListFiltersRequest,
              bloomsmith.v1.ListFiltersResponse>(
                service, METHODID_LIST_FILTERS)))
        .addMethod(
          getUpdateFilterMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.UpdateFilterRequest,
              bloomsmith.v1.UpdateFilterResponse>(
                service, METHODID_UPDATE_FILTER)))
        .addMethod(
          getClearFilterMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.ClearFilterRequest,
              bloomsmith.v1.ClearFilterResponse>(
                service, METHODID_CLEAR_FILTER)))
        .addMethod(
          getDeleteFilterMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.DeleteFilterRequest,
              bloomsmith.v1.DeleteFilterResponse>(
                service, METHODID_DELETE_FILTER)))
        .addMethod(
          getRenameFilterMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.RenameFilterRequest,
              bloomsmith.v1.RenameFilterResponse>(
                service, METHODID_RENAME_FILTER)))
        .addMethod(
          getSetTemplateMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.SetTemplateRequest,
              bloomsmith.v1.SetTemplateResponse>(
                service, METHODID_SET_TEMPLATE)))
        .addMethod(
          getListTemplatesMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.ListTemplatesRequest,
              bloomsmith.v1.ListTemplatesResponse>(
                service, METHODID_LIST_TEMPLATES)))
        .addMethod(
          getDeleteTemplateMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.DeleteTemplateRequest,
              bloomsmith.v1.DeleteTemplateResponse>(
                service, METHODID_DELETE_TEMPLATE)))
        .addMethod(
          getAddMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.AddRequest,
              bloomsmith.v1.AddResponse>(
                service, METHODID_ADD)))
        .addMethod(
          getContainsMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.ContainsRequest,
              bloomsmith.v1.ContainsResponse>(
                service, METHODID_CONTAINS)))
        .addMethod(
          getSearchMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.SearchRequest,
              bloomsmith.v1.SearchResponse>(
                service, METHODID_SEARCH)))
        .addMethod(
          getAddStreamMethod(),
          io.grpc.stub.ServerCalls.asyncBidiStreamingCall(
            new MethodHandlers<
              bloomsmith.v1.AddStreamRequest,
              bloomsmith.v1.AddStreamResponse>(
                service, METHODID_ADD_STREAM)))
        .addMethod(
          getContainsStreamMethod(),
          io.grpc.stub.ServerCalls.asyncBidiStreamingCall(
            new MethodHandlers<
              bloomsmith.v1.ContainsStreamRequest,
              bloomsmith.v1.ContainsStreamResponse>(
                service, METHODID_CONTAINS_STREAM)))
        .addMethod(
          getBulkAddMethod(),
          io.grpc.stub.ServerCalls.asyncClientStreamingCall(
            new MethodHandlers<
              bloomsmith.v1.BulkAddRequest,
              bloomsmith.v1.BulkAddResponse>(
                service, METHODID_BULK_ADD)))
        .addMethod(
          getMergeMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              bloomsmith.v1.MergeRequest,
              bloomsmith.v1.MergeResponse>(
                service, METHODID_MERGE)))
        .addMethod(
          getFollowMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              bloomsmith.v1.FollowRequest,
              bloomsmith.v1.FollowResponse>(
                service, METHODID_FOLLOW)))
        .addMethod(
          getSubscribeMethod(),
          io.grpc.stub.ServerCalls.asyncBidiStreamingCall(
            new MethodHandlers<
              bloomsmith.v1.SubscribeRequest,
              bloomsmith.v1.SubscribeResponse>(
                service, METHODID_SUBSCRIBE)))
        .addMethod(
          getExportFilterMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              bloomsmith.v1.ExportFilterRequest,
              bloomsmith.v1.ExportFilterResponse>(
                service, METHODID_EXPORT_FILTER)))
        .addMethod(
          getImportFilterMethod(),
          io.grpc.stub.ServerCalls.asyncClientStreamingCall(
            new MethodHandlers<
              bloomsmith.v1.ImportFilterRequest,
              bloomsmith.v1.ImportFilterResponse>(
                service, METHODID_IMPORT_FILTER)))
        .build();
  }

  private static abstract class FilterServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoFileDescriptorSupplier, io.grpc.protobuf.ProtoServiceDescriptorSupplier {
    FilterServiceBaseDescriptorSupplier() {}

    @java.lang.Override
    public com.google.protobuf.Descriptors.FileDescriptor getFileDescriptor() {
      return bloomsmith.v1.FilterServiceProto.getDescriptor();
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.ServiceDescriptor getServiceDescriptor() {
      return getFileDescriptor().findServiceByName("FilterService");
    }
  }

  private static final class FilterServiceFileDescriptorSupplier
      extends FilterServiceBaseDescriptorSupplier {
    FilterServiceFileDescriptorSupplier() {}
  }

  private static final class FilterServiceMethodDescriptorSupplier
      extends FilterServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoMethodDescriptorSupplier {
    private final java.lang.String methodName;

    FilterServiceMethodDescriptorSupplier(java.lang.String methodName) {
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
      synchronized (FilterServiceGrpc.class) {
        result = serviceDescriptor;
        if (result == null) {
          serviceDescriptor = result = io.grpc.ServiceDescriptor.newBuilder(SERVICE_NAME)
              .setSchemaDescriptor(new FilterServiceFileDescriptorSupplier())
              .addMethod(getCreateFilterMethod())
              .addMethod(getGetFilterMethod())
              .addMethod(getListFiltersMethod())
              .addMethod(getUpdateFilterMethod())
              .addMethod(getClearFilterMethod())
              .addMethod(getDeleteFilterMethod())
              .addMethod(getRenameFilterMethod())
              .addMethod(getSetTemplateMethod())
              .addMethod(getListTemplatesMethod())
              .addMethod(getDeleteTemplateMethod())
              .addMethod(getAddMethod())
              .addMethod(getContainsMethod())
              .addMethod(getSearchMethod())
              .addMethod(getAddStreamMethod())
              .addMethod(getContainsStreamMethod())
              .addMethod(getBulkAddMethod())
              .addMethod(getMergeMethod())
              .addMethod(getFollowMethod())
              .addMethod(getSubscribeMethod())
              .addMethod(getExportFilterMethod())
              .addMethod(getImportFilterMethod())
              .build();
        }
      }
    }
    return result;
  }
}
