//! `backup` and `restore`. docs/backup.md has the layout and the promises.

mod bucket;
mod bucket_error;
mod concurrency;
mod dated;
mod directory;
mod draft;
mod index;
mod listing;
mod location;
mod restore;
mod rules;
mod save;

pub use restore::restore;
pub use save::save;
