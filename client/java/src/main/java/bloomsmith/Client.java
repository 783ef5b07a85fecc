package bloomsmith;

import bloomsmith.v1.CreateFilterRequest;
import bloomsmith.v1.DeleteTemplateRequest;
import bloomsmith.v1.FilterInfo;
import bloomsmith.v1.FilterServiceGrpc;
import bloomsmith.v1.GetFilterRequest;
import bloomsmith.v1.ListFiltersRequest;
import bloomsmith.v1.ListFiltersResponse;
import bloomsmith.v1.ListTemplatesRequest;
import bloomsmith.v1.SearchRequest;
import bloomsmith.v1.SetTemplateRequest;
import bloomsmith.v1.TemplateInfo;
import io.grpc.Channel;
import io.grpc.MethodDescriptor;
import java.time.Duration;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * A connection to a server or a cluster. It is thread-safe, and one is enough for a program.
 *
 * <p>Every failure is a {@link BloomsmithException}. Interrupting a thread cancels its call.
 */
public final class Client implements AutoCloseable {
  private static final int PAGE_SIZE = 1000;

  private final Map<Consistency, Session> sessions;
  private final Session session;

  /** Null if calls have no deadline of their own. */
  private final Duration deadline;

  private Client(Map<Consistency, Session> sessions, Consistency consistency, Duration deadline) {
    this.sessions = sessions;
    this.session = sessions.get(Objects.requireNonNull(consistency));
    this.deadline = deadline;
  }

  /** Connects with the settings of the BLOOMSMITH_* variables. */
  public static Client connect() {
    return builder().connect();
  }

  /** Connects to these addresses, with commas between them. The variables give all else. */
  public static Client connect(String addresses) {
    return builder().server(addresses).connect();
  }

  /** Returns a builder, for settings other than those of the variables. */
  public static ClientBuilder builder() {
    return new ClientBuilder();
  }

  static Client open(Settings settings) {
    var engine = new Engine(settings);
    var sessions = new EnumMap<Consistency, Session>(Consistency.class);
    for (Consistency level : Consistency.values()) {
      sessions.put(level, Session.open(engine, level));
    }
    var client = new Client(sessions, settings.consistency, null);
    try {
      CallLimit.NONE.await(client.session.connection().route());
      return client;
    } catch (BloomsmithException error) {
      client.close();
      throw error;
    }
  }

  /** Returns a view of this client whose calls have this consistency. */
  public Client withConsistency(Consistency consistency) {
    return new Client(sessions, consistency, deadline);
  }

  /** Returns a view of this client that gives each call at most this long, retries included. */
  public Client withDeadline(Duration eachCall) {
    return new Client(sessions, consistency(), Settings.bounded(eachCall));
  }

  /** Returns a handle to a filter, without asking whether it exists. */
  public Filter filter(String name) {
    return new Filter(this, new Target(name));
  }

  /** Returns a search of from 1 to 10,000 filters, without asking whether they exist. */
  public Search searchNames(Iterable<String> names) {
    var request = SearchRequest.newBuilder();
    names.forEach(name -> request.addNames(new Target(name).name));
    return new Search(this, request);
  }

  /** Like {@link #searchNames(Iterable)}. */
  public Search searchNames(String... names) {
    return searchNames(List.of(names));
  }

  /** Returns a search of the filters whose names start with this: up to 10,000. */
  public Search searchPrefix(String prefix) {
    return new Search(this, SearchRequest.newBuilder().setPrefix(Wire.prefix(prefix)));
  }

  /** Creates a filter. If one of that name and spec exists, it keeps its keys. */
  public Filter create(String name, Spec spec) {
    return create(name, spec, new Policy());
  }

  /** Creates a filter with a policy. One of that name and spec keeps its keys and its policy. */
  public Filter create(String name, Spec spec, Policy policy) {
    Filter filter = filter(name);
    var request = CreateFilterRequest.newBuilder().setName(name).setSpec(spec.wire);
    callWriter(FilterServiceGrpc.getCreateFilterMethod(), request.setPolicy(policy.wire).build());
    return filter;
  }

