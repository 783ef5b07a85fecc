//! The filter crate against other crates, the memory's own speed, and itself on two threads.

use std::time::Instant;

use anyhow::{Result, anyhow};
use bloomsmith_filter::{Filter, Spec};
use fastbloom::AtomicBloomFilter as Fastbloom;
use memmap2::{Advice, MmapMut};
use prefetch_index::prefetch_index;
use sbbf_rs_safe::Filter as Sbbf;

use super::crates::{Peer, our_pass};
use crate::Bench;
use crate::keys::{Key, Keys};
use crate::machine::{Cores, Pinned};
use crate::measure::{Pass, RATE, Samples, US, Work};
use crate::report::{Comparison, Target, Unit, count};

const TWO_THREADS: &str = "bloomsmith, two threads";
const FLOOR: &str = "one prefetched random cache line";
const MOST_QUERIES: usize = 10_000_000;
const LINE_BYTES: usize = 64;

struct Case {
    capacity: usize,
    fastbloom: Target,
    /// For adds, and for queries.
    sbbf: [Target; 2],
    floor: [Target; 2],
    two_threads: Target,
}

pub fn run(bench: &Bench) -> Result<()> {
    let _pinned = Pinned::this_thread(bench.cores.client)?;
    let small = Case {
        capacity: 1_000_000,
        fastbloom: Target::Faster(2.0),
        sbbf: [0.8, 1.0].map(Target::Faster),
        floor: [Target::None; 2],
        two_threads: Target::None,
    };
    let large = Case {
        capacity: bench.size(100_000_000, 4_000_000),
        fastbloom: Target::Faster(5.0),
        sbbf: [Target::Faster(2.0); 2],
        floor: [1.9, 1.35].map(Target::Within),
        two_threads: Target::Faster(1.7),
    };
    [small, large].iter().try_for_each(|case| report(bench, case, &measure(bench, case.capacity)?))
}

fn measure(bench: &Bench, capacity: usize) -> Result<Samples> {
    let keys = Keys::random(capacity, capacity.min(MOST_QUERIES));
    let spec = Spec::capacity(capacity as u64, RATE);
    let mut samples = Samples::default();
    for _ in 0..bench.runs {
        let filter = Filter::new(spec)?;
        for work in Work::ALL {
            samples.record_pass(work, US, our_pass(&filter, work, work.keys(&keys))?, RATE)?;
        }
        measure_peer::<Fastbloom>(&mut samples, &keys)?;
        measure_peer::<Sbbf>(&mut samples, &keys)?;
        measure_floor(&mut samples, filter.size_bytes() as usize, keys.absent.len())?;

        let filter = Filter::new(spec)?;
        for work in Work::ALL {
            let pass = on_two_threads(bench.cores, &filter, work, work.keys(&keys))?;
            samples.record_pass(work, TWO_THREADS, pass, RATE)?;
        }
    }
    Ok(samples)
}

fn measure_peer<P: Peer>(samples: &mut Samples, keys: &Keys) -> Result<()> {
    for (hash_first, way) in [(false, "key by key"), (true, "hashes first")] {
        let mut peer = P::with_capacity(keys.present.len());
        let who = format!("{} ({way})", P::NAME);
        for work in Work::ALL {
            samples.record_pass(work, &who, peer.pass(work, work.keys(keys), hash_first)?, RATE)?;
        }
    }
    Ok(())
}

/// Reads one byte from random lines of huge pages, with no key and no hash.
fn measure_floor(samples: &mut Samples, bytes: usize, touches: usize) -> Result<()> {
    let mut memory = MmapMut::map_anon(bytes)?;
    // Only advice, as it is for our filters.
    let _ = memory.advise(Advice::HugePage);
    memory.fill(1);
    let (lines, _) = std::hint::black_box(&memory[..]).as_chunks::<LINE_BYTES>();
    let mut rng = fastrand::Rng::with_seed(1);
    for ahead in [32, 64, 128] {
        let mut pending = vec![0; ahead];
        let mut sum = 0;
        let start = Instant::now();
        for _ in 0..touches / ahead {
            for line in &mut pending {
                sum += usize::from(lines[*line][0]);
                *line = ((u128::from(rng.u64(..)) * lines.len() as u128) >> 64) as usize;
                prefetch_index(lines, *line);
            }
        }
        // Each byte is 1, so the sum counts the touches and keeps them from being optimized away.
        let seconds = Pass::since(start, sum, sum).seconds_a_key();
        samples.record("touch", &format!("{FLOOR} ({ahead} ahead)"), seconds);
    }
    Ok(())
}

fn on_two_threads(cores: Cores, filter: &Filter, work: Work, keys: &[Key]) -> Result<Pass> {
    let half = |keys| our_pass(filter, work, keys).map(|pass| pass.yes);
    let (first, second) = keys.split_at(keys.len() / 2);
    let start = Instant::now();
    let yes = std::thread::scope(|scope| {
        let other = Pinned::this_thread(cores.server).map(|_pinned| scope.spawn(|| half(first)))?;
        let own = half(second)?;
        anyhow::Ok(own + other.join().map_err(|_| anyhow!("a thread panicked"))??)
    })?;
    Ok(Pass::since(start, keys.len(), yes))
}

fn report(bench: &Bench, case: &Case, samples: &Samples) -> Result<()> {
    let keys = count(case.capacity);
    let title = format!("Nanoseconds a key, hashing included: {keys} 16-byte keys at 1%.");
    let table = Comparison::start(bench, title, Unit::Nanoseconds);
    for work in Work::ALL {
        let ours = samples.best(work, US)?;
        let kind = usize::from(work != Work::Add);
        table.row(work, ours, samples.best(work, Fastbloom::NAME)?, case.fastbloom);
        table.row(work, ours, samples.best(work, Sbbf::NAME)?, case.sbbf[kind]);
        table.row(work, ours, samples.best("touch", FLOOR)?, case.floor[kind]);
    }
    for work in Work::ALL {
        let two = samples.best(work, TWO_THREADS)?;
        let one = samples.best(work, US)?;
        table.row(format!("{work}, two threads"), two, one, case.two_threads);
    }
    Ok(())
}
