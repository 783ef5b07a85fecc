//! The calls that move whole filters: export, import and merge. Each first waits for a lease, since
//! it holds a few buffers. `hang_up` closes the connection of a caller who stalls with one.

use std::sync::Arc;

use bloomsmith_filter::{Format, MergeReport, Origin};
use bytes::Bytes;
use futures_util::stream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use tokio_util::sync::CancellationToken;

use super::access::{Admin, Caller, Permit, Read};
use super::backend::{Backend, Consistency, PermittedSource};
use super::export::Export;
use super::incoming_file::{Destination, FilePieces, IncomingFile};
use super::info::FilterInfo;
use super::keys::{KeyBatch, KeyForm};
use super::lifecycle::parse_expected_uid;
use super::sharded::Sharded;
use super::stopping::until_stopping;
use crate::catalog::Policy;
use crate::contract::MAX_EXPECTED_KEYS;
use crate::error::{Error, Result};
use crate::limits::{Lease, Pools};
use crate::peers::PeerRequest;
use crate::store::{FilterEntry, Keys, MergeOptions, OwnChain, Upload};

pub(crate) struct Transfers {
    backend: Arc<Backend>,
    sharded: Option<Arc<Sharded>>,
    pools: Arc<Pools>,
    stopping: CancellationToken,
}

/// One message of an import. Of any but the first, only `data` counts.
pub(crate) struct ImportRequest {
    pub(crate) name: String,
    pub(crate) origin: Origin,
    /// Into the filter that has the name, in place of creating one.
    pub(crate) merge: bool,
    pub(crate) force: bool,
    pub(crate) stack: bool,
    pub(crate) policy: Policy,
    pub(crate) own_chain: OwnChain,
    pub(crate) expected: KeyForm,
    pub(crate) data: Bytes,
}

pub(crate) struct MergeRequest {
    pub(crate) name: String,
    pub(crate) source: String,
    /// Where the source is, if not here.
    pub(crate) peer: Option<PeerRequest>,
    pub(crate) force: bool,
    pub(crate) dry_run: bool,
    pub(crate) stack: bool,
}

impl Transfers {
    pub(super) fn new(
        backend: Arc<Backend>,
        sharded: Option<Arc<Sharded>>,
        pools: Arc<Pools>,
        stopping: CancellationToken,
    ) -> Self {
        Self { backend, sharded, pools, stopping }
    }

    pub(crate) async fn export(
        &self,
        caller: &Caller,
        hang_up: &CancellationToken,
        name: String,
        expected_uid: &str,
        format: Format,
        consistency: Consistency,
    ) -> Result<Export> {
        let filter = caller.authorize::<Read>("name", name)?;
        let expected = parse_expected_uid(expected_uid)?;
        let lease = self.pools.exports.lease(1, hang_up).await;
        let export = match &self.sharded {
            Some(sharded) => sharded.exports.export(&filter, expected, format, consistency).await?,
            None => {
                self.backend
                    .export(&filter, expected, format, consistency, self.stopping.clone())
                    .await?
            }
        };
        lease.wait_for_client();
        let pieces = export.pieces.inspect(move |_| lease.wait_for_client()).boxed();
        Ok(Export { pieces, ..export })
    }

    pub(crate) async fn import(
        &self,
        caller: &Caller,
        hang_up: &CancellationToken,
        requests: impl Stream<Item = Result<ImportRequest>> + Send + 'static,
    ) -> Result<FilterInfo> {
        let lease = self.pools.imports_and_merges.lease(1, hang_up).await;
        let mut requests = until_stopping(requests, &self.stopping);
        lease.wait_for_client();
        let first = requests.try_next().await?;
        lease.client_is_done();
        let name = first.as_ref().map(|first| first.name.clone()).unwrap_or_default();
        let filter = caller.authorize::<Admin>("name", name)?;
        let first = first.ok_or(Error::InvalidRequest("the import has no message".into()))?;
        let imported = self.receive(&filter, first, requests, lease).await;
        imported.map_err(|error| filter.subject().explain(error))
    }

    async fn receive(
        &self,
        filter: &Permit<Admin>,
        first: ImportRequest,
        requests: impl Stream<Item = Result<ImportRequest>> + Send + 'static,
        lease: Lease,
    ) -> Result<FilterInfo> {
        let own_chain = first.own_chain_to_make()?;
        let ImportRequest { origin, merge, force, stack, policy, expected, data, .. } = first;
        let upload = Upload { origin, own_chain, expected: expected_keys(expected)? };
        let pieces = stream::iter([Ok(data)]).chain(requests.map_ok(|request| request.data));
        let destination = if merge {
            Destination::ExistingFilter(MergeOptions { force, stack, ..MergeOptions::default() })
        } else {
            Destination::NewFilter(policy)
        };
        if let Some(sharded) = &self.sharded {
            return sharded
                .imports
                .import(filter, FilePieces::new(pieces, &lease), upload, destination)
                .await;
        }
        let entry = self.import_here(filter, pieces, upload, destination, lease).await?;
        // For its line in the log.
        entry.rate_if_over_capacity(filter.name());
        self.backend.describe(filter.name().clone(), entry).await
    }

