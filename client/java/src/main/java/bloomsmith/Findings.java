package bloomsmith;

import bloomsmith.v1.SearchMatch;
import bloomsmith.v1.SearchResponse;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.SortedSet;
import java.util.TreeSet;

/** Joins the replies to the batches of a search. */
final class Findings {
  private final List<Boolean> maybe = new ArrayList<>();
  private final List<List<String>> filters = new ArrayList<>();
  private final SortedSet<String> missing = new TreeSet<>();
  private int filterCount;
  private double rate;

  /** Takes the reply for the next keys. */
  void append(SearchResponse reply) {
    for (int key = 0; key < reply.getMaybeCount(); key++) {
      maybe.add(reply.getMaybe(key));
      filters.add(reply.getMaybe(key) ? namesWith(key, reply.getMatchesList()) : List.of());
    }
    missing.addAll(reply.getMissingList());
    filterCount = Math.max(filterCount, reply.getFilterCount());
    rate = Math.max(rate, reply.getEstimatedFpRate());
  }

  FoundAll result() {
    return new FoundAll(
        Collections.unmodifiableList(maybe),
        Collections.unmodifiableList(filters),
        List.copyOf(missing),
        filterCount,
        rate);
  }

  private static List<String> namesWith(int key, List<SearchMatch> matches) {
    List<String> names = new ArrayList<>();
    for (SearchMatch match : matches) {
      if ((match.getMaybeBitmap().byteAt(key / 8) >> (key % 8) & 1) == 1) {
        names.add(match.getName());
      }
    }
    return List.copyOf(names);
  }
}
