package example;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import bloomsmith.v1.Batch;
import bloomsmith.v1.PackedKeys;
import com.google.protobuf.ByteString;
import com.google.protobuf.UnsafeByteOperations;
import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/** Keys on their way to the server, and answers on their way back. */
final class Keys {
  private static final int BATCH_BYTES = 64 << 10;
  private static final String BYTE_ORDER_MARK = "\357\273\277";

  private Keys() {}

  /** Opens a file as Latin-1, which keeps every byte as it is. */
  static BufferedReader open(Path path) throws IOException {
    BufferedReader lines = Files.newBufferedReader(path, ISO_8859_1);
    lines.mark(BYTE_ORDER_MARK.length());
    char[] start = new char[BYTE_ORDER_MARK.length()];
    if (lines.read(start) < start.length || !BYTE_ORDER_MARK.equals(new String(start))) {
      lines.reset();
    }
    return lines;
  }

  /** Makes a key of each line that is not empty. The batch is empty at the end of the file. */
  static List<byte[]> readBatch(BufferedReader lines) throws IOException {
    List<byte[]> batch = new ArrayList<>();
    String line;
    for (int size = 0; size < BATCH_BYTES && (line = lines.readLine()) != null; ) {
      if (!line.isEmpty()) {
        batch.add(line.getBytes(ISO_8859_1));
        size += line.length() + 1;
      }
    }
    return batch;
  }

  static Batch pack(List<byte[]> keys) {
    int width = keys.isEmpty() ? 0 : keys.get(0).length;
    int size = 0;
    for (byte[] key : keys) {
      size += key.length;
      width = key.length == width ? width : 0;
    }
    byte[] data = new byte[size];
    int at = 0;
    for (byte[] key : keys) {
      System.arraycopy(key, 0, data, at, key.length);
      at += key.length;
    }
    // Wrapping saves a copy, and is safe since nothing writes to the array again.
    var packed = PackedKeys.newBuilder().setData(UnsafeByteOperations.unsafeWrap(data));
    if (width == 0) {
      keys.forEach(key -> packed.addLengths(key.length));
    }
    return Batch.newBuilder().setPacked(packed.setWidth(width)).build();
  }

  /** A bitmap has the bit order of a BitSet. */
  static BitSet unpack(ByteString bitmap) {
    return BitSet.valueOf(bitmap.toByteArray());
  }
}
