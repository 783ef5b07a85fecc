//! The things that one client may set out to do. Each call goes to a machine of its own.

use bloomsmith_filter::{Filter, Format, Spec};
use bloomsmith_proto as pb;
use futures_util::future::join_all;

use super::{Rules, create_rated};
use crate::calls::{Client, Merging};
use crate::filters::{
    Batch, EXACT_RATE, GROWING, GUAVA, LASTING, LIVE, PLAIN, STAGING, SWELLING, WINDOW, WINDOWED,
    base_spec, exact_spec, variant,
};
use crate::history::Reach;
use crate::seed::{now, one_in, pause};

pub async fn any(client: Client) {
    let errand = Errand(client);
    let name = fastrand::choice(LASTING).unwrap();
    match fastrand::u8(..if errand.0.cluster.is_sharded() { 70 } else { 63 }) {
        // Filters from before a shard is added do not merge with later ones.
        36 | 37 | 42 | 43 | 54..58 if errand.0.cluster.gains_a_shard => errand.change_names().await,
        0..8 => errand.add_and_ask(name).await,
        8..11 => errand.fill().await,
        11..19 => errand.ask(name, &errand.known(&[name], 8)).await,
        19..21 => errand.add_again(name).await,
        21..24 => errand.race_adds(name).await,
        24..30 => errand.use_changing_name().await,
        30..35 => errand.change_names().await,
        35 => errand.race_creates().await,
        36 | 37 => errand.merge().await,
        38 => errand.copy(name).await,
        39 | 40 => errand.swell().await,
        41 => errand.flood_tiny().await,
        42 => errand.race_merges().await,
        43 => errand.merge_both_ways().await,
        44 | 45 => errand.hog().await,
        46 | 47 => errand.race_first_adds().await,
        48..51 => errand.race_expiry().await,
        51 | 52 => errand.watch_aging().await,
        53 => errand.edit_rules().await,
        54 | 55 => errand.stack().await,
        56 => errand.stack_a_window().await,
        57 => errand.stack_in_a_ring().await,
        58 => errand.import_as_base().await,
        59..62 => errand.keep_a_copy().await,
        62 => errand.0.list(errand.node()).await,
        63..66 => errand.change_names().await,
        _ => errand.import_to_changing_name().await,
    }
}

pub(super) struct Errand(pub(super) Client);

impl Errand {
    pub(super) fn node(&self) -> usize {
        self.0.cluster.any()
    }

    pub(super) fn fresh(&self, batches: usize, most_keys: u64) -> Vec<Batch> {
        let mut history = self.0.cluster.history();
        (0..batches).map(|_| history.new_batch(fastrand::u64(1..=most_keys))).collect()
    }

    pub(super) fn known(&self, names: &[&str], count: usize) -> Vec<Batch> {
        self.0.cluster.history().acknowledged(names, count)
    }

    pub(super) fn unique(&self, kind: &str) -> String {
        format!("{kind}-{}", self.0.cluster.history().new_batch(1).start)
    }

    pub(super) async fn ask(&self, name: &str, batches: &[Batch]) {
        let reach =
            if LASTING.contains(&name) && one_in(8) { Reach::Local } else { Reach::Majority };
        self.0.contains(self.node(), name, batches, reach).await;
    }

    async fn add_and_ask(&self, name: &str) {
        // No writer decides a LOCAL add, so it can break the rate and the budget.
        let may_be_local =
            [PLAIN, GUAVA].contains(&name) || (name == WINDOWED && !self.0.cluster.is_tight);
        let reach = if may_be_local && one_in(4) { Reach::Local } else { Reach::Majority };
        let batches = self.fresh(if one_in(3) { 3 } else { 1 }, 6);
        if self.0.add(self.node(), name, &batches, reach).await {
            pause(1..3).await;
            self.ask(name, &batches).await;
        }
    }

    /// Several replicas at once get more keys than a layer has room for.
    async fn fill(&self) {
        let add = async |_| {
            let batches = self.fresh(fastrand::usize(1..4), if one_in(5) { 600 } else { 120 });
            self.0.add(self.node(), GROWING, &batches, Reach::Majority).await
        };
        join_all((0..fastrand::u8(1..4)).map(add)).await;
    }

    /// Streams that may meet the budget halfway. What was refused must be new when it is sent again.
    async fn swell(&self) {
        let batches = self.fresh(3, 300);
        if !self.0.add(self.node(), SWELLING, &batches, Reach::Majority).await {
            self.ask(SWELLING, &batches).await;
            self.0.add(self.node(), SWELLING, &batches[2..], Reach::Majority).await;
        }
    }

    /// Batches many times the size of a filter.
    async fn flood_tiny(&self) {
        let Some(name) = create_rated(&self.0, one_in(2).then_some(WINDOW)).await else { return };
        let add =
            async |_| self.0.add(self.node(), &name, &self.fresh(2, 800), Reach::Majority).await;
        join_all((0..3).map(add)).await;
        self.ask(&name, &self.known(&[&name], 6)).await;
    }

