package bloomsmith;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.UnknownHostException;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One HOST:PORT of those that a client was given. An IPv6 host keeps its brackets. */
record Address(String host, int port) {
  private static final Pattern FORM =
      Pattern.compile("(?:https?://)?([\\w.-]+|\\[[\\p{XDigit}:.]+]):(\\d{1,5})/*");

  static List<Address> parseAll(String list) {
    return Arrays.stream(list.split(",", -1)).map(Address::parse).distinct().toList();
  }

  private static Address parse(String text) {
    Matcher parts = FORM.matcher(text.strip());
    if (!parts.matches() || Integer.parseInt(parts.group(2)) > 65535) {
      String message = "the address \"" + text + "\" is not HOST:PORT or http[s]://HOST:PORT";
      throw new BloomsmithException(ErrorKind.INVALID_ADDRESS, message);
    }
    return new Address(parts.group(1), Integer.parseInt(parts.group(2)));
  }

  /** Returns a candidate for each DNS record. */
  List<Candidate> resolve(boolean isOnlyAddress) throws UnknownHostException {
    List<InetAddress> records = List.of(InetAddress.getAllByName(host));
    // One record of each family, as localhost has, is one server.
    long families = records.stream().map(Object::getClass).distinct().count();
    boolean hasOthers = !isOnlyAddress || records.size() > families;
    return records.stream()
        .map(ip -> new Candidate(this, new InetSocketAddress(ip, port), hasOthers))
        .toList();
  }

  @Override
  public String toString() {
    return host + ":" + port;
  }
}
