//! Measuring a false-positive rate.
//!
//! At a true rate `p`, the hits among `q` absent keys are a Poisson count with the mean `pq`, or
//! vary less than one. A count fails if one so far out has a chance below 0.135%, which is three
//! standard deviations, and that is the only tolerance. Nothing is allowed for the luck of the keys
//! added, so small filters, whose rate varies from one key set to the next, are measured many at a
//! time.

use bloomsmith_filter::Filter;

use super::keys::{ABSENT, Keys, count};

const THREE_DEVIATIONS: f64 = 0.00135;

/// The answers to queries for absent keys.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measured {
    pub hits: u64,
    pub queries: u64,
}

impl Measured {
    /// Shares about `queries` queries out among filters that hash alike.
    pub fn of(filters: &[Filter], keys: Keys, queries: u64) -> Self {
        let each = queries.div_ceil(filters.len() as u64);
        let mut hits = 0;
        for batch in keys.batches(filters[0].spec(), ABSENT..ABSENT + each) {
            hits += filters.iter().map(|filter| count(filter.contains_hashes(&batch))).sum::<u64>();
        }
        Self { hits, queries: each * filters.len() as u64 }
    }

    pub fn of_one(filter: &Filter, queries: u64) -> Self {
        Self::of(std::slice::from_ref(filter), Keys::of(filter.spec()), queries)
    }

    /// For a filter of integers whose bases hash in other ways.
    pub fn of_stack(filter: &Filter, queries: u64) -> Self {
        Self { hits: count(filter.contains_all(ABSENT..ABSENT + queries).unwrap()), queries }
    }

    pub fn rate(self) -> f64 {
        self.hits as f64 / self.queries as f64
    }

    pub fn is_at_most(self, rate: f64) -> bool {
        1.0 - self.chance_of_fewer(self.hits, rate) >= THREE_DEVIATIONS
    }

    pub fn agrees_with(self, rate: f64) -> bool {
        self.is_at_most(rate) && self.chance_of_fewer(self.hits + 1, rate) >= THREE_DEVIATIONS
    }

    fn chance_of_fewer(self, hits: u64, rate: f64) -> f64 {
        let mean = rate * self.queries as f64;
        let exactly = |hits: f64| (hits * mean.ln() - mean - libm::lgamma(hits + 1.0)).exp();
        (0..hits).map(|hits| exactly(hits as f64)).sum()
    }
}

#[test]
fn the_tolerance_is_three_deviations() {
    let of_a_million = |hits| Measured { hits, queries: 1_000_000 };
    assert!(of_a_million(10_295).is_at_most(0.01) && !of_a_million(10_305).is_at_most(0.01));
    assert!(of_a_million(9705).agrees_with(0.01) && !of_a_million(9695).agrees_with(0.01));
    assert!(of_a_million(2).is_at_most(1e-7) && !of_a_million(3).is_at_most(1e-7));
}
