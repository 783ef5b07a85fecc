//! Merges and imports, which count as adds, and exports, which count as queries.

use std::io::Cursor;
use std::time::Duration;

use bloomsmith_filter::{
    FileReader, Filter, Origin, PART_CHECKSUM_BYTES, Resources, ShardedHeader,
};
use bloomsmith_proto as pb;
use futures_util::{TryStreamExt, stream};
use tonic::Status;

use super::Client;
use super::keys::Subject;
use crate::filters::{Batch, part_of};
use crate::history::{Reach, Span};
use crate::machine::{sdk_addresses, wall_clock};
use crate::seed::one_in;

/// Whether the source may become a base.
#[derive(Clone, Copy, PartialEq)]
pub enum Merging {
    Plain,
    Stack,
}

impl Client {
    /// `batches` were acknowledged by `source`, from `since` on.
    pub async fn merge(
        &self,
        node: usize,
        name: &str,
        source: &str,
        batches: &[Batch],
        since: Duration,
        merging: Merging,
    ) -> Option<pb::MergeReport> {
        let subject = self.subject(true, node, name);
        let stack = merging == Merging::Stack;
        // The cluster is its own peer, by any replica.
        let address = one_in(3).then(|| sdk_addresses(&[self.cluster.any()]));
        let peer = address.map(|address| pb::Peer { address, ..Default::default() });
        let is_pull = peer.is_some();
        let request = pb::MergeRequest {
            name: name.into(),
            peer,
            source: source.into(),
            stack,
            ..Default::default()
        };
        let (span, reply) = self.attempt("a merge", self.stub(node).merge(request)).await;
        let report = reply.as_ref().ok().and_then(|reply| reply.get_ref().report);
        let is_done =
            self.note(subject, batches, Span { begin: since, ..span }, reply.map(|_| None));
        self.cluster.history().add("merges", is_done.into());
        self.cluster.history().add("merges from a peer", (is_done && is_pull).into());
        let has_bases = report.is_some_and(|report| report.base_count > 0);
        self.cluster.history().add("merges into filters with bases", has_bases.into());
        report
    }

    /// The file, in which it has looked for `batches`.
    pub async fn export(&self, node: usize, name: &str, batches: &[Batch]) -> Option<Vec<u8>> {
        let subject = Subject { disk: self.disk_of_task(node), ..self.subject(false, node, name) };
        let request = pb::ExportFilterRequest { name: name.into(), ..Default::default() };
        let download = async {
            let pieces = self.stub(node).export_filter(request).await?.into_inner();
            let pieces: Vec<_> = pieces.try_collect().await?;
            let file = pieces.iter().map(|piece| &*piece.data).collect::<Vec<_>>().concat();
            let is_whole = pieces.first().is_some_and(|it| it.total_bytes == file.len() as u64);
            if is_whole { Ok(file) } else { Err(Status::unknown("the file was cut short")) }
        };
        let (span, file) = self.attempt("an export", download).await;
        let look = |file: &Vec<u8>| {
            let parts = read_parts(file);
            let contains = |key: u64| {
                let part = &parts[usize::from(part_of(key, parts.len() as u16))];
                part.contains(&key.to_le_bytes()[..]).unwrap()
            };
            Some(batches.iter().cloned().flatten().map(contains).collect())
        };
        let is_done =
            self.note(subject, batches, span, file.as_ref().map(look).map_err(Clone::clone));
        self.cluster.history().add("exports", is_done.into());
        file.ok()
    }

    /// `file`, which is native or Guava's, has `batches`, added from `since` on. It is merged into
    /// `name` if that is taken. Says whether it was acknowledged.
    pub async fn import(
        &self,
        node: usize,
        name: &str,
        file: &[u8],
        batches: &[Batch],
        since: Duration,
        merging: Merging,
    ) -> bool {
        let subject = self.subject(true, node, name);
        let is_native = ShardedHeader::is_at(file)
            || FileReader::open(Cursor::new(file), Origin::Native).is_ok();
        let (format, funnel) = match is_native {
            true => (pb::FileFormat::Native, pb::Funnel::Unspecified),
            false => (pb::FileFormat::Guava, pb::Funnel::Bytes),
        };
        let merge = self.cluster.history().specs.contains_key(name);
        let piece = |data: &[u8]| pb::ImportFilterRequest {
            name: name.into(),
            data: data.to_vec().into(),
            merge,
            stack: merging == Merging::Stack,
            format: format.into(),
            funnel: funnel.into(),
            ..Default::default()
        };
        let pieces = stream::iter(file.chunks(16 << 10).map(piece).collect::<Vec<_>>());
        let (span, reply) = self.attempt("an import", self.stub(node).import_filter(pieces)).await;
        reply.iter().for_each(|it| self.sight(name, it.get_ref().filter.as_ref(), span));
        let is_done =
            self.note(subject, batches, Span { begin: since, ..span }, reply.map(|_| None));
        self.cluster.history().add("imports", is_done.into());
        is_done
    }

    fn subject<'a>(&self, is_add: bool, node: usize, name: &'a str) -> Subject<'a> {
        Subject { is_add, is_transfer: true, name, disk: self.disk(node), reach: Reach::Majority }
    }
}

/// A native file has one part, unless it is that of a sharded filter.
fn read_parts(file: &[u8]) -> Vec<Filter> {
    let read = |part: &[u8]| {
        let mut reader = FileReader::open(Cursor::new(part), Origin::Native).unwrap();
        reader.to_filter(&Resources::with_clock(wall_clock)).unwrap()
    };
    if !ShardedHeader::is_at(file) {
        return vec![read(file)];
    }
    let header = ShardedHeader::from_bytes(file).unwrap();
    let mut rest = &file[header.header_bytes()..];
    let read_next = |&bytes: &u64| {
        let sealed = rest.split_off(..bytes as usize + PART_CHECKSUM_BYTES).unwrap();
        read(&sealed[..bytes as usize])
    };
    header.part_bytes.iter().map(read_next).collect()
}
