//! Reading a filter's file.

use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use crate::chunk::{Chunk, Span};
use crate::format::{Checksums, Encoding, Header, Origin, redis_dump, sparse, swap_words};
use crate::layer::Layer;
use crate::source::{Source, write_native};
use crate::{
    Base, Error, FileError, Filter, Hasher, KeyHash, LayerBits, MergePlan, MergeReservation,
    MergeRules, Pairing, PreparedMerge, Resources, WhenTooFull, kernel,
};

const SPARSE_READ_BYTES: usize = 256 << 10;

/// A file whose header is sound and whose length is right, so that nothing is allocated on the
/// word of a header alone. The bits are verified as they are read.
#[derive(Debug)]
pub struct FileReader<R> {
    file: R,
    header: Header,
}

impl<R: Read + Seek> FileReader<R> {
    /// Reads the header.
    pub fn open(mut file: R, origin: Origin) -> Result<Self, Error> {
        let mut start = Vec::new();
        file.rewind()?;
        file.by_ref().take(Header::MAX_BYTES as u64).read_to_end(&mut start)?;
        let length = file.seek(SeekFrom::End(0))?;
        let header = match Header::parse(&start, origin)? {
            Some(header) => header,
            None => Header::of_dump(&mut BufReader::new(&mut file), length, origin)?,
        };
        header.check_length(length)?;
        Ok(Self { file, header })
    }

    /// Reads the header of a native or a [sparse](crate::SparseEncoder) file. A sparse one can be
    /// far shorter than its filter, so this is only for files that the caller has made.
    pub fn open_stored(mut file: R) -> Result<Self, Error> {
        let mut start = Vec::new();
        file.rewind()?;
        file.by_ref().take(sparse::MAX_START_BYTES as u64).read_to_end(&mut start)?;
        match sparse::parse(&start)? {
            Some(header) => Ok(Self { file, header }),
            None => {
                let header = Header::from_bytes(&start)?;
                header.check_length(file.seek(SeekFrom::End(0))?)?;
                Ok(Self { file, header })
            }
        }
    }

    /// What the file holds.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Makes all that the file holds a base, under an empty native chain that takes the adds and
    /// grows. A file from RedisBloom or Spark is always read so, and for it this only sizes that
    /// chain. What is not given follows from the file.
    pub fn stack_under(
        &mut self,
        capacity: Option<u64>,
        fp_rate: Option<f64>,
    ) -> Result<(), Error> {
        self.header.stack_under(capacity, fp_rate)
    }

    /// Fails unless the file has each of `count` keys. `hash` gives their hashes. It reads the
    /// file once, and does not hold it in memory.
    pub fn check_has<H: AsRef<[KeyHash]>, E: From<Error>>(
        &mut self,
        count: usize,
        mut hash: impl FnMut(Hasher) -> Result<H, E>,
    ) -> Result<(), E> {
        let Header { spec, layers, .. } = self.header.clone();
        let hasher_of = |base: Option<Base>| base.map_or(spec.hasher(), |it| it.hasher());
        let hashes = layers.iter().map(|entry| hash(hasher_of(entry.address.base)));
        let hashes = hashes.collect::<Result<Vec<_>, E>>()?;
        let mut by_layer = vec![vec![true; count]; layers.len()];
        self.read(&mut |chunk| {
            let entry = &layers[chunk.layer];
            for (has, &hash) in by_layer[chunk.layer].iter_mut().zip(hashes[chunk.layer].as_ref()) {
                *has = *has
                    && kernel::chunk_has(&entry.geometry, entry.address.id.index, &chunk, hash);
            }
        })?;
        match (0..count).find(|&key| !by_layer.iter().any(|has| has[key])) {
            Some(index) => Err(Error::from(FileError::LacksKey { index, count }).into()),
            None => Ok(()),
        }
    }

    /// Builds the filter, without any slots that have since expired.
    pub fn to_filter(&mut self, resources: &Resources) -> Result<Filter, Error> {
        self.header.check_limits()?;
        let filter = Filter::unallocated(self.header.spec, resources)?;
        self.add_to(&filter)?;
        Ok(filter)
    }

    /// ORs each chain of the file into the same one of a compatible filter, in one pass, however
    /// full that leaves it. Unlike a merge, it may have written some bits by the time that it
    /// finds the file damaged.
    pub fn add_to(&mut self, filter: &Filter) -> Result<(), Error> {
        filter.or_source(self)
    }

    /// Finishes a merge from this file that was [postponed](crate::PreparedMerge::postpone).
    pub fn merge_into(
        &mut self,
        filter: &Filter,
        reservation: &mut MergeReservation,
    ) -> Result<(), Error> {
        filter.finish_merge(reservation, self)
    }

    /// The bits that [`add_to`](Self::add_to) would set, unless they are more than `most`.
    pub fn lacking_in(
        &mut self,
        filter: &Filter,
        most: usize,
    ) -> Result<Option<Vec<LayerBits>>, Error> {
        filter.patches().lacking_in(self, most)
    }

