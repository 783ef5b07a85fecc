package bloomsmith;

import java.util.AbstractList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.RandomAccess;

/** The answers of a call, read from the bitmaps of its replies. It cannot be changed. */
final class AnswerList<A> extends AbstractList<A> implements RandomAccess {
  private final Op<?, ?, A> op;
  private final List<Reply> replies;

  /** The index of each reply's first answer. */
  private final int[] starts;

  private final int size;

  /** The reply that was last read. Threads may race on it, since it is only a guess. */
  private int recent;

  AnswerList(Op<?, ?, A> op, List<Reply> replies) {
    this.op = op;
    this.replies = replies;
    starts = new int[replies.size() + 1];
    for (int i = 0; i < replies.size(); i++) {
      starts[i + 1] = Math.addExact(starts[i], replies.get(i).count());
    }
    size = starts[replies.size()];
  }

  @Override
  public A get(int index) {
    Objects.checkIndex(index, size);
    int at = recent;
    if (index < starts[at] || index >= starts[at + 1]) {
      int found = Arrays.binarySearch(starts, index);
      at = found >= 0 ? found : -found - 2;
      recent = at;
    }
    return op.answer(replies.get(at), index - starts[at]);
  }

  @Override
  public int size() {
    return size;
  }
}
