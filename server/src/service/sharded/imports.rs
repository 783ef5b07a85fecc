//! An import on shards. The file of a sharded filter goes to them part by part. Any other cannot be
//! split without its keys, and stays whole on the first shard.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{FileError, Origin, Part, ShardedHeader, Spec};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_stream::wrappers::ReceiverStream;

use super::lifecycle::Lifecycle;
use super::locator::Locator;
use super::merges::{Merges, as_overtaken};
use super::sender::only_reply;
use super::sharded_file::ShardedFile;
use super::tasks::{ImportKind, Location, Task};
use crate::catalog::{Advance, ChangeId, Command, Name, Policy, Record, Share};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::service::access::{Admin, Permit};
use crate::service::backend::{Backend, Consistency};
use crate::service::incoming_file::{Destination, FilePieces, IncomingFile};
use crate::service::info::FilterInfo;
use crate::shards::{Piece, Purpose};
use crate::store::{MergeOptions, Upload};
use crate::writer::ImportedPart;

/// Well within the steward's patience.
const SIGN_OF_LIFE_PERIOD: Duration = Duration::from_secs(2);

pub(in crate::service) struct Imports {
    pub(super) locator: Arc<Locator>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) merges: Arc<Merges>,
    pub(super) backend: Arc<Backend>,
}

impl Imports {
    pub(in crate::service) async fn import(
        &self,
        filter: &Permit<Admin>,
        mut pieces: FilePieces<'_>,
        upload: Upload,
        destination: Destination,
    ) -> Result<FilterInfo> {
        let name = filter.name();
        let start = pieces.read_start().await?;
        let record = if ShardedHeader::is_at(&start) {
            check_is_plain(&upload)?;
            let file = ShardedFile::new(start, pieces)?;
            match self.pin_destination(name, destination, file.header.part_count()).await? {
                Destination::NewFilter(policy) => self.create_in_parts(name, file, policy).await?,
                Destination::ExistingFilter(options) => {
                    self.merge_in_parts(name, file, options).await?
                }
            }
        } else {
            let file = IncomingFile::new(start, pieces, upload)?;
            let destination = self.pin_destination(name, destination, 1).await?;
            self.import_whole(name, file, destination).await?
        };
        self.lifecycle.describe_changed(name, record).await
    }

    /// Checks that it takes a file of `part_count` parts. A merge is tied to the filter that is there.
    async fn pin_destination(
        &self,
        name: &Name,
        destination: Destination,
        part_count: u16,
    ) -> Result<Destination> {
        let why = match destination {
            Destination::NewFilter(_) => {
                let count = self.locator.sender.shards.part_count_for_new_filters();
                if part_count <= count {
                    return Ok(destination);
                }
                format!(
                    "the file has {part_count} parts, and needs as many shards; there are {count}"
                )
            }
            Destination::ExistingFilter(options) => {
                let Location { uid, part_count: count, .. } =
                    self.lifecycle.locate_every_part(name).await?;
                if part_count == count {
                    let options = MergeOptions { target_uid: Some(uid), ..options };
                    return Ok(Destination::ExistingFilter(options));
                }
                format!(
                    "its part count is {count}, and the file's is {part_count}; bits cannot be \
                     split or joined without their keys, so import the file as a filter of its \
                     own, and ask both with search"
                )
            }
        };
        Err(Error::ShardedDifferently(why))
    }

    /// It is converted and checked here, since keys that it must have do not go between shards.
    async fn import_whole(
        &self,
        name: &Name,
        file: IncomingFile<'_>,
        destination: Destination,
    ) -> Result<Record> {
        let spooling = async {
            self.backend.check_could_fit(file.header.as_ref().map_or(0, |it| it.memory_bytes()))?;
            file.into_spool(&self.backend).await
        };
        let (spool, _) = spooling.await.map_err(|error| match error.reason() {
            ErrorReason::MemoryExhausted | ErrorReason::StorageFailed => {
                error.on_shard(self.locator.sender.shards.own_shard())
            }
            _ => error,
        })?;
        let (store, file_bytes) = (&self.locator.store, spool.whole().end);
        // The spool removes its file when it is dropped.
        let (opened, _spool) = store.blocking(|_| Ok((spool.open()?, spool))).await?;
        let kind = match destination {
            Destination::NewFilter(policy) => ImportKind::Create { policy, part: None },
            Destination::ExistingFilter(options) => ImportKind::Merge(options),
        };
        self.send(
            0,
            Task::Import { name: name.clone(), file_bytes, kind },
            store.read_pieces(opened),
        )
        .await
    }

