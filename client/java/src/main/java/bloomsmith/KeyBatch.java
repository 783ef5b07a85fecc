package bloomsmith;

import bloomsmith.v1.Batch;
import bloomsmith.v1.PackedKeys;
import com.google.protobuf.UnsafeByteOperations;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** Keys of one type, end to end. It must not change once it has been given to a lane. */
final class KeyBatch {
  private static final int FULL_KEYS = 4096;
  private static final int FULL_BYTES = 256 << 10;

  private byte[] data;
  private int size;
  private int count;
  private boolean hasIntegers;
  private int width;

  /** Null while every key is {@code width} long. */
  private int[] lengths;

  KeyBatch(int expectedBytes) {
    data = new byte[expectedBytes];
  }

  static KeyBatch of(Object key) {
    var batch = new KeyBatch(key instanceof String text ? text.length() : 0);
    batch.add(key);
    return batch;
  }

  static boolean fillsMessage(int keyCount, int bytes) {
    return keyCount >= FULL_KEYS || bytes >= FULL_BYTES;
  }

  int count() {
    return count;
  }

  int size() {
    return size;
  }

  boolean hasIntegers() {
    return hasIntegers;
  }

  boolean isFull() {
    return fillsMessage(count, size);
  }

  /** Copies the key. If that throws, the batch is unchanged. */
  void add(Object key) {
    if (key instanceof String text && !hasIntegers && addAscii(text)) {
      return;
    }
    byte[] bytes = Key.encode(key);
    if (count > 0 && hasIntegers != Key.isInteger(key)) {
      String message = "the keys are both integers and bytes, and a filter takes one type";
      throw new BloomsmithException(ErrorKind.WRONG_KEY_TYPE, message);
    }
    hasIntegers = Key.isInteger(key);
    copy(bytes, bytes.length);
    countKey(bytes.length);
  }

  void append(KeyBatch other) {
    hasIntegers |= other.hasIntegers;
    copy(other.data, other.size);
    for (int i = 0; i < other.count; i++) {
      countKey(other.lengths == null ? other.width : other.lengths[i]);
    }
  }

  Batch toWire() {
    Batch.Builder batch = Batch.newBuilder();
    if (hasIntegers) {
      ByteBuffer integers = ByteBuffer.wrap(data).order(ByteOrder.LITTLE_ENDIAN);
      for (int i = 0; i < count; i++) {
        batch.addInts(integers.getLong());
      }
    } else if (count > 0) {
      batch.setPacked(packed());
    }
    return batch.build();
  }

  private PackedKeys.Builder packed() {
    var packed = PackedKeys.newBuilder().setData(UnsafeByteOperations.unsafeWrap(data, 0, size));
    if (lengths == null) {
      return packed.setWidth(width);
    }
    for (int i = 0; i < count; i++) {
      packed.addLengths(lengths[i]);
    }
    return packed;
  }

  /** Encodes the usual key in place. Returns false, having added nothing, for any other text. */
  @SuppressWarnings("deprecation") // That getBytes is right for ASCII, and allocates nothing.
  private boolean addAscii(String text) {
    int length = text.length();
    int allBits = 0;
    for (int i = 0; i < length; i++) {
      allBits |= text.charAt(i);
    }
    if (allBits >= 0x80) {
      return false;
    }
    reserve(length);
    text.getBytes(0, length, data, size);
    size += length;
    countKey(length);
    return true;
  }

  private void copy(byte[] bytes, int length) {
    reserve(length);
    System.arraycopy(bytes, 0, data, size, length);
    size += length;
  }

  private void reserve(int more) {
    if (more > data.length - size) {
      data = Arrays.copyOf(data, Math.max(size + more, 2 * data.length));
    }
  }

  private void countKey(int length) {
    if (count == 0) {
      width = length;
    }
    // On the wire a width of 0 means "none", so empty keys need lengths.
    if (lengths == null && (length != width || length == 0)) {
      lengths = new int[count + 1];
      Arrays.fill(lengths, width);
    }
    if (lengths != null) {
      if (count == lengths.length) {
        lengths = Arrays.copyOf(lengths, 2 * count);
      }
      lengths[count] = length;
    }
    count++;
  }
}
