//! The calls that move whole filters: export, import and merge.

use std::pin::pin;

use bloomsmith_filter::{FileError, Format, Header, Origin, WhenTooFull};
use bloomsmith_proto as pb;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use tonic::Status;

use super::streams::Inbound;
use super::{Handler, lifecycle, spec};
use crate::error::{Error, Result};
use crate::peer;
use crate::store::{MergeOptions, Name, Source, Spool};

/// An upload is written to disk in pieces of at least this size, however it arrives.
const WRITE_BYTES: usize = 1 << 20;
const _: () = assert!(WRITE_BYTES >= Header::MAX_BYTES);

impl Handler {
    pub(super) async fn export(
        &self,
        request: pb::ExportFilterRequest,
    ) -> Result<BoxStream<'static, Result<pb::ExportFilterResponse, Status>>> {
        let (name, format) = (Name::new("name", request.name)?, format(request.format)?);
        let export =
            self.blocking(move |store| Ok(store.get(&name)?.filter.export(format)?)).await?;
        let (total_bytes, stopping) = (export.header().file_bytes(), self.stopping.clone());
        // A piece takes microseconds, and is made only when the client has room for it.
        let pieces = stream::iter(export).then(move |piece| {
            let stopping = stopping.is_cancelled();
            async move {
                tokio::task::yield_now().await;
                if stopping {
                    return Err(Error::ShuttingDown.into());
                }
                Ok(pb::ExportFilterResponse { data: piece.into(), total_bytes })
            }
        });
        Ok(pieces.boxed())
    }

    pub(super) async fn import(
        &self,
        mut inbound: Inbound<pb::ImportFilterRequest>,
    ) -> Result<pb::ImportFilterResponse> {
        let first = inbound.try_next().await?.unwrap_or_default();
        let name = Name::new("name", first.name.clone())?;
        let origin = origin(&first)?;
        let pb::ImportFilterRequest { data, merge, force, .. } = first;
        let pieces = stream::iter([Ok(data)]).chain(inbound.map_ok(|message| message.data));

        let check = |header: &Header| match merge {
            true => self.store.check_merge(&name, header),
            false => self.store.check_import(&name, header),
        };
        let file = self.receive(pieces, origin, check).await?;
        self.blocking(move |store| {
            let entry = match merge {
                true => store.merge(&name, &Source::File(file), options(force, false))?.0,
                false => store.import(&name, &file)?,
            };
            Ok(pb::ImportFilterResponse { filter: Some(lifecycle::describe(&name, &entry)) })
        })
        .await
    }

    pub(super) async fn merge_from(&self, request: pb::MergeRequest) -> Result<pb::MergeResponse> {
        let name = Name::new("name", request.name)?;
        let source_name = Name::new("source", request.source)?;
        self.store.get(&name)?;
        let merged = async {
            let source = match &request.peer {
                None => Source::Local(self.store.get(&source_name)?),
                Some(peer) => {
                    let pieces = self.peers.pull(&peer.address, &source_name).await?;
                    let check = |header: &Header| self.store.check_merge(&name, header);
                    Source::File(self.receive(pieces, Origin::Native, check).await?)
                }
            };
            let options = options(request.force, request.dry_run);
            self.blocking(move |store| Ok(store.merge(&name, &source, options)?.1)).await
        };
        let report = merged.await.map_err(|error| match (error, &request.peer) {
            (Error::Filter(bloomsmith_filter::Error::File(cause)), Some(peer)) => {
                peer::failure(&peer.address, cause)
            }
            (error, _) => error,
        })?;
        let report = pb::MergeReport {
            added_bits: report.added_bits,
            estimated_count: report.load.estimated_count,
            estimated_fp_rate: report.load.estimated_fp_rate,
            over_capacity: report.load.over_capacity,
        };
        Ok(pb::MergeResponse { report: Some(report) })
    }

    /// Spools a file. `check` sees its header first, so a hopeless one is refused at once.
    async fn receive(
        &self,
        pieces: impl Stream<Item = Result<Bytes>>,
        origin: Origin,
        check: impl FnOnce(&Header) -> Result<()>,
    ) -> Result<Spool> {
        let mut pieces = pin!(pieces.fuse());
        let mut buffer = Vec::new();
        fill(&mut buffer, &mut pieces).await?;
        let header = Header::parse(&buffer, origin)?;
        if pieces.is_done() {
            header.check_length(buffer.len() as u64)?;
        }
        check(&header)?;

        let mut spool = self.blocking(move |store| store.spool(origin)).await?;
        let (declared, mut actual) = (header.file_bytes(), 0);
        while !buffer.is_empty() {
            actual += buffer.len() as u64;
            if actual > declared {
                return Err(FileError::WrongLength { declared, actual }.into());
            }
            let write = move |_: &_| spool.append(&buffer).map(|()| (spool, buffer));
            (spool, buffer) = self.blocking(write).await?;
            fill(&mut buffer, &mut pieces).await?;
        }
        // A cancelled upload looks like one that ended.
        header.check_length(actual)?;
        Ok(spool)
    }
}

/// Replaces the contents of `buffer` with the next [`WRITE_BYTES`] or more, or with the rest.
async fn fill(
    buffer: &mut Vec<u8>,
    pieces: &mut (impl Stream<Item = Result<Bytes>> + Unpin),
) -> Result<()> {
    buffer.clear();
    while buffer.len() < WRITE_BYTES
        && let Some(piece) = pieces.try_next().await?
    {
        buffer.extend_from_slice(&piece);
    }
    Ok(())
}

fn options(force: bool, dry_run: bool) -> MergeOptions {
    let when_too_full = if force { WhenTooFull::Force } else { WhenTooFull::Refuse };
    MergeOptions { when_too_full, dry_run }
}

fn format(format: i32) -> Result<Format> {
    Ok(match spec::known("format", format, Error::InvalidRequest)? {
        pb::FileFormat::Unspecified | pb::FileFormat::Native => Format::Native,
        pb::FileFormat::Guava => Format::Guava,
    })
}

fn origin(request: &pb::ImportFilterRequest) -> Result<Origin> {
    let funnel = spec::funnel(spec::known("funnel", request.funnel, Error::InvalidRequest)?);
    match (format(request.format)?, funnel) {
        (Format::Native, None) => Ok(Origin::Native),
        (Format::Guava, Some(funnel)) => Ok(Origin::Guava(funnel)),
        (Format::Native, Some(_)) => Err(Error::InvalidRequest(
            "funnel is set, but only a file in Guava's format takes one".into(),
        )),
        (Format::Guava, None) => Err(Error::InvalidRequest(format!(
            "Guava's file does not record its funnel, so name it: {}",
            spec::FUNNELS
        ))),
    }
}
