//! Imports and exports, in pieces.

use std::sync::Arc;

use bloomsmith_binding::{self as binding, Result};
use bloomsmith_client::{Client, Filter};
use bytes::Bytes;
use napi_derive::napi;

use crate::jobs::Jobs;
use crate::outcome::{Outcome, Value, closed};

#[napi]
pub struct Upload {
    upload: Result<Arc<binding::Upload>>,
    jobs: Arc<Jobs>,
}

impl Upload {
    pub fn start(client: Result<Client>, request: &str, jobs: &Arc<Jobs>) -> Self {
        let upload = client.and_then(|it| binding::Upload::start(it, request, jobs.runtime()));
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
        self.upload = Err(closed("import"));
    }
}

#[napi]
pub struct Download {
    download: Result<Arc<binding::Download>>,
    jobs: Arc<Jobs>,
}

impl Download {
    pub async fn start(filter: &Filter, request: &str, jobs: Arc<Jobs>) -> Result<Self> {
        let download = binding::Download::start(filter, request).await?;
        Ok(Self { download: Ok(Arc::new(download)), jobs })
    }
}

#[napi]
impl Download {
    #[napi]
    pub fn total_bytes(&self) -> f64 {
        self.download.as_ref().map_or(0, |download| download.total_bytes()) as f64
    }

    /// Gives no value after the last piece.
    #[napi]
    pub fn next_piece(&self) -> u32 {
        let download = self.download.clone();
        self.jobs.start(async move {
            let piece = download?.next().await?;
            let outcome = piece.map(|piece| Outcome::of(Value::B(Vec::from(piece).into())));
            Ok(outcome.unwrap_or_default())
        })
    }

    #[napi]
    pub fn close(&mut self) {
        self.download = Err(closed("export"));
    }
}