    /// Each source fits the target alone. No two do by an OR, and no three as bases.
    async fn race_merges(&self) {
        let Some(target) = create_rated(&self.0, None).await else { return };
        let spec = self.0.cluster.history().specs[&target];
        let merging = if one_in(2) { Merging::Stack } else { Merging::Plain };
        let since = now();
        let fill = async |number| {
            let number = if merging == Merging::Stack { number } else { 0 };
            let spec = variant(spec, number, self.0.cluster.is_sharded());
            let source = self.unique("source");
            let batch = [self.0.cluster.history().new_batch(spec.capacity)];
            self.0.create(self.node(), &source, spec).await?;
            let is_full = self.0.add(self.node(), &source, &batch, Reach::Majority).await;
            is_full.then_some((source, batch))
        };
        let sources = join_all((0..3).map(fill)).await;
        let merge = async |(source, batch): &(String, [Batch; 1])| {
            self.0.merge(self.node(), &target, source, batch, since, merging).await;
            self.0.delete(self.node(), source, String::new()).await;
        };
        join_all(sources.iter().flatten().map(merge)).await;
    }

    /// Two filters that take each other's keys end equal, in whatever order that happens.
    async fn merge_both_ways(&self) {
        let pair = [self.unique("source"), self.unique("source")];
        let fill = async |name: &String| {
            self.0.create(self.node(), name, exact_spec(50)).await.is_some()
                && self.0.add(self.node(), name, &self.fresh(1, 6), Reach::Majority).await
        };
        let merge = |at: usize| {
            self.0.merge(self.node(), &pair[at], &pair[1 - at], &[], now(), Merging::Plain)
        };
        if !join_all(pair.iter().map(fill)).await.contains(&false)
            && !join_all([0, 1].map(merge)).await.contains(&None)
        {
            let again = join_all([0, 1].map(merge)).await;
            assert!(
                again.iter().flatten().all(|it| it.added_bits == 0),
                "promise 3: {pair:?} differ"
            );
            self.0.cluster.history().count("unions both ways");
        }
        join_all(pair.iter().map(|name| self.0.delete(self.node(), name, String::new()))).await;
    }

    /// Racing creates that together take more than a tight budget has.
    async fn hog(&self) {
        let hold = async |_| {
            let name = self.unique("hog");
            let spec = exact_spec(fastrand::u64(1000..15_000));
            if self.0.create(self.node(), &name, spec).await.is_some() {
                pause(500..4000).await;
                self.0.delete(self.node(), &name, String::new()).await;
            }
        };
        join_all((0..if self.0.cluster.is_tight { 4 } else { 1 }).map(hold)).await;
    }

    async fn add_again(&self, name: &str) {
        self.0.add(self.node(), name, &self.known(&[name], 2), Reach::Majority).await;
    }

    async fn race_adds(&self, name: &str) {
        let batch = self.fresh(1, 6);
        let add = async |_| {
            pause(0..25).await;
            self.0.add(self.node(), name, &batch, Reach::Majority).await
        };
        join_all((0..3).map(add)).await;
    }

    /// Gets go before and after, so that the checks know which filter the name meant.
    async fn use_changing_name(&self) {
        let name = if one_in(3) { STAGING } else { LIVE };
        if self.0.get(self.node(), name).await.is_none() {
            self.0.create(self.node(), name, exact_spec(fastrand::u64(100..102))).await;
        }
        pause(1..3).await;
        let new = self.fresh(1, 4);
        let old = self.known(&[LIVE, STAGING], 8);
        tokio::join!(self.0.add(self.node(), name, &new, Reach::Majority), self.ask(name, &old));
        pause(1..3).await;
        self.0.get(self.node(), name).await;
    }

    async fn change_names(&self) {
        let change = async |_| {
            let name = if one_in(2) { STAGING } else { LIVE };
            let seen = if one_in(3) { self.0.get(self.node(), name).await } else { None };
            let node = self.node();
            let uid = seen.map(|it| it.uid).unwrap_or_default();
            match fastrand::u8(..4) {
                0 => _ = self.0.delete(node, name, uid).await,
                1 | 2 if name == STAGING => _ = self.0.replace(node, STAGING, LIVE, uid).await,
                _ => self.0.clear(node, name, uid).await,
            }
        };
        join_all((0..fastrand::u8(1..3)).map(change)).await;
        pause(1..3).await;
        self.use_changing_name().await;
    }

    /// On shards an import is a change in several steps, or else makes a filter of one part.
    async fn import_to_changing_name(&self) {
        let name = if one_in(3) { LIVE } else { STAGING };
        let batch = self.fresh(1, 6);
        let since = now();
        let file = match one_in(2) {
            true => self.export_from_new(&batch).await,
            false => Some(native_file(&batch[0])),
        };
        let Some(file) = file else { return };
        let import = async {
            self.0.delete(self.node(), name, String::new()).await;
            self.0.import(self.node(), name, &file, &batch, since, Merging::Plain).await
        };
        let (is_imported, ()) = tokio::join!(import, self.change_names());
        self.0.cluster.history().add("imports that raced changes", is_imported.into());
        self.0.get(self.node(), name).await;
        pause(1..3).await;
        self.ask(name, &batch).await;
        pause(1..3).await;
        self.0.get(self.node(), name).await;
    }