    async fn import_here(
        &self,
        filter: &Permit<Admin>,
        pieces: impl Stream<Item = Result<Bytes>> + Send,
        upload: Upload,
        destination: Destination,
        lease: Lease,
    ) -> Result<Arc<FilterEntry>> {
        // The check of the header goes by this server's own catalog.
        self.backend.sync_catalog(Consistency::Majority).await.map_err(Error::before_any_change)?;
        let mut pieces = FilePieces::new(pieces, &lease);
        let incoming = IncomingFile::new(pieces.read_start().await?, pieces, upload)?;
        match destination {
            Destination::ExistingFilter(options) => {
                self.backend.check_merge(filter, incoming.header.as_ref(), options.stack)?;
                let (file, header) = incoming.into_spool(&self.backend).await?;
                self.backend.merge_file(filter, file, *header.spec(), options).await
            }
            Destination::NewFilter(policy) => {
                self.backend.check_import(filter, incoming.header.as_ref())?;
                if let Some(header) = incoming.header_if_small() {
                    let file = incoming.into_start();
                    return self.backend.import_small(filter, file, &header, policy, lease).await;
                }
                let (file, _) = incoming.into_spool(&self.backend).await?;
                self.backend.import(filter, file, policy, None).await
            }
        }
    }

    pub(crate) async fn merge(
        &self,
        caller: &Caller,
        hang_up: &CancellationToken,
        request: MergeRequest,
    ) -> Result<MergeReport> {
        let MergeRequest { name, source, peer, force, dry_run, stack } = request;
        let options = MergeOptions { force, dry_run, stack, ..MergeOptions::default() };
        let target = caller.authorize::<Admin>("name", name)?;
        // On a peer too, or a scoped token could read any filter of one that asks for no token.
        let source = caller.authorize::<Read>("source", source)?;
        let _lease = self.pools.imports_and_merges.lease(1, hang_up).await;
        if let Some(sharded) = &self.sharded {
            let pull = self.backend.prepare_pull(&target, &source, peer, options)?;
            return sharded
                .merges
                .merge(&pull)
                .await
                .map_err(|error| target.subject().explain(error));
        }
        self.check_exists(&target).await?;
        let merged = if peer.is_some() {
            self.backend.pull(&self.backend.prepare_pull(&target, &source, peer, options)?).await
        } else {
            self.backend.merge(&target, PermittedSource::Filter(source), options).await
        };
        Ok(merged.map_err(|error| target.subject().explain(error))?.report)
    }

    async fn check_exists(&self, target: &Permit<Admin>) -> Result<()> {
        self.backend.get(target, Consistency::Majority).await.map_err(Error::before_any_change)?;
        Ok(())
    }
}

impl ImportRequest {
    /// Set if the import makes a filter with the file as its bases.
    fn own_chain_to_make(&self) -> Result<Option<OwnChain>> {
        let refuse = |why: &str| Err(Error::InvalidRequest(why.into()));
        let is_sized = self.own_chain.capacity.is_some() || self.own_chain.fp_rate.is_some();
        match self.origin {
            _ if self.merge && is_sized => {
                refuse("capacity or fp_rate is set, but a merge keeps its target's")
            }
            _ if self.merge => Ok(None),
            Origin::Native if self.stack || is_sized => refuse(
                "a native file keeps its own spec, so it takes stack only with merge, and no \
                 capacity or fp_rate",
            ),
            Origin::Guava(_) if is_sized && !self.stack => {
                refuse("capacity or fp_rate is set, which Guava's file takes only with stack")
            }
            Origin::Native | Origin::Guava(_) => Ok(self.stack.then_some(self.own_chain)),
            Origin::RedisBloom(_) | Origin::Spark(_) => Ok(Some(self.own_chain)),
        }
    }
}

fn expected_keys(form: KeyForm) -> Result<Option<Arc<dyn Keys>>> {
    let keys = KeyBatch::new(form, None)?;
    match keys.count() {
        0 => Ok(None),
        1..=MAX_EXPECTED_KEYS => Ok(Some(Arc::new(keys))),
        count => Err(Error::InvalidBatch(format!(
            "expect has {count} keys; the limit is {MAX_EXPECTED_KEYS}"
        ))),
    }
}