  /** Describes every filter, in the order of their names. */
  public List<FilterInfo> list() {
    return list("");
  }

  /** Describes the filters whose names start with this. */
  public List<FilterInfo> list(String prefix) {
    return list(prefix, limit());
  }

  List<FilterInfo> list(String prefix, CallLimit limit) {
    var request = ListFiltersRequest.newBuilder().setPrefix(prefix).setPageSize(PAGE_SIZE);
    request.setConsistency(consistency().wire);
    List<FilterInfo> filters = new ArrayList<>();
    do {
      var method = FilterServiceGrpc.getListFiltersMethod();
      ListFiltersResponse page = call(method, request.build(), Unary.Patience.SHORT, limit);
      filters.addAll(page.getFiltersList());
      request.setPageToken(page.getNextPageToken());
    } while (!request.getPageToken().isEmpty());
    return filters;
  }

  /**
   * Gives a prefix a template, in place of any that it had. Filters that exist keep their spec and
   * policy, and count against its bounds.
   */
  public TemplateInfo setTemplate(Template template) {
    var request = SetTemplateRequest.newBuilder().setTemplate(template.wire).build();
    return callWriter(FilterServiceGrpc.getSetTemplateMethod(), request).getTemplate();
  }

  /** Describes the templates that may cover a name which starts with this, in order. */
  public List<TemplateInfo> listTemplates(String prefix) {
    var request = ListTemplatesRequest.newBuilder().setPrefix(Wire.prefix(prefix));
    request.setConsistency(consistency().wire);
    var method = FilterServiceGrpc.getListTemplatesMethod();
    return call(method, request.build(), Unary.Patience.SHORT, limit()).getTemplatesList();
  }

  /** Deletes a template, and leaves its filters. */
  public void deleteTemplate(String prefix) {
    var request = DeleteTemplateRequest.newBuilder().setPrefix(Wire.prefix(prefix)).build();
    try {
      callWriter(FilterServiceGrpc.getDeleteTemplateMethod(), request);
    } catch (BloomsmithException error) {
      // An earlier try may have deleted it.
      if (error.kind() != ErrorKind.FILTER_NOT_FOUND || !error.isUncertain()) {
        throw error;
      }
    }
  }

  /**
   * Returns a channel for the generated stubs of bloomsmith.v1. It has this client's TLS and token,
   * and follows its failover, but it retries nothing. Starting a call blocks while the client
   * looks for a replica.
   */
  public Channel channel() {
    return new RawChannel(session.connection());
  }

  /** Fails the calls in progress and frees the connections, for every view and handle too. */
  @Override
  public void close() {
    session.connection().engine.close();
  }

  FilterInfo info(String name, CallLimit limit) {
    var request = GetFilterRequest.newBuilder().setName(name).setConsistency(consistency().wire);
    var method = FilterServiceGrpc.getGetFilterMethod();
    return call(method, request.build(), Unary.Patience.SHORT, limit).getFilter();
  }

  <Q, R> R call(
      MethodDescriptor<Q, R> method, Q request, Unary.Patience patience, CallLimit limit) {
    return new Unary<>(session.connection(), method, patience, limit).call(request);
  }

  /** Makes a change that is safe to repeat. A change always needs a majority. */
  <Q, R> R callWriter(MethodDescriptor<Q, R> method, Q request) {
    Client majority = withConsistency(Consistency.MAJORITY);
    return majority.call(method, request, Unary.Patience.PATIENT, limit());
  }

  Session session() {
    return session;
  }

  /** Starts the clock of a call. */
  CallLimit limit() {
    return CallLimit.after(deadline);
  }

  private Consistency consistency() {
    return session.connection().consistency;
  }
}
