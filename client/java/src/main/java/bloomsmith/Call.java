package bloomsmith;

import java.util.concurrent.CompletableFuture;

/** One caller's batch and its future reply. Cancelling withdraws it, unless it has been sent. */
final class Call extends CompletableFuture<Reply> {
  final Target target;
  final KeyBatch batch;

  /** The lane's counts when it took the call. These and the fields below are the loop's. */
  long sinceTicks;

  long sinceBreaks;

  /** It may have been applied already. */
  boolean isRetry;

  /** It must have a message to itself. */
  boolean mustGoAlone;

  Call(Target target, KeyBatch batch) {
    this.target = target;
    this.batch = batch;
  }

  /** Returns whether it has failed, and certainly changed nothing. */
  boolean isRefused() {
    return handle((reply, error) -> error instanceof BloomsmithException it && !it.isUncertain())
        .getNow(false);
  }

  /** Whatever ended it, what counts is whether any try may have reached a filter. */
  void fail(BloomsmithException error) {
    completeExceptionally(error.withUncertainty(isRetry));
  }
}
