//! Imports and exports, in pieces.

use std::sync::{Arc, OnceLock};

use bloomsmith_binding::{self as binding, Error, Result};
use bloomsmith_client::{Client, Filter, KeyBatch};
use bytes::Bytes;
use napi_derive::napi;

use crate::jobs::Jobs;
use crate::outcome::{Outcome, Value};

#[napi]
pub struct Upload {
    upload: Result<Arc<binding::Upload>>,
    jobs: Arc<Jobs>,
}

impl Upload {
    pub fn start(
        client: Result<Client>,
        request: &str,
        expected: KeyBatch,
        jobs: &Arc<Jobs>,
    ) -> Self {
        let upload =
            client.and_then(|it| binding::Upload::start(it, request, expected, jobs.runtime()));
        Self { upload: upload.map(Arc::new), jobs: Arc::clone(jobs) }
    }
}

#[napi]
impl Upload {
    #[napi]
    pub fn write(&self, piece: &[u8]) -> u32 {
        let upload = self.upload.clone();
        let piece = Bytes::copy_from_slice(piece);
        self.jobs.start(async move { upload?.write(piece).await.map(|()| Outcome::default()) })
    }

    #[napi]
    pub fn finish(&self) -> u32 {
        let upload = self.upload.clone();
        self.jobs.start(async move { upload?.finish().await.map(Outcome::text) })
    }

    #[napi]
    pub fn close(&mut self) {
        self.upload = Err(Error::closed("import"));
    }
}

#[napi]
pub struct Download {
    /// The download is there once it has started.
    open: Result<Arc<(Filter, OnceLock<binding::Download>)>>,
    jobs: Arc<Jobs>,
}

impl Download {
    pub fn new(filter: Result<Filter>, jobs: &Arc<Jobs>) -> Self {
        let open = filter.map(|filter| Arc::new((filter, OnceLock::new())));
        Self { open, jobs: Arc::clone(jobs) }
    }
}

#[napi]
impl Download {
    /// Gives the file's length, as text.
    #[napi]
    pub fn start(&self, request: String) -> u32 {
        let open = self.open.clone();
        self.jobs.start(async move {
            let (filter, cell) = &*open?;
            let download = binding::Download::start(filter, &request).await?;
            Ok(Outcome::text(cell.get_or_init(|| download).total_bytes().to_string()))
        })
    }

    /// Gives no value after the last piece.
    #[napi]
    pub fn next_piece(&self) -> u32 {
        let open = self.open.clone();
        self.jobs.start(async move {
            let (_, download) = &*open?;
            let piece = download.get().ok_or_else(|| Error::closed("export"))?.next().await?;
            let outcome = piece.map(|piece| Outcome::of(Value::B(Vec::from(piece).into())));
            Ok(outcome.unwrap_or_default())
        })
    }

    #[napi]
    pub fn close(&mut self) {
        self.open = Err(Error::closed("export"));
    }
}
