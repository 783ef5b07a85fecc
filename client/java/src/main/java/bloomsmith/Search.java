package bloomsmith;

import bloomsmith.v1.SearchRequest;
import java.time.Duration;
import java.util.Collections;

/**
 * Asks many filters for the same keys, which are of the types that a {@link Filter} takes. It is
 * immutable, and looks its filters up anew for each batch of up to 1,000 keys.
 */
public final class Search {
  private final Client client;

  /** All but the keys and the consistency. */
  private final SearchRequest wire;

  Search(Client client, SearchRequest.Builder wire) {
    this.client = client;
    this.wire = wire.build();
  }

  /** Returns a search that only says whether any filter may have each key, and not which. */
  public Search anyOnly() {
    return new Search(client, wire.toBuilder().setAnyOnly(true));
  }

  /**
   * Returns a search that passes over names that mean no filter, and takes a prefix that matches
   * none. Otherwise those are {@link ErrorKind#FILTER_NOT_FOUND}, unless a template covers them.
   */
  public Search allowMissing() {
    return new Search(client, wire.toBuilder().setAllowMissing(true));
  }

  /** Returns a search whose calls have this consistency. */
  public Search withConsistency(Consistency consistency) {
    return new Search(client.withConsistency(consistency), wire.toBuilder());
  }

  /** Returns a search that gives each call at most this long, retries included. */
  public Search withDeadline(Duration eachCall) {
    return new Search(client.withDeadline(eachCall), wire.toBuilder());
  }

  /** Asks for a text key. */
  public Found find(String key) {
    return findOne(key);
  }

  /** Asks for a binary key. */
  public Found find(byte[] key) {
    return findOne(key);
  }

  /** Asks for an integer key. */
  public Found find(long key) {
    return findOne(key);
  }

  /** Asks for a composite key. */
  public Found find(Key key) {
    return findOne(key);
  }

  /** Asks for any number of keys, and answers for each in order. */
  public FoundAll findAll(Iterable<?> keys) {
    try (var call = new SearchCall(client, wire)) {
      return call.run(keys);
    }
  }

  private Found findOne(Object key) {
    FoundAll all = findAll(Collections.singleton(key));
    return new Found(
        all.maybe().get(0),
        all.filters().get(0),
        all.missing(),
        all.filterCount(),
        all.estimatedFpRate());
  }
}
