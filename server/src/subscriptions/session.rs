//! One subscriber's stream. It holds no filter and no lock while it waits for the subscriber, so one
//! that never reads costs only the message in hand.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{Ask, LayerBits, Leaves, Pairing, Part, Patch, Update};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::ReceiverStream;

use super::confirmer::{Confirmed, ConfirmedBits, Confirmer, Confirmers};
use crate::catalog::{Name, Refusal, Uid};
use crate::error::{Error, Result};
use crate::store::{ComparisonPace, Store};

/// 8 MiB of bits.
const BRANCHES_PER_STEP: usize = 128;

/// Steps that are sent before their answers come, to hide a long link's round trip.
const STEPS_AHEAD: usize = 16;

/// Reading a branch takes as long as looking for this many keys.
const KEYS_PER_BRANCH: usize = 1024;

/// A message is sent once it has this much.
const MESSAGE_BYTES: usize = 256 << 10;
const BITS_PER_MESSAGE: u64 = 16_384;

/// Changes are sent at once, and then not again for a microsecond for each change and subscriber of
/// the name. So under load they come in batches, and sending them takes a bounded share of the server.
const PAUSE_MICROS_PER_SUBSCRIBER: RangeInclusive<u64> = 40..=200;
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(100);

/// A mark may wait for this share of the time since the last was asked for, so that many subscribers
/// need few rounds.
const PERIODS_PER_PATIENCE: u32 = 10;
const MAX_PATIENCE: Duration = Duration::from_millis(50);

/// The updates for a subscriber of `name`, who has asked for `first_mark`. They end with an error, or
/// when `asks` does.
pub(crate) fn subscribe(
    confirmers: &Arc<Confirmers>,
    name: Name,
    part: Part,
    first_mark: u64,
    asks: BoxStream<'static, Result<Ask>>,
) -> BoxStream<'static, Result<Update>> {
    let (updates, outbox) = mpsc::channel(1);
    let mut session = Session {
        store: Arc::clone(&confirmers.store),
        confirmer: confirmers.of(name),
        part,
        asks,
        updates,
        asked_mark: first_mark,
        asked_at: Instant::now(),
        due_mark: None,
    };
    let run = async move {
        if let Err(End::Failed(error)) = session.run().await {
            let _ = session.updates.send(Err(error)).await;
        }
    };
    // It runs whenever the updates are polled, with no task and no other thread to wake.
    let run = run.into_stream().filter_map(|()| async { None });
    stream::select(run, ReceiverStream::new(outbox)).boxed()
}

struct Session {
    store: Arc<Store>,
    confirmer: Arc<Confirmer>,
    /// What the subscriber takes the filter here to be.
    part: Part,
    asks: BoxStream<'static, Result<Ask>>,
    updates: mpsc::Sender<Result<Update>>,
    /// The latest.
    asked_mark: u64,
    asked_at: Instant,
    /// How long that mark can wait, unless a round has been asked for since.
    due_mark: Option<Duration>,
}

enum End {
    SubscriberLeft,
    Failed(Error),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A round that is on its way, and the mark that it is for.
#[derive(Clone, Copy)]
struct Awaited {
    round: u64,
    mark: u64,
}

/// How sending the feed ended.
#[derive(PartialEq)]
enum Sent {
    All,
    /// The next changes are for a layer that only another round can tell of.
    UpToNewLayer,
    Gap,
}

impl Session {
    async fn run(&mut self) -> Result<Infallible, End> {
        let mut pace = ComparisonPace::default();
        loop {
            let Awaited { round, mark } = self.ask_for_round(Duration::ZERO);
            let confirmed = self.confirmer.outcome(round).await?;
            let began = Instant::now();
            self.send_layout(&confirmed, true).await?;
            let uid = confirmed.uid();
            if self.compare(&confirmed).await? {
                // All that the round found has been sent, however much has changed since.
                self.send(Update::Mark(mark)).await?;
                pace.note(began);
                self.send_changes(confirmed).await?;
            }
            if uid.is_some_and(|uid| self.store.filters.by_uid(uid).is_some()) {
                self.take_marks_during(pace.wait()).await?;
            }
        }
    }

