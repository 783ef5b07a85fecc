package bloomsmith;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** A composite key, with the same bytes as a tuple has in the other client libraries. */
public final class Key {
  final byte[] bytes;

  private Key(byte[] bytes) {
    this.bytes = bytes;
  }

  /** Joins parts, each of which is text, bytes, an integer or another composite key. */
  public static Key of(Object first, Object second, Object... more) {
    var parts = new ArrayList<Object>(Arrays.asList(first, second));
    Collections.addAll(parts, more);
    List<byte[]> encoded = parts.stream().map(Key::encode).toList();
    int size = encoded.stream().mapToInt(part -> Integer.BYTES + part.length).sum();
    ByteBuffer joined = littleEndian(size);
    encoded.forEach(part -> joined.putInt(part.length).put(part));
    return new Key(joined.array());
  }

  static boolean isInteger(Object key) {
    return key instanceof Long
        || key instanceof Integer
        || key instanceof Short
        || key instanceof Byte
        || key instanceof BigInteger;
  }

  /** Returns the bytes of any key. Those of an integer are 8, little-endian. */
  static byte[] encode(Object key) {
    if (key instanceof String text) {
      return utf8(text);
    }
    if (key instanceof byte[] raw) {
      return raw;
    }
    if (key instanceof Key composite) {
      return composite.bytes;
    }
    if (key instanceof BigInteger big && big.bitLength() > (big.signum() < 0 ? 63 : 64)) {
      throw invalid("an integer key does not fit 64 bits");
    }
    if (isInteger(key)) {
      return littleEndian(Long.BYTES).putLong(((Number) key).longValue()).array();
    }
    String type = key == null ? "null" : key.getClass().getName();
    throw invalid("a key is a String, a byte[], an integer or a Key, not " + type);
  }

  /** Java encodes such a character as "?", which would make different texts equal. */
  static boolean hasLoneSurrogate(String text) {
    for (int at = 0; at < text.length(); ) {
      int point = text.codePointAt(at);
      if (point >= Character.MIN_SURROGATE && point <= Character.MAX_SURROGATE) {
        return true;
      }
      at += Character.charCount(point);
    }
    return false;
  }

  private static byte[] utf8(String text) {
    if (hasLoneSurrogate(text)) {
      throw invalid("a key has a lone surrogate, which UTF-8 cannot encode");
    }
    return text.getBytes(StandardCharsets.UTF_8);
  }

  private static ByteBuffer littleEndian(int size) {
    return ByteBuffer.allocate(size).order(ByteOrder.LITTLE_ENDIAN);
  }

  private static BloomsmithException invalid(String message) {
    return new BloomsmithException(ErrorKind.INVALID_REQUEST, message);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Key key && Arrays.equals(bytes, key.bytes);
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(bytes);
  }
}
