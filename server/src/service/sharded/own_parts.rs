//! This shard's side of the work. The server that was called has authorized it.

use std::collections::BTreeMap;
use std::convert::identity;
use std::future::ready;
use std::sync::Arc;

use bloomsmith_filter::{FileError, Format};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::changes::Changes;
use super::directory::Directory;
use super::tasks::{ImportKind, Task};
use crate::catalog::{Catalog, Command, Name, Prefix, Record, Seat, Template, Uid};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::pipeline::latest_reports;
use crate::routing::wire_forms::{Followed, Merged};
use crate::service::access::{Permit, PrefixPermit, Read};
use crate::service::backend::{Backend, Consistency, PermittedSelection, PermittedSource};
use crate::service::deployment::Deployment;
use crate::service::export::Export;
use crate::service::info::{FilterInfo, TemplateInfo};
use crate::service::monitor::Monitor;
use crate::service::stopping::until_stopping;
use crate::shards::{AddTurn, PartKeys, Piece, Pieces, ServerState, ShardServer, Shards};
use crate::store::{FilterEntry, HashedKeys, Spool, Store};
use crate::writer::{AddOutcome, MergeOutcome, Pull};

pub(super) struct OwnParts {
    pub(super) shards: Arc<Shards>,
    pub(super) deployment: Deployment,
    pub(super) backend: Arc<Backend>,
    pub(super) directory: Directory,
    pub(super) changes: Arc<Changes>,
    pub(super) monitor: Monitor,
    pub(super) stopping: CancellationToken,
}

impl ShardServer for Arc<OwnParts> {
    fn state(&self) -> ServerState {
        let mut health = self.monitor.health_within_shard();
        health.local &= !self.stopping.is_cancelled();
        ServerState {
            seat: self.shards.stored_seat(),
            is_empty: self.store().manifest.catalog(Catalog::is_empty),
            filter_count: self.store().manifest.filter_count(),
            health,
            report: self.monitor.replica_reports().into_iter().find(|report| report.is_me),
        }
    }

    fn check_seat(&self, seat: Seat) -> Result<()> {
        if self.shards.seat()? == seat {
            return Ok(());
        }
        Err(Error::Outside(format!("it is not shard {} of the caller's cluster", seat.shard)))
    }

    fn add(&self, keys: PartKeys, mut turn: AddTurn) -> BoxFuture<'static, Result<AddOutcome>> {
        let parts = Arc::clone(self);
        Box::pin(async move {
            let (name, consistency) = (keys.name.clone(), consistency_of(&keys));
            let add = async {
                let mut sequence = turn.wait().await?;
                let filter = Permit::for_shards(name.clone());
                let pending = parts
                    .backend
                    .add(filter, Arc::new(keys), consistency, &mut sequence, identity)
                    .await?;
                turn.pass_on(sequence);
                pending.reply().await
            };
            add.await.map_err(|error| parts.explain(&name, error))
        })
    }

    fn contains(&self, keys: PartKeys) -> BoxFuture<'static, Result<Vec<bool>>> {
        let parts = Arc::clone(self);
        Box::pin(async move {
            let (name, consistency) = (keys.name.clone(), consistency_of(&keys));
            let pending = parts.backend.contains(
                Permit::for_shards(name.clone()),
                Arc::new(keys),
                consistency,
                identity,
            );
            pending.and_then(|it| it.reply()).await.map_err(|error| parts.explain(&name, error))
        })
    }

    fn run(&self, first: Piece, rest: Pieces) -> Pieces {
        let parts = Arc::clone(self);
        let start = async move {
            let task: Task = first.value()?;
            let failing_shard = (!task.spans_shards()).then(|| parts.shards.own_shard());
            let replies = parts.start(task, first.hashes, rest).try_flatten_stream();
            Ok(replies.map_err(move |error| match failing_shard {
                Some(shard) => error.on_shard(shard),
                None => error,
            }))
        };
        start.try_flatten_stream().boxed()
    }
}

