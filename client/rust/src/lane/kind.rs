//! The kinds of lane.

/// What a lane asks of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Add,
    AddWithoutAnswers,
    Contains,
}

/// How a lane's calls relate to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Calls are unrelated: they may share a message, and each fails alone.
    Shared,
    /// Calls are one sequence: neighbours may share a message, and the first failure ends it.
    Private,
    /// It has one call, which a shared lane has set aside, and ends with that.
    Aside,
}
