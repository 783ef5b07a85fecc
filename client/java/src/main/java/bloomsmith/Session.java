package bloomsmith;

/** A connection, with the two lanes that all small calls at its consistency share. */
record Session(Connection connection, Lane adds, Lane queries) {
  static Session open(Engine engine, Consistency consistency) {
    var connection = new Connection(engine, consistency);
    var adds = new Lane(connection, Op.ADD, false);
    return new Session(connection, adds, new Lane(connection, Op.CONTAINS, false));
  }

  Lane sharedLane(Op<?, ?, ?> op) {
    return op == Op.ADD ? adds : queries;
  }

  Lane privateLane(Op<?, ?, ?> op) {
    return new Lane(connection, op, true);
  }
}
