//! What a writer decides, and every replica applies in the same order.

use serde::{Deserialize, Serialize};

use super::Catalog;
use super::claims::{ClaimChange, Claims};
use super::command::Command;
use super::moment::Moment;
use super::name::Uid;

/// Names a filter or a file that is ready for a change. For a create or an import, it is the uid
/// of the filter.
pub type PreparedId = uuid::Uuid;

/// Commands that are applied together must not share a name, and one on a template goes alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// A create takes the filter that was prepared under its uid, if there is one.
    Command(Command),
    /// A replica that lacks the prepared file gets the bits by repair.
    Merge {
        uid: Uid,
        prepared: PreparedId,
    },
    Claim(ClaimChange),
    /// The time of the commands that follow.
    Time(Moment),
    /// Replaces all that was agreed before.
    Adopt {
        catalog: Catalog,
        claims: Claims,
    },
}

impl Change {
    /// Whether it is a command that an add sends, or the time that goes with one.
    pub(crate) fn is_for_adds(&self) -> bool {
        match self {
            Self::Command(command) => command.is_for_adds(),
            change => matches!(change, Self::Time(_)),
        }
    }
}