    async fn create_in_parts(
        &self,
        name: &Name,
        mut file: ShardedFile<'_>,
        policy: Policy,
    ) -> Result<Record> {
        let Locator { store, sender, .. } = &*self.locator;
        let (id, uid) = ((store.platform.new_id)(), (store.platform.new_id)());
        let (part_count, whole_amount) = (file.header.part_count(), file.header.whole_amount);
        let begin = Task::BeginImport { id, name: name.clone(), part_count };
        let step = sender.change_once(0, &begin).await.map_err(Error::before_any_change)?;
        let kind_of = |part| ImportKind::Create {
            policy,
            part: Some(ImportedPart { uid, share: Share { part, whole_amount }, step }),
        };
        let sending = async {
            let mut records = Vec::new();
            for part in Part::all(part_count) {
                records.push(self.send_part(name, &mut file, part, kind_of(part)).await?);
            }
            file.check_ended().await?;
            first_if_alike(&records)
        };
        let outcome = tokio::select! {
            biased;
            outcome = sending => outcome,
            Err(error) = self.give_signs_of_life(id, name) => Err(error),
        };
        let end = Task::EndImport { id, name: name.clone(), has_succeeded: outcome.is_ok() };
        let ended = sender.change_once::<()>(0, &end).await;
        // Without its end no caller sees a part, and the steward removes them.
        let record = outcome.map_err(Error::before_any_change)?;
        ended.map(|()| record)
    }

    async fn merge_in_parts(
        &self,
        name: &Name,
        mut file: ShardedFile<'_>,
        options: MergeOptions,
    ) -> Result<Record> {
        let kind_of = |part| ImportKind::Merge(MergeOptions { part, ..options });
        let count = file.header.part_count();
        let first = Part { index: 0, count };
        let record = self.send_part(name, &mut file, first, kind_of(first)).await?;
        let rest = async {
            for part in Part::all(count).skip(1) {
                self.send_part(name, &mut file, part, kind_of(part)).await?;
            }
            file.check_ended().await?;
            self.locator.locate(name, Consistency::Majority).await
        };
        let named = rest.await.map_err(Error::after_a_change)?;
        // The name may mean another filter by now, and then this fails.
        self.merges.renew_after_merge(&Location { uid: record.uid, ..named }).await?;
        Ok(record)
    }

    /// Ends only once another change has taken the name.
    async fn give_signs_of_life(&self, id: ChangeId, name: &Name) -> Result<Infallible> {
        let sign = Task::Execute(Command::Advance {
            id,
            name: name.clone(),
            advance: Advance::SignOfLife,
        });
        loop {
            sleep(SIGN_OF_LIFE_PERIOD).await;
            match self.locator.sender.change::<()>(0, &sign).await {
                Err(error) if error.reason() == ErrorReason::Busy => return Err(error),
                _ => {}
            }
        }
    }

    async fn send_part(
        &self,
        name: &Name,
        file: &mut ShardedFile<'_>,
        part: Part,
        kind: ImportKind,
    ) -> Result<Record> {
        let file_bytes = file.header.part_bytes[usize::from(part.index)];
        let (pieces, outbox) = mpsc::channel(1);
        let task = Task::Import { name: name.clone(), file_bytes, kind };
        let sent = self.send(part.index, task, ReceiverStream::new(outbox).boxed());
        Ok(tokio::try_join!(sent, file.pass_on(part.index, pieces))?.0)
    }

    async fn send(
        &self,
        shard: u16,
        task: Task,
        file: BoxStream<'static, Bytes>,
    ) -> Result<Record> {
        let pieces = file.map(Piece::of_data).boxed();
        let replies =
            self.locator.sender.stream(shard, Purpose::Change, Piece::of(&task)?, pieces)?;
        only_reply(replies).await.map_err(as_overtaken)?.value()
    }
}

/// The parts of a sharded filter's file are passed on as they are.
fn check_is_plain(upload: &Upload) -> Result<()> {
    let why = if upload.origin != Origin::Native {
        "this is the native file of a sharded filter, so name no other format"
    } else if upload.expected.is_some() {
        "the file of a sharded filter takes no expect, since keys do not go between shards"
    } else {
        return Ok(());
    };
    Err(Error::InvalidRequest(why.into()))
}

/// A file may record another rule of growth for a part that has grown further.
fn first_if_alike(records: &[Record]) -> Result<Record> {
    let is_like = |first: &&Record| {
        records.iter().all(|it| Spec { growth: first.spec.growth, ..it.spec } == first.spec)
    };
    let mismatch =
        || FileError::InvalidHeader("its parts are not those of one filter".into()).into();
    records.first().filter(is_like).copied().ok_or_else(mismatch)
}
