//! Gathers keys into batches, with what is to be printed for them.

use std::mem;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use bloomsmith_client::{KeyBatch, KeyRef};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::fault::Fault;
use super::look_alikes::LookAlikes;
use super::syntax::{KeySyntax, decode_hex};

/// Enough to keep the reader busy while a reply is printed.
const QUEUED_BATCHES: usize = 16;

/// Of texts that wait for their answers. The SDK bounds the keys, but knows nothing of these.
const MAX_WAITING_TEXT_BYTES: usize = 16 << 20;

/// Printed texts give their memory back for later ones, since to map it anew takes a fifth of the
/// command's time. One with a huge record does not.
const MAX_SPARE_TEXTS: usize = 32;
const MAX_SPARE_TEXT_BYTES: usize = 512 << 10;

pub struct Batch {
    pub keys: KeyBatch,
    pub texts: Texts,
}

/// What is printed for the keys of a batch.
#[derive(Default)]
pub struct Texts {
    /// A table's header, which comes before them.
    pub header: Option<Vec<u8>>,
    /// Empty if each key is its own text.
    texts: KeyBatch,
    _memory: Option<OwnedSemaphorePermit>,
    spares: Option<SyncSender<KeyBatch>>,
}

impl Drop for Texts {
    fn drop(&mut self) {
        if let Some(spares) = &self.spares
            && self.texts.size_bytes() <= MAX_SPARE_TEXT_BYTES
        {
            self.texts.clear();
            // There may be enough already.
            let _ = spares.try_send(mem::take(&mut self.texts));
        }
    }
}

impl Texts {
    /// The line or the record of each of the `keys` that these came with.
    pub fn of<'a>(&'a self, keys: &'a KeyBatch) -> impl Iterator<Item = &'a [u8]> {
        let texts = if self.texts.is_empty() { keys } else { &self.texts };
        texts.iter().filter_map(|key| match key {
            KeyRef::Bytes(text) => Some(text),
            KeyRef::Int(_) => None,
        })
    }
}

#[derive(Clone, Copy)]
pub struct BatchOptions {
    pub syntax: KeySyntax,
    pub is_hex: bool,
    /// They are printed, and differ from the keys: `007` is printed as it came.
    pub keeps_texts: bool,
}

pub struct Batcher {
    options: BatchOptions,
    keys: KeyBatch,
    texts: Texts,
    decoded: Vec<u8>,
    pub look_alikes: LookAlikes,
    /// Of the first header.
    column_names: Option<Vec<Vec<u8>>>,
    sender: mpsc::Sender<Batch>,
    text_memory: Arc<Semaphore>,
    spare_texts: (SyncSender<KeyBatch>, Receiver<KeyBatch>),
    runtime: Handle,
}

impl Batcher {
    /// The batcher blocks, so it needs a thread of its own.
    pub fn new(options: BatchOptions) -> (Self, mpsc::Receiver<Batch>) {
        let (sender, batches) = mpsc::channel(QUEUED_BATCHES);
        let batcher = Self {
            options,
            keys: KeyBatch::new(),
            texts: Texts::default(),
            decoded: Vec::new(),
            look_alikes: LookAlikes::default(),
            column_names: None,
            sender,
            text_memory: Arc::new(Semaphore::new(MAX_WAITING_TEXT_BYTES)),
            spare_texts: sync_channel(MAX_SPARE_TEXTS),
            runtime: Handle::current(),
        };
        (batcher, batches)
    }

    /// Skips a blank line. Spaces can be a byte key, but never a number.
    #[inline(always)]
    pub fn push_line(&mut self, line: &[u8]) -> Result<(), Fault> {
        let is_number = self.options.is_hex || self.options.syntax.is_integer();
        let content = if is_number { line.trim_ascii() } else { line };
        if content.is_empty() { Ok(()) } else { self.push(line, line) }
    }

    #[inline(always)]
    pub fn push(&mut self, key: &[u8], text: &[u8]) -> Result<(), Fault> {
        let BatchOptions { syntax, is_hex, keeps_texts } = self.options;
        if is_hex {
            decode_hex(key, &mut self.decoded)?;
        } else if !syntax.is_integer() {
            self.look_alikes.check(key);
        }
        syntax.push(if is_hex { &self.decoded } else { key }, &mut self.keys)?;
        if keeps_texts {
            self.texts.texts.push(text);
        }
        if self.keys.is_full() || self.texts.texts.is_full() {
            self.flush();
        }
        Ok(())
    }

    /// Later files must have the key under the same name. Only the first header is printed, so
    /// printed records must fit all of it.
    pub fn push_header(
        &mut self,
        names: &[Vec<u8>],
        key_index: usize,
        text: &[u8],
    ) -> Result<(), Fault> {
        let is_printed = self.options.keeps_texts;
        let names = if is_printed { names } else { &names[key_index..=key_index] };
        match &self.column_names {
            None => {
                self.column_names = Some(names.to_vec());
                self.texts.header = is_printed.then(|| text.to_vec());
                Ok(())
            }
            Some(first) if first != names => Err(Fault::BadRecord(
                "has other columns than the first file: run each file alone".into(),
            )),
            Some(_) => Ok(()),
        }
    }

    #[cold]
    pub fn flush(&mut self) {
        if self.keys.is_empty() && self.texts.header.is_none() {
            return;
        }
        // The next batch is probably as large.
        let next_keys = KeyBatch::with_capacity(self.keys.size_bytes());
        let text_bytes = self.texts.texts.size_bytes();
        let keys = mem::replace(&mut self.keys, next_keys);
        let mut texts = mem::take(&mut self.texts);
        let (giver, spares) = &self.spare_texts;
        texts.spares = Some(giver.clone());
        self.texts.texts =
            spares.try_recv().unwrap_or_else(|_| KeyBatch::with_capacity(text_bytes));
        let share = text_bytes.min(MAX_WAITING_TEXT_BYTES) as u32;
        let memory = Arc::clone(&self.text_memory).acquire_many_owned(share);
        texts._memory = self.runtime.block_on(memory).ok();
        // This fails only once the command has ended.
        let _ = self.sender.blocking_send(Batch { keys, texts });
    }

    /// The command has ended.
    pub fn is_abandoned(&self) -> bool {
        self.sender.is_closed()
    }
}
