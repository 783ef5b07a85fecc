package bloomsmith;

import java.util.List;

/**
 * What a {@link Search} found for one key. Its lists cannot be changed.
 *
 * @param maybe false if none of the filters has the key
 * @param filters those that may have it, in byte order, or none with {@link Search#anyOnly}
 * @param missing the names that mean no filter, in byte order
 * @param filterCount how many filters were asked
 * @param estimatedFpRate the chance that a key which none of them has gets "maybe" from some
 */
public record Found(
    boolean maybe,
    List<String> filters,
    List<String> missing,
    int filterCount,
    double estimatedFpRate) {}
