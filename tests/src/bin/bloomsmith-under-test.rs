//! The `bloomsmith` binary. Cargo builds for a test only the binaries of its own package.

fn main() -> std::process::ExitCode {
    bloomsmith::main()
}
