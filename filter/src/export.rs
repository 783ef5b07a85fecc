//! Writing a live filter as a file.

use std::io::{self, Write};
use std::sync::Arc;

use crate::chunk::Span;
use crate::format::{CHECKSUM_BYTES, Checksums, Format, Header, swap_words};
use crate::source::Snapshot;

/// A filter's file, as pieces of up to 256 KiB that are read from the filter when asked for. It
/// has every key that was added before [`Filter::export`](crate::Filter::export), and perhaps
/// some later ones.
pub struct Export {
    snapshot: Snapshot,
    /// The first piece, until it is taken.
    start: Option<Vec<u8>>,
    spans: Box<dyn Iterator<Item = Span> + Send>,
    checksums: Checksums,
}

impl Export {
    pub(crate) fn new(mut snapshot: Snapshot, format: Format) -> Self {
        snapshot.header = snapshot.header.into_format(format);
        let start = snapshot.header.start().to_vec();
        Self {
            spans: Box::new(snapshot.header.spans()),
            checksums: Checksums::after(&start),
            start: Some(start),
            snapshot,
        }
    }

    /// What the file holds, and how long it is.
    pub fn header(&self) -> &Header {
        &self.snapshot.header
    }

    /// Whether `later` holds all the memory that this holds. If not, the filter has let some go.
    pub fn is_within(&self, later: &Self) -> bool {
        let is_in_later = |layer| later.snapshot.layers.iter().any(|it| Arc::ptr_eq(it, layer));
        self.snapshot.layers.iter().all(is_in_later)
    }

    /// Writes the rest of the file.
    pub fn write_to(mut self, mut out: impl Write) -> io::Result<()> {
        let mut piece = Vec::new();
        while self.next_into(&mut piece) {
            out.write_all(&piece)?;
        }
        out.flush()
    }

    /// Replaces the contents of `piece` with the next piece. False at the end of the file.
    fn next_into(&mut self, piece: &mut Vec<u8>) -> bool {
        if let Some(start) = self.start.take() {
            *piece = start;
            return true;
        }
        let Some(span) = self.spans.next() else { return false };
        piece.reserve_exact((span.padded_bytes() + CHECKSUM_BYTES).saturating_sub(piece.len()));
        self.snapshot.copy(span, piece);
        piece.truncate(span.words * 8);
        if self.snapshot.header.is_native() {
            piece.extend(self.checksums.next(piece));
        } else {
            swap_words(piece);
        }
        true
    }
}

impl Iterator for Export {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let mut piece = Vec::new();
        self.next_into(&mut piece).then_some(piece)
    }
}