    /// Says whether the filter lasted.
    async fn compare(&mut self, confirmed: &Confirmed) -> Result<bool, End> {
        let Some(uid) = confirmed.uid() else { return Ok(true) };
        let layout = &confirmed.layout;
        let mut steps = (0..layout.branch_count()).step_by(BRANCHES_PER_STEP);
        let mut unanswered = 0;
        let mut lasts = true;
        loop {
            if lasts
                && unanswered < STEPS_AHEAD
                && let Some(first) = steps.next()
            {
                lasts = self.send_branches(uid, layout, first).await?;
                unanswered += usize::from(lasts);
            } else if unanswered == 0 {
                return Ok(lasts);
            } else if let Some(differing) = self.take_ask().await? {
                unanswered -= 1;
                lasts = lasts && self.send_differing(uid, layout, differing).await?;
            }
        }
    }

    async fn send_branches(
        &mut self,
        uid: Uid,
        layout: &Arc<Pairing>,
        first: usize,
    ) -> Result<bool, End> {
        let branches = first..layout.branch_count().min(first + BRANCHES_PER_STEP);
        let (cost, layout) = (branches.len() * KEYS_PER_BRANCH, Arc::clone(layout));
        let digest = move |store: &Store| {
            let entry = store.filters.by_uid(uid);
            Ok(entry.map(|entry| layout.digest_branches(entry.filter.replication(), branches)))
        };
        let Some(digests) = self.store.work_on_batch(cost, digest).await? else { return Ok(false) };
        self.send(Update::Branches { first, digests }).await?;
        Ok(true)
    }

    async fn send_differing(
        &mut self,
        uid: Uid,
        layout: &Pairing,
        differing: Vec<Leaves>,
    ) -> Result<bool, End> {
        if differing.len() > BRANCHES_PER_STEP {
            return Err(Error::InvalidRequest("differing has too many branches".into()).into());
        }
        let mut patches = Vec::new();
        for leaves in differing {
            let Some(entry) = self.store.filters.by_uid(uid) else { return Ok(false) };
            patches.extend(layout.patch_differing_leaves(entry.filter.replication(), &leaves));
            drop(entry);
            if patches.iter().map(|(_, patch)| patch.size_bytes()).sum::<usize>() >= MESSAGE_BYTES {
                self.send(Update::Patches(std::mem::take(&mut patches))).await?;
            }
            tokio::task::yield_now().await;
        }
        if !patches.is_empty() {
            self.send(Update::Patches(patches)).await?;
        }
        Ok(true)
    }

    /// Sends the feed and marks, from where `confirmed` is. Returns when a comparison is needed.
    async fn send_changes(&mut self, mut confirmed: Confirmed) -> Result<(), End> {
        let mut offset = confirmed.bits.as_ref().map_or(0, |bits| bits.offset);
        let mut grown = confirmed.bits.as_ref().map(|bits| bits.feed.watch());
        grown.iter_mut().for_each(|grown| grown.mark_changed());
        let mut not_before = Instant::now();
        let mut awaited = None;
        let mut sent = Sent::All;
        while sent != Sent::Gap {
            if sent == Sent::UpToNewLayer {
                // A round that is awaited already must not dawdle either.
                self.confirmer.ask(Duration::ZERO);
                self.due_mark.get_or_insert_default();
            }
            if let (None, Some(patience)) = (awaited, self.due_mark) {
                awaited = Some(self.ask_for_round(patience));
            }
            let round = awaited
                .map(|it| self.confirmer.outcome(it.round).map(move |outcome| (outcome, it.mark)));
            let round = async { Some(round?.await) };
            let changed = async {
                if not_before > Instant::now() {
                    sleep_until(not_before).await;
                }
                grown.as_mut()?.changed().await.ok()
            };
            tokio::select! {
                biased;
                Some((outcome, mark)) = round => {
                    awaited = None;
                    if !self.move_on(&mut confirmed, outcome?).await? {
                        return Ok(());
                    }
                    sent = self.send_feed(&confirmed, &mut offset).await?;
                    if sent != Sent::Gap {
                        self.send(Update::Mark(mark)).await?;
                    }
                }
                Some(()) = changed, if sent == Sent::All => {
                    let before = offset;
                    sent = self.send_feed(&confirmed, &mut offset).await?;
                    if offset != before {
                        not_before = Instant::now() + self.pause_after(offset - before);
                    }
                }
                ask = self.take_ask() => check_not_an_answer(ask?)?,
            }
        }
        Ok(())
    }

