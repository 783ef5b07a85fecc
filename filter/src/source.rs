//! A filter's bits, a chunk at a time: what merges, files and digests read.

use std::io::Write;
use std::sync::Arc;

use crate::chunk::{Chunk, Span};
use crate::format::Checksums;
use crate::layer::Layer;
use crate::{Base, Error, Header, LayerAddress};

/// Something that holds a filter and can be read more than once.
pub(crate) trait Source {
    fn header(&self) -> &Header;

    /// Visits every chunk of every layer, in order.
    fn read(&mut self, visit: &mut dyn FnMut(Chunk<'_>)) -> Result<(), Error>;
}

impl<S: Source> Source for &mut S {
    fn header(&self) -> &Header {
        (**self).header()
    }

    fn read(&mut self, visit: &mut dyn FnMut(Chunk<'_>)) -> Result<(), Error> {
        (**self).read(visit)
    }
}

/// Writes `source` as a native file, without holding it in memory.
pub(crate) fn write_native(source: &mut dyn Source, mut out: impl Write) -> Result<(), Error> {
    let header = Header::native(source.header().spec, source.header().layers.clone());
    let start = header.start();
    let mut spans = header.spans();
    let mut checksums = Checksums::after(start);
    // The visitor cannot fail, so the first error is kept here and later chunks are skipped.
    let mut written = out.write_all(start);
    source.read(&mut |chunk| {
        if let (Ok(()), Some(span)) = (&written, spans.next()) {
            let words = &chunk.bytes[..span.words * 8];
            written = out.write_all(words).and_then(|()| out.write_all(&checksums.next(words)));
        }
    })?;
    written?;
    Ok(out.flush()?)
}

/// The layers that a live filter had at one moment. Bits are only ever set, so reading them later
/// gives at least what they held then, with no pause and no copy.
pub(crate) struct Snapshot {
    pub(crate) header: Header,
    /// In the order of the header's.
    pub(crate) layers: Vec<Arc<Layer>>,
}

impl Snapshot {
    pub(crate) fn position(&self, address: &LayerAddress) -> Option<usize> {
        self.header.layers.iter().position(|entry| entry.address == *address)
    }

    /// Each chain that has a layer, and its layers.
    pub(crate) fn chains(&self) -> impl Iterator<Item = (Option<Base>, &[Arc<Layer>])> {
        self.header.chains().map(|(base, layers)| (base, &self.layers[layers]))
    }

    /// Replaces the contents of `bytes` with the chunk at `span`.
    pub(crate) fn copy(&self, span: Span, bytes: &mut Vec<u8>) {
        self.layers[span.layer].copy_lines(span.lines(), bytes);
    }
}

impl Source for Snapshot {
    fn header(&self) -> &Header {
        &self.header
    }

    fn read(&mut self, visit: &mut dyn FnMut(Chunk<'_>)) -> Result<(), Error> {
        let mut bytes = Vec::new();
        for span in self.header.spans() {
            self.copy(span, &mut bytes);
            visit(span.chunk(&bytes));
        }
        Ok(())
    }
}
