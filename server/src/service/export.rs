//! A filter's file as it leaves.

use std::sync::Arc;

use bloomsmith_filter::Format;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio_util::sync::CancellationToken;

use crate::catalog::Uid;
use crate::error::{Error, Result};
use crate::store::{FilterEntry, Store};

pub(crate) struct Export {
    pub(crate) uid: Uid,
    pub(crate) total_bytes: u64,
    pub(crate) pieces: BoxStream<'static, Result<Bytes>>,
}

impl Export {
    pub(super) async fn start(
        store: &Arc<Store>,
        entry: Arc<FilterEntry>,
        format: Format,
        stopping: CancellationToken,
    ) -> Result<Self> {
        let exported = Arc::clone(&entry);
        let export = store.blocking(move |_| Ok(exported.filter.export(format)?)).await?;
        let total_bytes = export.header().file_bytes();
        // A piece takes microseconds, and is made only when the client is ready for it.
        let pieces = stream::iter(store.exports.track(&entry, export)).then(move |piece| {
            let is_stopping = stopping.is_cancelled();
            async move {
                tokio::task::yield_now().await;
                if is_stopping { Err(Error::ShuttingDown) } else { piece.map(Bytes::from) }
            }
        });
        Ok(Self { uid: entry.uid, total_bytes, pieces: pieces.boxed() })
    }
}
