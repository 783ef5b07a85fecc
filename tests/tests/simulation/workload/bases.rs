//! Errands that make filters of their own with bases.

use bloomsmith_filter::{Filter, Format, Funnel, Spec};
use futures_util::future::join_all;

use super::errands::Errand;
use crate::calls::Merging::Stack;
use crate::filters::{Batch, FADING, GUAVA, WINDOW, base_spec, exact_spec, part_of, variant};
use crate::history::Reach;
use crate::seed::{now, one_in, pause};

impl Errand {
    /// Keys keep their window in a filter that has none.
    pub(super) async fn stack_a_window(&self) {
        let name = self.unique(FADING);
        self.0.cluster.history().specs.insert(name.clone(), exact_spec(10));
        if self.0.create(self.node(), &name, exact_spec(10)).await.is_none() {
            return;
        }
        let spec = base_spec(Some(WINDOW), self.0.cluster.is_sharded());
        let batch = self.merge_from_new(&name, spec, Stack).await;
        for _ in 0..3 {
            pause(0..2500).await;
            self.ask(&name, &batch).await;
        }
    }

    /// Filters that each take the next one's keys end with all, and with one base for each other.
    pub(super) async fn stack_in_a_ring(&self) {
        let size = fastrand::usize(2..=3);
        let ring: Vec<_> = (0..size).map(|_| self.unique("source")).collect();
        let batches = self.fresh(size, 6);
        let fill = async |at: usize| {
            let spec = variant(exact_spec(50), at as u64, self.0.cluster.is_sharded());
            self.0.create(self.node(), &ring[at], spec).await.is_some()
                && self.0.add(self.node(), &ring[at], &batches[at..=at], Reach::Majority).await
        };
        // In turn `turn`, each gains the keys of the filter that is so many places on.
        let stack = |turn: usize, at: usize| {
            let (source, gained) = (&ring[(at + 1) % size], (at + turn) % size);
            self.0.merge(self.node(), &ring[at], source, &batches[gained..=gained], now(), Stack)
        };
        let mut is_on_track = !join_all((0..size).map(fill)).await.contains(&false);
        for turn in 1..size {
            is_on_track =
                is_on_track && !join_all((0..size).map(|at| stack(turn, at))).await.contains(&None);
        }
        if is_on_track {
            pause(1..3).await;
            join_all(ring.iter().map(|name| self.ask(name, &batches))).await;
            let reports = join_all((0..size).map(|at| stack(size, at))).await;
            for (at, again) in reports.into_iter().enumerate() {
                let Some(again) = again else { continue };
                let bases = most_bases(&batches, at, self.0.cluster.shard_count);
                let outcome = (again.added_bits, again.base_count as usize);
                assert_eq!(outcome, (0, bases), "promise 3: {ring:?} did not come to rest");
            }
            self.0.cluster.history().count("rings of stacks");
        }
        join_all(ring.iter().map(|name| self.0.delete(self.node(), name, String::new()))).await;
    }

    /// Another program's file becomes a base, under new keys.
    pub(super) async fn import_as_base(&self) {
        let name = if one_in(3) { GUAVA.into() } else { self.unique("imported") };
        let batches = self.fresh(3, 6);
        let filter = Filter::new(Spec::capacity(20, 1e-6).guava(Funnel::Bytes)).unwrap();
        filter.add_all(batches[..2].iter().cloned().flatten().map(u64::to_le_bytes)).unwrap();
        let file: Vec<_> = filter.export(Format::Guava).unwrap().flatten().collect();
        if self.0.import(self.node(), &name, &file, &batches[..2], now(), Stack).await {
            self.0.cluster.history().count("imports as bases");
            pause(1..3).await;
            self.0.add(self.node(), &name, &batches[1..], Reach::Majority).await;
            self.ask(&name, &batches).await;
        }
    }
}

/// In the filter that began with the batch `own`, a part has a base for each other batch that has
/// a key of that part. A merge reports the most of any part.
fn most_bases(batches: &[Batch], own: usize, part_count: u16) -> usize {
    let bases_of = |part| {
        let others = batches.iter().filter(|batch| **batch != batches[own]);
        others.filter(|&batch| batch.clone().any(|key| part_of(key, part_count) == part)).count()
    };
    (0..part_count).map(bases_of).max().unwrap()
}