impl OwnParts {
    async fn start(
        self: Arc<Self>,
        task: Task,
        hashes: HashedKeys,
        rest: Pieces,
    ) -> Result<Pieces> {
        let Self { backend, directory, changes, .. } = &*self;
        let reply = match task {
            Task::Locate { selection, consistency } => {
                Piece::of(&directory.locate(&selection, consistency).await?)
            }
            Task::Page { prefixes, after, limit, consistency } => {
                Piece::of(&directory.page(&prefixes, &after, limit, consistency).await?)
            }
            Task::Change(command) => Piece::of(&Arc::clone(changes).make(command).boxed().await?),
            Task::BeginImport { id, name, part_count } => {
                Piece::of(&changes.begin_import(id, name, part_count).boxed().await?)
            }
            Task::EndImport { id, name, has_succeeded } => {
                Piece::of(&changes.end_import(id, name, has_succeeded).boxed().await?)
            }
            Task::ListTemplates { prefixes, consistency } => Piece::of(
                &backend.list_templates(&PrefixPermit::for_shards(prefixes), consistency).await?,
            ),
            Task::Check { needs_disk } => {
                backend.sync_catalog(Consistency::Majority).await?;
                if needs_disk {
                    changes.check_own_disk().await?;
                }
                Piece::of(&())
            }
            Task::Execute(command) => {
                Piece::of(&backend.execute_for_shards(command).await.map(drop)?)
            }
            Task::SetTemplate(prefix, template) => {
                backend
                    .execute_for_shards(Command::SetTemplate { prefix: prefix.clone(), template })
                    .await?;
                Piece::of(&TemplateInfo::read(self.store(), prefix, template))
            }
            Task::ReplaceTemplates(templates) => {
                Piece::of(&self.replace_templates(templates).await?)
            }
            Task::Describe { filter, with_digest, allows_damage, consistency } => {
                Piece::of(&self.describe(filter, with_digest, allows_damage, consistency).await?)
            }
            Task::DescribeAll { filters, consistency } => {
                Piece::of(&self.describe_all(filters, consistency).await?)
            }
            Task::Search { filters, any_only, consistency } => {
                self.search(filters, hashes, any_only, consistency).await
            }
            Task::Import { name, file_bytes, kind } => {
                Piece::of(&self.import(name, file_bytes, kind, rest).boxed().await?)
            }
            Task::Merge(pull) => Piece::of(&Merged::from(self.merge(&pull).boxed().await?)),
            // A shard of one server has no other to lose.
            Task::RemoveReplicas(_) if self.deployment.replica().is_none() => {
                Piece::of(&[&self.shards.position.address])
            }
            Task::RemoveReplicas(addresses) => {
                Piece::of(&self.deployment.remove_replicas(&addresses, &self.stopping).await?)
            }
            Task::Export { filter, is_for_guava, consistency } => {
                return self.export(filter, is_for_guava, consistency, rest).await;
            }
            Task::Follow(pull) => return Ok(self.follow(pull)),
            Task::Subscribe { name, part, first_mark } => {
                let asks = rest.map(|piece| piece?.into_ask()).boxed();
                let updates = backend.subscribe(&Permit::for_shards(name), part, first_mark, asks);
                return Ok(until_stopping(updates.map_ok(Piece::of_update), &self.stopping));
            }
        };
        Ok(stream::iter([reply]).boxed())
    }

    async fn replace_templates(&self, templates: Vec<(Prefix, Template)>) -> Result<()> {
        self.backend.sync_catalog(Consistency::Majority).await?;
        let wanted = BTreeMap::from_iter(templates);
        let present = self.store().manifest.catalog(|catalog| catalog.templates().clone());
        for prefix in present.keys().filter(|prefix| !wanted.contains_key(*prefix)) {
            self.backend
                .execute_for_shards(Command::DeleteTemplate { prefix: prefix.clone() })
                .await?;
        }
        for (prefix, template) in wanted {
            if present.get(&prefix) != Some(&template) {
                self.backend.execute_for_shards(Command::SetTemplate { prefix, template }).await?;
            }
        }
        Ok(())
    }

    async fn describe(
        &self,
        (name, uid): (Name, Uid),
        with_digest: bool,
        allows_damage: bool,
        consistency: Consistency,
    ) -> Result<FilterInfo> {
        let found = if allows_damage {
            self.backend.sync_catalog(consistency).await?;
            self.store().filters.get_even_damaged(&name)
        } else {
            self.backend.get(&Permit::<Read>::for_shards(name.clone()), consistency).await
        };
        let entry = self.check_found(&name, uid, found)?;
        self.backend.describe_with(name, entry, with_digest).await
    }

    async fn describe_all(
        &self,
        filters: Vec<(Name, Uid)>,
        consistency: Consistency,
    ) -> Result<Vec<Option<FilterInfo>>> {
        self.backend.sync_catalog(consistency).await?;
        let describe = |store: &Store, (name, uid): (Name, Uid)| {
            let entry = store.filters.get_even_damaged(&name).ok().filter(|it| it.uid == uid)?;
            Some(FilterInfo::read(store, name, &entry))
        };
        self.store()
            .blocking(move |store| Ok(filters.into_iter().map(|it| describe(store, it)).collect()))
            .await
    }

