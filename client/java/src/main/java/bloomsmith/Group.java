package bloomsmith;

import bloomsmith.v1.Batch;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;

/** The calls of one message. They agree on the filter, the type of key and being a retry. */
final class Group {
  final List<Call> calls = new ArrayList<>();
  private int keyCount;
  private int bytes;

  /** Takes calls from the front of {@code waiting} to fill at most so many messages. */
  static List<Group> gather(Deque<Call> waiting, int freeMessages, boolean keepsOrder) {
    List<Group> groups = new ArrayList<>();
    for (Call call; (call = waiting.poll()) != null; ) {
      if (call.isDone()) {
        continue;
      }
      Group group = find(groups, call, keepsOrder);
      if (group == null) {
        if (groups.size() == freeMessages) {
          waiting.addFirst(call);
          break;
        }
        group = new Group();
        groups.add(group);
      }
      group.join(call);
    }
    return groups;
  }

  private static Group find(List<Group> groups, Call call, boolean keepsOrder) {
    int earliest = keepsOrder ? Math.max(0, groups.size() - 1) : 0;
    for (int i = groups.size() - 1; i >= earliest; i--) {
      if (groups.get(i).takes(call)) {
        return groups.get(i);
      }
    }
    return null;
  }

  Call first() {
    return calls.get(0);
  }

  Batch toWire() {
    if (calls.size() == 1) {
      return first().batch.toWire();
    }
    var joined = new KeyBatch(bytes);
    calls.forEach(call -> joined.append(call.batch));
    return joined.toWire();
  }

  boolean isAnsweredBy(Reply reply) {
    return reply.bitmap().length == (keyCount + 7) / 8;
  }

  void answer(Reply reply, boolean isAdd) {
    int offset = 0;
    for (Call call : calls) {
      if (isAdd && call.target.excessRate != reply.excessRate()) {
        call.target.excessRate = reply.excessRate();
      }
      call.complete(reply.share(offset, call.batch.count()));
      offset += call.batch.count();
    }
  }

  private boolean takes(Call call) {
    Call first = first();
    if (first.mustGoAlone || call.mustGoAlone) {
      return false;
    }
    if (call.batch.isFull() || KeyBatch.fillsMessage(keyCount, bytes)) {
      return false;
    }
    return first.batch.hasIntegers() == call.batch.hasIntegers()
        && (first.batch.count() == 0) == (call.batch.count() == 0)
        && first.isRetry == call.isRetry
        && first.target.name.equals(call.target.name);
  }

  private void join(Call call) {
    calls.add(call);
    keyCount += call.batch.count();
    bytes += call.batch.size();
  }
}