    fn read_sparse(
        &mut self,
        fill: &dyn Fn(Span, &mut Vec<u8>),
        visit: &mut dyn FnMut(Chunk<'_>),
    ) -> Result<(), Error> {
        self.file.seek(SeekFrom::Start(self.header.start().len() as u64))?;
        let file = BufReader::with_capacity(SPARSE_READ_BYTES, &mut self.file);
        sparse::read_chunks(file, &self.header, fill, visit)
    }

    /// Writes the same filter in the native format, without holding it in memory.
    pub fn write_native(&mut self, out: impl Write) -> Result<(), Error> {
        write_native(self, out)
    }
}

// These are here so that the filter need not know the reader, which builds filters.
impl Filter {
    /// Checks a merge from a file, and verifies all of the file.
    pub fn prepare_file_merge<'a>(
        &'a self,
        file: &'a mut FileReader<impl Read + Seek>,
        when_too_full: WhenTooFull,
    ) -> Result<PreparedMerge<'a>, Error> {
        self.prepare_merge_from(Box::new(file), MergeRules::default(), when_too_full)
    }

    /// [`plan_merge`](Self::plan_merge), from a file.
    pub fn plan_file_merge<'a>(
        &self,
        file: &'a mut FileReader<impl Read + Seek>,
        rules: MergeRules,
    ) -> Result<MergePlan<'a>, Error> {
        self.plan_merge_from(Box::new(file), rules)
    }

    /// [`plan_merge`](Self::plan_merge), from a sparse file with the lines in which the giver of
    /// `pairing` differs from this filter.
    pub fn plan_merge_of_difference<'a>(
        &self,
        file: &'a mut FileReader<impl Read + Seek>,
        pairing: &Pairing,
        rules: MergeRules,
    ) -> Result<MergePlan<'a>, Error> {
        let layer = |position| self.layer(&pairing.in_taker(position)?);
        let alike = (0..file.header.layers.len()).map(layer).collect();
        self.plan_merge_from(Box::new(Rebuilt { file, alike }), rules)
    }

    /// Checks a merge from the file of a [`MergePlan`], or from one that
    /// [needs none](Self::needs_plan). Each of its chains goes into the same one here, so copies of
    /// a filter stay alike.
    pub fn prepare_planned_merge<'a>(
        &'a self,
        file: &'a mut FileReader<impl Read + Seek>,
        when_too_full: WhenTooFull,
    ) -> Result<PreparedMerge<'a>, Error> {
        self.prepare_planned_merge_from(Box::new(file), when_too_full)
    }

    /// Reads a native file, with no limit on memory and no clock. [`FileReader`] has more choices.
    pub fn read_from(file: impl Read + Seek) -> Result<Self, Error> {
        FileReader::open(file, Origin::Native)?.to_filter(&Resources::default())
    }
}

impl<R: Read + Seek> Source for FileReader<R> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn read(&mut self, visit: &mut dyn FnMut(Chunk<'_>)) -> Result<(), Error> {
        if let Encoding::RedisDump { strings, .. } = &self.header.encoding {
            let file = &mut BufReader::new(&mut self.file);
            return redis_dump::read_chunks(file, strings, self.header.spans(), visit);
        }
        if let Encoding::Sparse { .. } = self.header.encoding {
            return self.read_sparse(&sparse::fill_with_zeros, visit);
        }
        let start = self.header.start();
        let mut checksums = Checksums::after(start);
        let mut offset = self.file.seek(SeekFrom::Start(start.len() as u64))?;
        let mut bytes = Vec::new();
        for span in self.header.spans() {
            let length = span.words * 8;
            bytes.resize(length + self.header.trailer_bytes(), 0);
            self.file.read_exact(&mut bytes)?;
            let (words, checksum) = bytes.split_at_mut(length);
            if !self.header.is_native() {
                swap_words(words);
            } else if checksums.next(words) != checksum {
                return Err(FileError::Checksum(offset).into());
            }
            offset += bytes.len() as u64;
            bytes.truncate(length);
            bytes.resize(span.padded_bytes(), 0);
            visit(span.chunk(&bytes));
        }
        Ok(())
    }
}

/// A filter of which a sparse file has the lines that differ from other layers.
struct Rebuilt<'a, R> {
    file: &'a mut FileReader<R>,
    /// For each of its layers, the one that has the rest.
    alike: Vec<Option<Arc<Layer>>>,
}

impl<R: Read + Seek> Source for Rebuilt<'_, R> {
    fn header(&self) -> &Header {
        &self.file.header
    }

    fn read(&mut self, visit: &mut dyn FnMut(Chunk<'_>)) -> Result<(), Error> {
        let fill = |span: Span, bytes: &mut Vec<u8>| match &self.alike[span.layer] {
            Some(layer) => layer.copy_lines(span.lines(), bytes),
            None => sparse::fill_with_zeros(span, bytes),
        };
        self.file.read_sparse(&fill, visit)
    }
}
