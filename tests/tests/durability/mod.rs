//! The durable store, on a simulated disk and in real processes.

mod damage;
mod failing_disk;
mod flips;
mod golden;
mod kills;
mod layout;
mod machine;
mod model;
mod parsers;
mod power_cuts;
mod processes;
mod space;
mod upgrade;
mod workload;

/// A number from the environment, with which to run a test for longer or differently.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn first_seed() -> u64 {
    setting("DURABILITY_SEED", 0)
}

/// By default, `count` of them.
fn seeds(count: u64) -> std::ops::Range<u64> {
    first_seed()..first_seed() + count * setting("DURABILITY_SCALE", 1)
}

#[track_caller]
fn assert_says(message: impl ToString, phrases: &[&str]) {
    let message = message.to_string();
    phrases.iter().for_each(|it| assert!(message.contains(it), "no {it:?} in: {message}"));
}
