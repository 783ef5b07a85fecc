package bloomsmith;

/** One call's share of a reply: {@code count} bits of the bitmap, from {@code offset} on. */
record Reply(byte[] bitmap, int offset, int count, boolean isUncertain, double excessRate) {
  Reply share(int start, int length) {
    return new Reply(bitmap, start, length, isUncertain, excessRate);
  }

  boolean isSet(int index) {
    int bit = offset + index;
    return (bitmap[bit >> 3] >> (bit & 7) & 1) != 0;
  }

  Added added(int index) {
    if (isSet(index)) {
      return Added.NEW;
    }
    return isUncertain ? Added.UNKNOWN : Added.SEEN;
  }

  int setCount() {
    int set = 0;
    for (int i = 0; i < count; i++) {
      set += isSet(i) ? 1 : 0;
    }
    return set;
  }
}
