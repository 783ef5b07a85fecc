//! A key on each line.

use memchr::{memchr, memchr2, memmem};

use super::batcher::Batcher;
use super::decode::{MARK, Text, without_marks};
use super::fault::Fault;
use super::lines::{Lines, without_cr};
use super::reader::KeyReader;

const LONE_CR: &str = "holds a lone CR, taken as part of the key; if it is a line ending, convert \
                       it with tr '\\r' '\\n'";
const INNER_MARK: &str = "holds a byte order mark, taken as part of the key; if files were joined \
                          there, give each its own --file";

pub struct PlainKeys {
    lines: Lines,
    is_marked: bool,
    /// Input without these, the usual kind, is spared a search of every line.
    may_have_cr_or_mark: bool,
    doubt: Option<(u64, &'static str)>,
}

impl PlainKeys {
    pub fn new(Text { reader, is_marked }: Text) -> Self {
        Self { lines: Lines::new(reader), is_marked, may_have_cr_or_mark: false, doubt: None }
    }
}

impl KeyReader for PlainKeys {
    fn read(&mut self, batcher: &mut Batcher) -> Result<bool, Fault> {
        self.may_have_cr_or_mark |= has_cr_or_mark_byte(self.lines.fill()?);
        if !self.may_have_cr_or_mark {
            return self.lines.split(|line, _| batcher.push_line(line));
        }
        self.lines.split(|line, number| {
            let mut key = without_marks(without_cr(line));
            if !has_cr_or_mark_byte(key) {
                return batcher.push_line(key);
            }
            // Editors that write a mark often write no last line ending, and `cat` adds none.
            while self.is_marked
                && let Some(at) = memmem::find(key, MARK)
            {
                batcher.push_line(&key[..at])?;
                key = without_marks(&key[at..]);
            }
            self.doubt = self.doubt.or_else(|| Some((number, doubt_about(key)?)));
            batcher.push_line(key)
        })
    }

    fn line(&self) -> u64 {
        self.lines.number()
    }

    fn doubt(&self) -> Option<(u64, &'static str)> {
        self.doubt
    }
}

fn has_cr_or_mark_byte(text: &[u8]) -> bool {
    memchr2(b'\r', MARK[0], text).is_some()
}

fn doubt_about(key: &[u8]) -> Option<&'static str> {
    let lone_cr = memchr(b'\r', key).map(|_| LONE_CR);
    lone_cr.or_else(|| memmem::find(key, MARK).map(|_| INNER_MARK))
}
