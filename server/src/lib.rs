//! The bloomsmith server.

/// Runs the `bloomsmith` command.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