    /// Takes the outcome of a later round, unless that needs a comparison.
    async fn move_on(&mut self, confirmed: &mut Confirmed, later: Confirmed) -> Result<bool, End> {
        let has_same_layout = Arc::ptr_eq(&confirmed.layout, &later.layout);
        let follows_on = match (&confirmed.bits, &later.bits) {
            (Some(before), Some(after)) => Arc::ptr_eq(&before.feed, &after.feed),
            _ => has_same_layout,
        };
        if follows_on && !has_same_layout {
            self.send_layout(&later, false).await?;
        }
        *confirmed = later;
        Ok(follows_on)
    }

    /// Unless there is a gap, it gets at least as far as `confirmed`.
    async fn send_feed(&mut self, confirmed: &Confirmed, offset: &mut u64) -> Result<Sent, End> {
        let Some(ConfirmedBits { feed, offset: confirmed_offset, .. }) = &confirmed.bits else {
            return Ok(Sent::All);
        };
        let end = feed.end();
        loop {
            let Some(changes) = feed.read(*offset, end.min(*offset + BITS_PER_MESSAGE)) else {
                return Ok(Sent::Gap);
            };
            let mut by_layer = BTreeMap::<usize, Vec<_>>::new();
            let mut sent = Sent::All;
            for LayerBits { layer, mut bits } in changes {
                let after = *offset + bits.len() as u64;
                match confirmed.layout.position(&layer) {
                    Some(position) => by_layer.entry(position).or_default().append(&mut bits),
                    // The layer had expired by then.
                    None if after <= *confirmed_offset => {}
                    None => {
                        sent = Sent::UpToNewLayer;
                        *offset = *confirmed_offset.max(offset);
                        break;
                    }
                }
                *offset = after;
            }
            if !by_layer.is_empty() {
                let patches = by_layer.into_iter().map(|(at, bits)| (at, Patch::of_bits(bits)));
                self.send(Update::Patches(patches.collect())).await?;
            }
            if sent != Sent::All || *offset >= end {
                return Ok(sent);
            }
        }
    }

    fn pause_after(&self, changes: u64) -> Duration {
        let (least, most) = PAUSE_MICROS_PER_SUBSCRIBER.into_inner();
        let subscribers = Arc::strong_count(&self.confirmer) as u64;
        Duration::from_micros(changes.clamp(least, most) * subscribers).clamp(MIN_PAUSE, MAX_PAUSE)
    }

    fn ask_for_round(&mut self, patience: Duration) -> Awaited {
        self.due_mark = None;
        Awaited { round: self.confirmer.ask(patience), mark: self.asked_mark }
    }

    async fn take_marks_during(&mut self, wait: impl Future<Output = ()>) -> Result<(), End> {
        let mut wait = std::pin::pin!(wait);
        loop {
            tokio::select! {
                biased;
                () = &mut wait => return Ok(()),
                ask = self.take_ask() => check_not_an_answer(ask?)?,
            }
        }
    }

    /// Notes an ask for a mark, or returns an answer. Safe to cancel.
    async fn take_ask(&mut self) -> Result<Option<Vec<Leaves>>, End> {
        match self.asks.try_next().await?.ok_or(End::SubscriberLeft)? {
            Ask::Leaves(differing) => Ok(Some(differing)),
            Ask::Mark(number) => {
                let patience = MAX_PATIENCE.min(self.asked_at.elapsed() / PERIODS_PER_PATIENCE);
                self.asked_mark = number;
                self.asked_at = Instant::now();
                self.due_mark = Some(patience);
                Ok(None)
            }
        }
    }

    async fn send_layout(
        &mut self,
        confirmed: &Confirmed,
        begins_comparison: bool,
    ) -> Result<(), End> {
        let name = &self.confirmer.name;
        match confirmed.bits.as_ref().map(|bits| bits.part) {
            Some(part) if part != self.part => {
                return Err(Error::other_part_count(name, part.count, self.part.count).into());
            }
            // What a template has yet to create is whole, and empty.
            None if self.part != Part::WHOLE => {
                return Err(Error::from(Refusal::NotFound(name.clone())).into());
            }
            Some(_) | None => {}
        }
        let uid = confirmed.uid().map(|uid| uid.as_u128());
        let header = confirmed.layout.giver().clone();
        self.send(Update::Layout { uid, header, begins_comparison }).await
    }

    async fn send(&mut self, update: Update) -> Result<(), End> {
        self.updates.send(Ok(update)).await.map_err(|_| End::SubscriberLeft)
    }
}

fn check_not_an_answer(ask: Option<Vec<Leaves>>) -> Result<()> {
    match ask {
        None => Ok(()),
        Some(_) => Err(Error::InvalidRequest("differing came, but no Branches needs it".into())),
    }
}
