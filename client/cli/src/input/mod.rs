//! Keys from arguments, files or standard input, read on a thread of their own.

mod batcher;
mod buffer;
mod csv_column;
mod csv_records;
mod decode;
mod fault;
mod json_lines;
mod lines;
mod look_alikes;
mod plain;
mod reader;
mod source;
mod syntax;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, ensure};
use bloomsmith_client::{KeyBatch, Spec};
use indicatif::ProgressBar;
use tokio::sync::mpsc;

pub use batcher::{Batch, Texts};
use batcher::{BatchOptions, Batcher};
pub use csv_column::Column;
use csv_column::CsvColumn;
use fault::Fault;
use json_lines::JsonLines;
use plain::PlainKeys;
use reader::KeyReader;
pub use source::Source;
use syntax::KeySyntax;

use crate::describe;
use crate::failure::WrongUsage;
use crate::field_path::FieldPath;
use crate::output;
use crate::progress::Progress;

/// Where a command's keys are.
pub struct Keys {
    pub origin: Origin,
    pub is_hex: bool,
}

pub enum Origin {
    Arguments(Vec<OsString>),
    Files(Vec<PathBuf>, Format),
}

#[derive(Clone)]
pub enum Format {
    Lines,
    Csv(Column),
    JsonLines(FieldPath),
}

/// The reading of keys, under way.
pub struct Input {
    /// Ends at the end of the input, or just before its first fault.
    pub batches: mpsc::Receiver<Batch>,
    pub progress: Progress,
    reader: JoinHandle<Result<()>>,
}

impl Input {
    /// `spec` is the filter's. With `prints`, each batch has its [`Texts`].
    pub fn start(Keys { origin, is_hex }: Keys, spec: &Spec, prints: bool) -> Result<Self> {
        let syntax = KeySyntax::of(spec);
        ensure!(
            !(is_hex && syntax.is_integer()),
            WrongUsage("--hex gives bytes, but this filter takes integers".into())
        );
        let has_records = matches!(origin, Origin::Files(_, Format::Csv(_) | Format::JsonLines(_)));
        let keeps_texts = prints && (has_records || is_hex || syntax.is_integer());
        let (mut batcher, batches) = Batcher::new(BatchOptions { syntax, is_hex, keeps_texts });

        let progress = match &origin {
            Origin::Arguments(_) => None,
            Origin::Files(paths, _) => Some(source::check_all(paths)?),
        };
        // A bar would garble keys on the same terminal, where a pipe may end too.
        let has_room = !prints || output::stdout_metadata().is_ok_and(|out| out.is_file());
        let progress = progress.filter(|_| has_room).unwrap_or_else(Progress::hidden);
        let bar = progress.bar.clone();

        let reader = thread::Builder::new().spawn(move || {
            let result = match origin {
                Origin::Arguments(keys) => read_arguments(&keys, &mut batcher),
                Origin::Files(paths, format) => read_files(&paths, &format, &mut batcher, &bar),
            };
            batcher.flush();
            result
        })?;
        Ok(Self { batches, progress, reader })
    }

    /// Once the batches have ended, whether that was the end of the input. `done` is what became
    /// of the `key_count` keys that were read.
    pub fn finish(self, key_count: u64, done: &str) -> Result<()> {
        let result = self.reader.join();
        let result = result.map_err(|_| anyhow!("the thread that reads the keys crashed"))?;
        result.map_err(|fault| match key_count {
            0 => fault,
            _ => anyhow!("{fault:#} ({} before it {done}, none after)", describe::keys(key_count)),
        })
    }
}

/// A few keys, all in one batch.
pub async fn parse_arguments(keys: Vec<OsString>, is_hex: bool, spec: &Spec) -> Result<KeyBatch> {
    let mut input = Input::start(Keys { origin: Origin::Arguments(keys), is_hex }, spec, false)?;
    let mut all = KeyBatch::new();
    while let Some(batch) = input.batches.recv().await {
        batch.keys.iter().for_each(|key| all.push(key));
    }
    input.finish(0, "read")?;
    Ok(all)
}

fn read_arguments(keys: &[OsString], batcher: &mut Batcher) -> Result<()> {
    (1_u64..).zip(keys).try_for_each(|(number, key)| {
        let key = key.as_encoded_bytes();
        batcher.push(key, key).map_err(|fault| anyhow!("key {number} {fault}"))
    })
}

fn read_files(
    paths: &[PathBuf],
    format: &Format,
    batcher: &mut Batcher,
    bar: &ProgressBar,
) -> Result<()> {
    for path in paths {
        let Source { file, label } = Source::open(path)?;
        read_file(bar.wrap_read(file), &label, format.clone(), batcher, bar)?;
        if batcher.is_abandoned() {
            break;
        }
    }
    Ok(())
}

fn read_file(
    file: impl Read + 'static,
    label: &str,
    format: Format,
    batcher: &mut Batcher,
    bar: &ProgressBar,
) -> Result<()> {
    let text = decode::unpack(file, label).and_then(decode::decode);
    let text = text.with_context(|| format!("cannot read {label}"))?;
    let mut reader: Box<dyn KeyReader> = match format {
        Format::Lines => Box::new(PlainKeys::new(text)),
        Format::Csv(column) => Box::new(CsvColumn::new(text, column)),
        Format::JsonLines(path) => Box::new(JsonLines::new(text, path)),
    };
    let mut has_warned = false;
    loop {
        let read = reader.read(batcher);
        if !has_warned && let Some((line, doubt)) = reader.doubt() {
            bar.suspend(|| output::warn(format!("line {line} of {label} {doubt}")));
            has_warned = true;
        }
        let has_more = read.map_err(|fault| {
            let ahead = if let Fault::Nul { lines_ahead } = fault { lines_ahead } else { 0 };
            anyhow!("line {} of {label} {fault}", reader.line() + ahead)
        })?;
        if let Some(warning) = batcher.look_alikes.take_warning() {
            bar.suspend(|| output::warn(format!("{label} {warning}")));
        }
        // The next read may wait, and these keys must not wait with it.
        batcher.flush();
        if !has_more || batcher.is_abandoned() {
            return Ok(());
        }
    }
}
