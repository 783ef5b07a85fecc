//! Imports and exports, in pieces that the language reads or writes.

use std::io;

use bloomsmith_client::{
    Client, Export, FileFormat, Filter, Funnel, ImportOptions, KeyBatch, KeyType,
};
use bytes::Bytes;
use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, TryStreamExt};
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use crate::calls::describe;
use crate::options::{Fields, choose_if_given, parse_json};
use crate::policy::parse_policy;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ImportFields {
    name: String,
    format: Option<String>,
    funnel: Option<String>,
    key_type: Option<String>,
    merge: Option<bool>,
    force: Option<bool>,
    stack: Option<bool>,
    capacity: Option<u64>,
    fp_rate: Option<f64>,
    policy: Option<Fields>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExportFields {
    format: Option<String>,
    expected_uid: Option<String>,
}

/// An import. If it is dropped before [`finish`](Self::finish), nothing changes.
pub struct Upload {
    /// None ends the file.
    pieces: mpsc::Sender<Option<Bytes>>,
    outcome: Shared<BoxFuture<'static, Result<String>>>,
}

impl Upload {
    /// `request` has `name`, and may have the fields of an [`ImportOptions`]. The file must have
    /// the `expected` keys.
    pub fn start(
        client: Client,
        request: &str,
        expected: KeyBatch,
        runtime: &Handle,
    ) -> Result<Self> {
        let fields: ImportFields = parse_json(request)?;
        let name = fields.name.clone();
        let options = fields.into_options()?;
        let (pieces, inbox) = mpsc::channel(1);
        // A channel that closes is a reader that failed, and must not pass for the file's end.
        let abandoned = tokio_stream::once(Err(io::Error::other("it was abandoned")));
        let inbox = ReceiverStream::new(inbox).map(Ok).chain(abandoned);
        let file = StreamReader::new(inbox.map_while(io::Result::transpose).fuse());
        let task = AbortOnDropHandle::new(runtime.spawn(async move {
            Ok(describe(&client.import_expecting(name, file, options, expected).await?).to_string())
        }));
        let outcome = task.map(|joined| joined.map_err(|_| Error::abandoned())?).boxed().shared();
        Ok(Self { pieces, outcome })
    }

    /// Waits until there is room for `piece`. Fails as soon as the import has.
    pub async fn write(&self, piece: Bytes) -> Result<()> {
        if self.pieces.send(Some(piece)).await.is_err() {
            self.outcome.clone().await?;
        }
        Ok(())
    }

    /// Ends the file, and gives the filter as JSON.
    pub async fn finish(&self) -> Result<String> {
        // If the import has ended, its outcome says why.
        let _ = self.pieces.send(None).await;
        self.outcome.clone().await
    }
}

impl ImportFields {
    fn into_options(self) -> Result<ImportOptions> {
        let mut options = ImportOptions::native().policy(parse_policy(self.policy)?);
        if let Some(format) = choose_if_given("format", FileFormat::ALL, self.format)? {
            options = options.format(format);
        }
        if let Some(funnel) = choose_if_given("funnel", Funnel::ALL, self.funnel)? {
            options = options.funnel(funnel);
        }
        if let Some(key_type) = choose_if_given("key_type", KeyType::ALL, self.key_type)? {
            options = options.key_type(key_type);
        }
        if let Some(capacity) = self.capacity {
            options = options.capacity(capacity);
        }
        if let Some(fp_rate) = self.fp_rate {
            options = options.fp_rate(fp_rate);
        }
        if self.stack == Some(true) {
            options = options.stack();
        }
        if self.merge == Some(true) {
            options = options.merge();
        }
        if self.force == Some(true) {
            options = options.force();
        }
        Ok(options)
    }
}

/// An export.
pub struct Download {
    total_bytes: u64,
    pieces: Mutex<Export>,
}

impl Download {
    /// `request` may have `format` and `expected_uid`.
    pub async fn start(filter: &Filter, request: &str) -> Result<Self> {
        let ExportFields { format, expected_uid } = parse_json(request)?;
        let format = choose_if_given("format", FileFormat::EXPORTED, format)?;
        let format = format.unwrap_or(FileFormat::Native);
        let export = filter.export_expecting(&expected_uid.unwrap_or_default(), format).await?;
        Ok(Self { total_bytes: export.total_bytes(), pieces: Mutex::new(export) })
    }

    /// The length of the whole file.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// The next piece, or None after the last. Safe to cancel.
    pub async fn next(&self) -> Result<Option<Bytes>> {
        Ok(TryStreamExt::try_next(&mut *self.pieces.lock().await).await?)
    }
}
