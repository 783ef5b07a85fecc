//! The SDK and the command line through real nginx. Run them with `--ignored`.

mod limits;
mod nginx;
mod restarts;
mod set_up;