    async fn search(
        &self,
        filters: Vec<(Name, Uid)>,
        hashes: HashedKeys,
        any_only: bool,
        consistency: Consistency,
    ) -> Result<Piece> {
        let permits = filters.iter().map(|(name, _)| Permit::for_shards(name.clone())).collect();
        let searching = self.backend.search(
            PermittedSelection::Names(permits),
            Arc::new(hashes),
            any_only,
            true,
            consistency,
        );
        let outcome = searching.await?;
        let mut found = outcome.selected.filters.iter().map(|(name, entry)| (name, entry.uid));
        match filters.iter().find(|(name, uid)| found.next() != Some((name, *uid))) {
            Some((name, _)) => Err(self.lacks_part(name)),
            None => Ok(Piece::of(&outcome.rate)?.with_data(outcome.bitmaps)),
        }
    }

    /// The called server holds the lease for all parts.
    async fn export(
        &self,
        (name, uid): (Name, Uid),
        is_for_guava: bool,
        consistency: Consistency,
        callers_pieces: Pieces,
    ) -> Result<Pieces> {
        let found =
            self.backend.get_caught_up(&Permit::for_shards(name.clone()), consistency).await;
        let entry = self.check_found(&name, uid, found)?;
        let whole_amount = entry.record().whole_spec().size.amount();
        let format = if is_for_guava { Format::Guava } else { Format::Native };
        let export = Export::start(self.store(), entry, format, self.stopping.clone()).await?;
        let first = Piece::of(&(export.total_bytes, whole_amount));
        let turn = until_stopping(callers_pieces, &self.stopping).try_for_each(|_| ready(Ok(())));
        let file = turn.map_ok(|()| export.pieces.map_ok(Piece::of_data)).try_flatten_stream();
        Ok(stream::iter([first]).chain(file).boxed())
    }

    async fn import(
        &self,
        name: Name,
        file_bytes: u64,
        kind: ImportKind,
        pieces: Pieces,
    ) -> Result<Record> {
        let filter = Permit::for_shards(name);
        let file = self.receive_file(file_bytes, pieces).await.map_err(Error::before_any_change)?;
        let (header, file) = self.store().blocking(|_| Ok((file.header()?, file))).await?;
        let spec = *header.spec();
        let entry = match kind {
            ImportKind::Merge(options) => {
                self.backend.merge_file(&filter, file, spec, options).await?
            }
            ImportKind::Create { policy, part } => {
                if let Some(share) = part.map(|it| it.share)
                    && spec.with_amount(share.whole_amount).of_part(share.part.count) != spec
                {
                    return Err(FileError::InvalidHeader(
                        "a part is not of the filter's size".into(),
                    )
                    .into());
                }
                self.backend.import(&filter, file, policy, part).await?
            }
        };
        Ok(entry.record())
    }

    async fn receive_file(&self, declared: u64, pieces: Pieces) -> Result<Spool> {
        // A file is little longer than its bits.
        self.backend
            .check_could_fit(u128::from(declared - declared / 100).saturating_sub(1 << 20))?;
        let data = until_stopping(pieces.map_ok(|piece| piece.data), &self.stopping);
        let file = self.store().spool_pieces(data).await?;
        match file.whole().end {
            actual if actual == declared => Ok(file),
            actual => Err(FileError::WrongLength { declared, actual }.into()),
        }
    }

    async fn merge(&self, pull: &Pull) -> Result<MergeOutcome> {
        if pull.source.peer.is_some() {
            return self.backend.pull(pull).await;
        }
        let source = PermittedSource::Filter(Permit::for_shards(pull.source.name.clone()));
        self.backend.merge(&Permit::for_shards(pull.target.clone()), source, pull.options).await
    }

    fn follow(&self, pull: Pull) -> Pieces {
        let backend = Arc::clone(&self.backend);
        let reports = latest_reports(|report| async move { backend.follow(&pull, &report).await });
        until_stopping(
            reports.map(|progress| Piece::of(&Followed::from(progress?))),
            &self.stopping,
        )
    }

    fn check_found(
        &self,
        name: &Name,
        uid: Uid,
        found: Result<Arc<FilterEntry>>,
    ) -> Result<Arc<FilterEntry>> {
        let checked = found.and_then(|entry| entry.check_uid(name, uid).map(|()| entry));
        checked.map_err(|error| self.explain(name, error))
    }

    fn explain(&self, name: &Name, error: Error) -> Error {
        if error.is_filter_gone() { self.lacks_part(name) } else { error }
    }

    fn lacks_part(&self, name: &Name) -> Error {
        let message =
            format!("shard {} lacks its part of {}", self.shards.own_shard(), name.quoted());
        Error::Relayed { reason: ErrorReason::UidMismatch, message }
    }

    fn store(&self) -> &Arc<Store> {
        &self.deployment.store
    }
}

fn consistency_of(keys: &PartKeys) -> Consistency {
    if keys.is_local { Consistency::Local } else { Consistency::Majority }
}
