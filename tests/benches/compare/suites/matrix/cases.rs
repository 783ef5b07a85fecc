//! The rows of the matrix. Most differ from the headline case in one thing.

use std::time::Duration;

use bloomsmith_client::{Funnel, KeyType, Spec};

use crate::Bench;
use crate::deployment::{Guard, Setup};
use crate::keys::BATCH;
use crate::measure::Shape;

/// Short, so that a run can put keys in every slot first.
pub const WINDOW: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    Windowed,
    Guava,
}

#[derive(Clone, Copy, PartialEq)]
pub enum KeyKind {
    Random,
    Integers,
    Uuids,
    Paths,
    Long,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub shape: Shape,
    pub kind: Kind,
    pub key_kind: KeyKind,
    pub setup: Setup,
    /// The size that both clients are given. Without one we use the usual, and RedisBloom its best.
    pub batch: Option<usize>,
    /// Keys added before the timing, so that RedisBloom has touched its pages.
    pub warm_up: usize,
    /// Keys in each timed add.
    pub adds: usize,
    /// Keys in each timed query.
    pub queries: usize,
    /// Whether to time export, import, merge and restart too.
    pub moves: bool,
}

impl Case {
    pub fn spec(&self) -> Spec {
        let spec = Spec::capacity(self.shape.capacity as u64).fp_rate(self.shape.rate);
        match (self.kind, self.key_kind) {
            (Kind::Windowed, _) => spec.window(WINDOW),
            (Kind::Guava, _) => spec.guava(Funnel::Bytes),
            (Kind::Plain, KeyKind::Integers) => spec.key_type(KeyType::Int64),
            (Kind::Plain, _) => spec,
        }
    }

    /// A bulk add chooses its own batches, and fills one filter.
    pub fn has_bulk_add(&self) -> bool {
        self.batch.is_none()
    }
}

pub fn all(bench: &Bench) -> Vec<Case> {
    let size = |full: usize| bench.size(full, full / 20);
    let headline = Case {
        name: "Headline",
        shape: Shape::usual(size(100_000_000)),
        kind: Kind::Plain,
        key_kind: KeyKind::Random,
        setup: Setup::PLAIN,
        batch: None,
        warm_up: size(500_000),
        adds: size(2_000_000),
        queries: size(2_000_000),
        moves: false,
    };
    let filter = |name, shape| Case { name, shape, moves: true, ..headline };
    let sized = |name, capacity| {
        let Case { warm_up, adds, shape, .. } = headline;
        let shape = Shape { capacity, ..shape };
        let warm_up = warm_up.min(capacity / 10);
        let adds = adds.min(capacity / 5 * 2);
        Case { warm_up, adds, ..filter(name, shape) }
    };
    let rate = |name, rate| filter(name, Shape { rate, ..headline.shape });
    let kind = |name, kind| Case { kind, ..filter(name, headline.shape) };
    let keys = |name, key_kind| Case { name, key_kind, ..headline };
    let fewer = |case: Case, keys| Case { adds: size(keys), queries: size(keys), ..case };
    let batch = |name, batch| Case { name, batch: Some(batch), ..headline };
    let set_up = |name, is_replicated, guard| Case {
        name,
        setup: Setup { is_replicated, guard },
        ..headline
    };
    let full = |name, kind, capacity| {
        let shape = Shape::usual(size(capacity));
        Case { name, kind, shape, warm_up: shape.capacity - 2 * headline.adds, ..headline }
    };

    let grown = Shape { grows: true, ..Shape::usual(size(100_000)) };
    let small = Shape { filters: size(10_000), ..Shape::usual(2 * BATCH) };
    let small = Case { batch: Some(BATCH), warm_up: 0, ..filter("10,000 small filters", small) };
    vec![
        filter(headline.name, headline.shape),
        // Too few keys to share out among RedisBloom's batch sizes.
        Case { batch: Some(4000), ..sized("Capacity 10K", 10_000) },
        sized("Capacity 1M", 1_000_000),
        sized("Capacity 1B", size(1_000_000_000)),
        full("Full, 40M", Kind::Plain, 40_000_000),
        rate("Rate 1e-4", 1e-4),
        rate("Rate 1e-7", 1e-7),
        Case { warm_up: size(3_200_000), ..fewer(filter("Grown 50-fold", grown), 1_000_000) },
        kind("Windowed", Kind::Windowed),
        full("Windowed and full, 24M", Kind::Windowed, 24_000_000),
        kind("Guava", Kind::Guava),
        fewer(small, 10_000_000),
        keys("Integers", KeyKind::Integers),
        keys("UUIDs", KeyKind::Uuids),
        keys("Real paths", KeyKind::Paths),
        Case { warm_up: size(100_000), ..fewer(keys("Keys of 1 KiB", KeyKind::Long), 200_000) },
        fewer(batch("Batches of 1", 1), 300_000),
        fewer(batch("Batches of 10", 10), 1_000_000),
        batch("Batches of 100", 100),
        batch("Batches of 1,000", 1000),
        batch("Batches of 10,000", 10_000),
        set_up("TLS and a token", false, Guard::Tls),
        set_up("Behind nginx", false, Guard::Nginx),
        set_up("A tenant", false, Guard::Tenant),
        set_up("Three replicas", true, Guard::None),
        Case { kind: Kind::Windowed, ..set_up("Deployed", true, Guard::Tls) },
    ]
}
