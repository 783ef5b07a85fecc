//! Some of the keys of a block.

use crate::geometry::STRIPES;

/// The kernel works on this many keys at a time: their hashes stay in the first-level cache, and
/// a stripe's lock is taken once for about 64 of them.
pub(crate) const BLOCK: usize = 1024;

/// Positions in a block of keys.
pub(crate) struct Selection {
    keys: [u16; BLOCK],
    len: usize,
}

/// Appends to a selection, keeping the length in a register until it is dropped.
pub(super) struct Appender<'a> {
    selection: &'a mut Selection,
    len: usize,
}

impl Selection {
    #[inline]
    pub(super) fn none() -> Self {
        Self { keys: [0; BLOCK], len: 0 }
    }

    /// Every key of a block of `len`.
    #[inline]
    pub(crate) fn all(len: usize) -> Self {
        let mut all = Self { len, ..Self::none() };
        all.keys[..len].iter_mut().zip(0..BLOCK as u16).for_each(|(place, key)| *place = key);
        all
    }

    /// The keys of a block whose flag is clear.
    #[inline]
    pub(crate) fn unflagged(flags: &[bool]) -> Self {
        let mut selection = Self::none();
        let mut appender = selection.appender();
        flags.iter().enumerate().for_each(|(key, &flag)| appender.push_if(key, !flag));
        drop(appender);
        selection
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = usize> {
        self.keys[..self.len].iter().map(|&key| key.into())
    }

    #[inline(always)]
    pub(super) fn appender(&mut self) -> Appender<'_> {
        Appender { len: self.len, selection: self }
    }

    pub(super) fn copy_from(&mut self, other: &Self) {
        self.keys[..other.len].copy_from_slice(&other.keys[..other.len]);
        self.len = other.len;
    }

    /// The same keys, stripe by stripe. Equal keys keep their order, so the first is the new one.
    #[inline]
    pub(super) fn grouped_by(&self, stripe: impl Fn(usize) -> usize) -> Self {
        let mut next = [0; STRIPES];
        self.iter().for_each(|key| next[stripe(key)] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut grouped = Self { len: self.len, ..Self::none() };
        for key in self.iter() {
            let place = &mut next[stripe(key)];
            grouped.keys[*place % BLOCK] = key as u16;
            *place += 1;
        }
        grouped
    }
}

impl Appender<'_> {
    /// Has no branch, because `wanted` cannot be predicted.
    #[inline(always)]
    pub(super) fn push_if(&mut self, key: usize, wanted: bool) {
        self.selection.keys[self.len % BLOCK] = key as u16;
        self.len += usize::from(wanted);
    }
}

impl Drop for Appender<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.selection.len = self.len;
    }
}
