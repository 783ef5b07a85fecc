//! Passing on a filter's bits from its parts: as one file, or as a subscription to one part.

use std::future::ready;
use std::sync::Arc;

use bloomsmith_filter::{Ask, Format, Part, PartChecksum, ShardedHeader, Update};
use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::locator::Locator;
use super::sender::next_reply;
use super::tasks::{Location, Task};
use crate::catalog::{Uid, check_uid};
use crate::error::{Error, Result};
use crate::service::access::{Permit, Read};
use crate::service::backend::Consistency;
use crate::service::export::Export;
use crate::shards::{Piece, Pieces, Purpose};

pub(in crate::service) struct Exports {
    pub(super) locator: Arc<Locator>,
}

impl Exports {
    pub(in crate::service) async fn export(
        &self,
        filter: &Permit<Read>,
        expected: Option<Uid>,
        format: Format,
        consistency: Consistency,
    ) -> Result<Export> {
        let start = |location: Location| async move {
            if let Err(refusal) = check_uid(&location.name, expected, location.uid) {
                return Ok(Err(refusal));
            }
            self.start(&location, format, consistency).await.map(Ok)
        };
        let started = self.locator.with_location(filter.name(), consistency, start).await;
        Ok(started.map_err(Error::before_any_change)??)
    }

    /// As `Backend::subscribe`.
    pub(in crate::service) async fn subscribe(
        &self,
        filter: &Permit<Read>,
        part: Part,
        first_mark: u64,
        asks: BoxStream<'static, Result<Ask>>,
    ) -> Result<BoxStream<'static, Result<Update>>> {
        let name = filter.name().clone();
        let part_count = match self.locator.locate(&name, Consistency::Majority).await {
            Ok(location) => location.part_count,
            Err(error) => error.spec_to_create().map(|_| 1).ok_or(error)?,
        };
        if part_count != part.count {
            return Err(Error::other_part_count(&name, part_count, part.count));
        }
        // An error among the asks is for the subscriber, and not for the shard.
        let (mistakes, mistake) = mpsc::unbounded_channel();
        let asks = asks.filter_map(move |ask| {
            ready(ask.map_err(|error| drop(mistakes.send(Err(error)))).ok())
        });
        let task = Piece::of(&Task::Subscribe { name, part, first_mark })?;
        let replies = self.locator.sender.stream(
            part.index,
            Purpose::Read,
            task,
            asks.map(Piece::of_ask).boxed(),
        )?;
        let updates = replies
            .map(|reply| reply.and_then(Piece::into_update).map_err(Error::before_any_change));
        Ok(stream::select(updates, UnboundedReceiverStream::new(mistake)).boxed())
    }

    /// All parts begin together, since the header has their lengths. They are then sent in turn, or
    /// each would fill a buffer here meanwhile.
    async fn start(
        &self,
        location: &Location,
        format: Format,
        consistency: Consistency,
    ) -> Result<Export> {
        let is_for_guava = format == Format::Guava;
        let task = &Piece::of(&Task::Export {
            filter: location.name_and_uid(),
            is_for_guava,
            consistency,
        })?;
        let start_part = |shard| async move {
            let (give_turn, turn) = oneshot::channel::<()>();
            let until_turn = stream::pending().take_until(turn).boxed();
            let mut pieces =
                self.locator.sender.stream(shard, Purpose::Read, task.clone(), until_turn)?;
            let (bytes, whole_amount): (u64, u64) = next_reply(&mut pieces).await?.value()?;
            let once_read = async move {
                drop(give_turn);
                pieces
            };
            Ok::<_, Error>((bytes, (whole_amount, once_read.flatten_stream().boxed())))
        };
        let parts = try_join_all((0..location.part_count).map(start_part)).await?;
        let (part_bytes, (whole_amounts, parts)): (Vec<u64>, (Vec<u64>, Vec<Pieces>)) =
            parts.into_iter().unzip();
        let whole_amount = whole_amounts.first().copied().unwrap_or(0);
        let header = ShardedHeader { uid: location.uid.as_u128(), whole_amount, part_bytes };
        let files = parts.into_iter().map(|pieces| pieces.map_ok(|piece| piece.data).boxed());
        let (total_bytes, pieces) = match header.part_bytes[..] {
            [only] => (only, stream::iter(files).flatten().boxed()),
            _ => (header.file_bytes(), sharded_file(&header, files)),
        };
        let pieces = pieces.map_err(Error::before_any_change).boxed();
        Ok(Export { uid: location.uid, total_bytes, pieces })
    }
}

type FileStream = BoxStream<'static, Result<Bytes>>;

fn sharded_file(header: &ShardedHeader, parts: impl Iterator<Item = FileStream>) -> FileStream {
    let parts = (0..).zip(parts).map(|(index, file)| sealed(file, header.part_checksum(index)));
    let start = stream::iter([Ok(header.to_bytes().into())]);
    start.chain(stream::iter(parts.collect::<Vec<_>>()).flatten()).boxed()
}

/// `file`, and then its checksum.
fn sealed(file: FileStream, checksum: PartChecksum) -> FileStream {
    let next = |unended: Option<(FileStream, PartChecksum)>| async move {
        let Some((mut file, mut checksum)) = unended else { return Ok(None) };
        Ok(Some(match file.try_next().await? {
            Some(piece) => {
                checksum.update(&piece);
                (piece, Some((file, checksum)))
            }
            None => (checksum.to_bytes().to_vec().into(), None),
        }))
    };
    stream::try_unfold(Some((file, checksum)), next).boxed()
}
