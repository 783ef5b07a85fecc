//! Values as people type them. Each is taken if it has one meaning, and refused if it has two.

mod count;
mod rate;
mod size;

pub use bloomsmith_client::parse_duration as duration;
pub use count::{bits, count, count_within, limit};
pub use rate::rate;
pub use size::memory;
