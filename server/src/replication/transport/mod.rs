//! The connections to other replicas. They are found by greeting addresses, and from then on known
//! by their ids, so a replica may move and an address may change hands.

mod backlog;
mod contact;
mod dialer;
mod links;
mod ordered_stream;
mod remote_clock;

pub(crate) use backlog::{Delivery, Era, Lacking};
pub(crate) use contact::{Contact, OwnSide};
pub(crate) use dialer::{Addressing, Dialer, Envelope, GreetingReply};
pub(crate) use links::Links;
pub(crate) use remote_clock::{Skew, micros_since_epoch};
