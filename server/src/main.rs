//! The `bloomsmith` command.

fn main() -> std::process::ExitCode {
    bloomsmith::main()
}
