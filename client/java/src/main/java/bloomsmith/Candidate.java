package bloomsmith;

import java.net.InetSocketAddress;

/** One DNS record of one address, and whether the client knows of another replica. */
record Candidate(Address address, InetSocketAddress socket, boolean hasOthers) {
  @Override
  public String toString() {
    String ip = socket.getAddress().getHostAddress();
    boolean isLiteral = address.host().equals(ip) || address.host().startsWith("[");
    return isLiteral ? address.toString() : address + " (" + ip + ")";
  }
}
