package bloomsmith;

import java.util.List;

/**
 * A {@link Found} with a {@code maybe} and {@code filters} for each key, in order. If the filters
 * change between batches, it has every name that was missing for one, and the highest count and
 * rate.
 */
public record FoundAll(
    List<Boolean> maybe,
    List<List<String>> filters,
    List<String> missing,
    int filterCount,
    double estimatedFpRate) {}