    async fn export_from_new(&self, batch: &[Batch]) -> Option<Vec<u8>> {
        let source = self.unique("source");
        self.0.create(self.node(), &source, exact_spec(100)).await?;
        let file = match self.0.add(self.node(), &source, batch, Reach::Majority).await {
            true => self.0.export(self.node(), &source, batch).await,
            false => None,
        };
        self.0.delete(self.node(), &source, String::new()).await;
        file
    }

    async fn edit_rules(&self) {
        let Some(rules) = Rules::create(&self.0).await else { return };
        let edits = rules.edit(self.node()).await;
        join_all(self.0.cluster.wanted().into_iter().map(|node| rules.check(node, edits))).await;
    }

    async fn race_creates(&self) {
        let name = self.unique("race");
        let create = async |capacity| {
            let reply = self.0.create(self.node(), &name, exact_spec(capacity)).await?;
            self.0.add(self.node(), &name, &self.fresh(1, 4), Reach::Majority).await;
            Some((capacity, reply.created))
        };
        let winners: Vec<_> =
            join_all([20, 20, 21].map(create)).await.into_iter().flatten().collect();
        let creators = winners.iter().filter(|(_, created)| *created).count();
        let is_one = creators <= 1 && winners.iter().all(|it| it.0 == winners[0].0);
        assert!(is_one, "racing creates of {name} won: {winners:?}");
        self.0.cluster.history().add("racing creates won", creators as u64);
    }

    /// New keys reach a lasting filter through another, by a merge or by way of a file.
    async fn merge(&self) {
        let name = fastrand::choice([PLAIN, WINDOWED, GUAVA]).unwrap();
        let spec = self.0.cluster.history().specs[name];
        self.merge_from_new(name, spec, Merging::Plain).await;
    }

    /// The same, from a source that becomes a base.
    async fn stack(&self) {
        let is_sharded = self.0.cluster.is_sharded();
        // A filter in Guava's scheme stays whole, so it takes no source that has parts.
        let names = if is_sharded { &[PLAIN, WINDOWED][..] } else { &[PLAIN, WINDOWED, GUAVA] };
        let name = *fastrand::choice(names).unwrap();
        let spec = base_spec((name == WINDOWED).then_some(WINDOW), is_sharded);
        let batch = self.merge_from_new(name, spec, Merging::Stack).await;
        // An add puts them in the own chain, after which the base would go unchecked.
        if one_in(2) {
            self.0.add(self.node(), name, &batch, Reach::Majority).await;
        }
    }

    /// Returns the keys that it tried to bring.
    pub(super) async fn merge_from_new(
        &self,
        name: &str,
        spec: pb::FilterSpec,
        merging: Merging,
    ) -> Vec<Batch> {
        let source = self.unique("source");
        let batch = self.fresh(1, 6);
        let since = now();
        self.0.cluster.history().specs.insert(source.clone(), spec);
        if self.0.create(self.node(), &source, spec).await.is_none() {
            return batch;
        }
        if self.0.add(self.node(), &source, &batch, Reach::Majority).await {
            pause(1..3).await;
            if one_in(2) {
                self.0.merge(self.node(), name, &source, &batch, since, merging).await;
            } else if let Some(file) = self.0.export(self.node(), &source, &batch).await {
                self.0.import(self.node(), name, &file, &batch, since, merging).await;
            }
            pause(1..3).await;
            self.ask(name, &batch).await;
        }
        self.0.delete(self.node(), &source, String::new()).await;
        batch
    }

    /// Exports a filter, and imports the file as new ones. If it is small, they share a pack.
    async fn copy(&self, name: &str) {
        let count = if name == SWELLING || name == GROWING { 3 } else { 1 };
        let copies: Vec<_> = (0..count).map(|_| self.unique("copy")).collect();
        let mut batches = self.known(&[name], 12);
        let is_windowed = self.0.cluster.history().specs[name].window.is_some();
        pause(1..3).await;
        let Some(file) = self.0.export(self.node(), name, &batches).await else { return };
        // Of these alone it is certain that the file has them.
        batches.retain(|batch| {
            let history = self.0.cluster.history();
            let first = history
                .key_calls
                .iter()
                .find(|it| it.is_add && it.succeeded() && it.batch == *batch);
            !is_windowed && first.is_some_and(|it| it.reach == Reach::Majority)
        });
        let node = self.node();
        join_all(
            copies
                .iter()
                .map(|copy| self.0.import(node, copy, &file, &batches, now(), Merging::Plain)),
        )
        .await;
        pause(1..3).await;
        for copy in &copies {
            self.ask(copy, &batches).await;
        }
    }
}

fn native_file(batch: &Batch) -> Vec<u8> {
    let filter = Filter::new(Spec::capacity(100, EXACT_RATE)).unwrap();
    filter.add_all(batch.clone().map(u64::to_le_bytes)).unwrap();
    filter.export(Format::Native).unwrap().flatten().collect()
}
