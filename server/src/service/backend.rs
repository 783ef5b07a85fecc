//! The filters, as a call reaches them: only with a permit, and alike on one server and in a cluster.

use std::convert::Infallible;
use std::io::Write as _;
use std::sync::Arc;

use bloomsmith_filter::{Ask, Budget, Filter, Format, Header, MergeRules, Part, Spec, Update};
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::access::{Admin, Permit, PrefixPermit, Read, Right, TemplatePermit, Write};
use super::deployment::Deployment;
use super::export::Export;
use super::info::{FilterInfo, TemplateInfo};
use crate::catalog::{Command, Name, Policy, PolicyEdit, Record, Template, Uid};
use crate::contract::MAX_PACKED_FILE_BYTES;
use crate::error::{Error, Result};
use crate::limits::{KeyQuota, Lease, StorageLimits};
use crate::peers::PeerRequest;
use crate::replication::{Displacement, Replica, search_at_majority};
use crate::routing::{Packer, Router, Sequence, SmallImport};
use crate::store::{
    FilterEntry, Keys, MergeOptions, Search, SearchOutcome, Selection, Spool, Store, Ticket, Upload,
};
use crate::subscriptions::{Source, Sources, subscribe};
use crate::writer::{
    AddOutcome, Adder, FilterChanges, FollowProgress, Import, ImportedPart, MergeOutcome,
    MergeSource, Pull,
};

/// For each filter, the keys that queries may have on their way to a majority.
const MAX_KEYS_ASKED_PER_FILTER: usize = 1 << 18;

/// Reading this much takes less time than handing it to another thread.
const MAX_BYTES_DESCRIBED_INLINE: u64 = 64 << 10;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Consistency {
    #[default]
    Majority,
    Local,
}

pub(super) struct Backend {
    store: Arc<Store>,
    limits: StorageLimits,
    displacement: Arc<Displacement>,
    sources: Arc<Sources>,
    mode: Mode,
}

enum Mode {
    Alone(FilterChanges),
    Replicated { replica: Arc<Replica>, router: Arc<Router>, packer: Packer, query_quota: KeyQuota },
}

/// Where a merge takes its bits from.
pub(super) enum PermittedSource {
    Filter(Permit<Read>),
    File(Spool),
}

/// The filters of a search.
pub(super) enum PermittedSelection {
    Names(Vec<Permit<Read>>),
    Prefix(PrefixPermit),
}

impl PermittedSelection {
    pub(super) fn into_selection(self) -> Selection {
        match self {
            Self::Prefix(permit) => Selection::Prefixes(permit.prefixes().to_vec()),
            Self::Names(permits) => {
                let mut names: Vec<_> = permits.into_iter().map(Permit::into_name).collect();
                names.sort_unstable();
                names.dedup();
                Selection::Names(names)
            }
        }
    }
}

/// A reply that is on its way, and needs no polling to get there.
pub(super) enum Pending<T> {
    Ready(T),
    /// It stands once the ticket resolves.
    Logged(T, Ticket),
    Running(AbortOnDropHandle<Result<T>>),
    /// A task that serves the whole call sends it.
    Joined {
        reply: oneshot::Receiver<Result<T>>,
        _joiner: Arc<AbortOnDropHandle<()>>,
    },
}

impl<T: Send + 'static> Pending<T> {
    /// The work stops if the caller goes away.
    fn spawn(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self::Running(AbortOnDropHandle::new(tokio::spawn(work)))
    }

    pub(super) async fn reply(self) -> Result<T> {
        match self {
            Self::Ready(reply) => Ok(reply),
            Self::Logged(reply, ticket) => ticket.durable().await.map(|()| reply),
            Self::Running(task) => {
                task.await.map_err(|error| Error::Interrupted(error.to_string()))?
            }
            Self::Joined { reply, _joiner } => {
                reply.await.map_err(|error| Error::Interrupted(error.to_string()))?
            }
        }
    }
}

impl Backend {
    pub(super) fn new(
        Deployment { store, limits, displacement, sources, member, .. }: Deployment,
    ) -> Self {
        let mode = match member {
            None => Mode::Alone(FilterChanges::alone(Arc::clone(&store), limits)),
            Some(member) => {
                let router = Arc::new(Router::new(Arc::clone(&member.replica), member.writer_role));
                Mode::Replicated {
                    replica: member.replica,
                    packer: Packer::start(Arc::clone(&store), Arc::clone(&router)),
                    router,
                    query_quota: KeyQuota::new(MAX_KEYS_ASKED_PER_FILTER),
                }
            }
        };
        Self { store, limits, displacement, sources, mode }
    }

    pub(super) fn is_replicated(&self) -> bool {
        matches!(self.mode, Mode::Replicated { .. })
    }

    /// Fails unless this server may answer by itself.
    pub(super) fn check_serves(&self) -> Result<()> {
        match self.serving()? {
            Mode::Alone(_) => Ok(()),
            Mode::Replicated { replica, .. } => replica.membership.check_member(),
        }
    }

    /// Runs `work` without blocking the async runtime.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.store.blocking(|_| work()).await
    }

    // Finding filters.

    /// At `Majority` the uid is confirmed, but this server's own bits may lack acknowledged keys.
    pub(super) async fn get<R: Right>(
        &self,
        filter: &Permit<R>,
        consistency: Consistency,
    ) -> Result<Arc<FilterEntry>> {
        match self.replica_asking_others(consistency)? {
            Some(replica) => replica.queries.get(filter.name()).await,
            None => self.get_locally(filter.name()),
        }
    }

    /// Like [`get`](Self::get), with every acknowledged key in this server's own bits.
    pub(super) async fn get_caught_up(
        &self,
        filter: &Permit<Read>,
        consistency: Consistency,
    ) -> Result<Arc<FilterEntry>> {
        let Some(replica) = self.replica_asking_others(consistency)? else {
            return self.get_locally(filter.name());
        };
        // If it is cleared or replaced meanwhile, the name means another.
        loop {
            let entry = replica.queries.get(filter.name()).await?;
            if replica.whole_filters.pull(&entry, None).await? {
                return Ok(entry);
            }
        }
    }

    /// Up to `limit` filters, whose names come after `after`.
    pub(super) async fn list(
        &self,
        filters: &PrefixPermit,
        after: &str,
        limit: usize,
        consistency: Consistency,
    ) -> Result<Vec<FilterInfo>> {
        self.sync_catalog(consistency).await?;
        self.store.filters.check_knows_all_shards()?;
        let mut found = Vec::new();
        for prefix in filters.prefixes() {
            found.extend(self.store.filters.list(prefix, after, limit - found.len()));
        }
        let describe = |store: &Store| {
            Ok(found.into_iter().map(|(name, it)| FilterInfo::read(store, name, &it)).collect())
        };
        self.store.blocking(describe).await
    }

    pub(super) async fn describe(&self, name: Name, entry: Arc<FilterEntry>) -> Result<FilterInfo> {
        if entry.filter.size_bytes() <= MAX_BYTES_DESCRIBED_INLINE {
            return Ok(FilterInfo::read(&self.store, name, &entry));
        }
        self.store.blocking(move |store| Ok(FilterInfo::read(store, name, &entry))).await
    }

    pub(super) async fn describe_with(
        &self,
        name: Name,
        entry: Arc<FilterEntry>,
        with_digest: bool,
    ) -> Result<FilterInfo> {
        let mut info = self.describe(name, Arc::clone(&entry)).await?;
        if with_digest {
            info.digest = Some(self.blocking(move || Ok(entry.filter.digest())).await?);
        }
        Ok(info)
    }

    /// Returns once this server's catalog is as new as `consistency` asks.
    pub(super) async fn sync_catalog(&self, consistency: Consistency) -> Result<()> {
        match self.replica_asking_others(consistency)? {
            Some(replica) => replica.queries.sync_catalog(None).await,
            None => self.check_serves(),
        }
    }

    // Commands. Each returns the filter that it leaves.

    /// Also says whether the filter is new. One with the same spec is kept.
    pub(super) async fn create(
        &self,
        filter: &Permit<Admin>,
        spec: Spec,
        policy: Policy,
    ) -> Result<(Arc<FilterEntry>, bool)> {
        let name = filter.name();
        let record = Record { policy, ..Record::new(self.new_uid(), spec) };
        let create = Command::Create { name: name.clone(), record, or_keep: true };
        let entry = self.change_filter(name, create).await?;
        match &self.mode {
            Mode::Alone(_) => entry.check_intact(name)?,
            Mode::Replicated { replica, .. } => replica.damage.check_intact(&entry, name)?,
        }
        let is_new = entry.uid == record.uid;
        Ok((entry, is_new))
    }

    pub(super) async fn update(
        &self,
        filter: &Permit<Admin>,
        edit: PolicyEdit,
    ) -> Result<Arc<FilterEntry>> {
        let name = filter.name();
        self.change_filter(name, Command::Update { name: name.clone(), edit }).await
    }

    pub(super) async fn clear(
        &self,
        filter: &Permit<Admin>,
        expected: Option<Uid>,
    ) -> Result<Arc<FilterEntry>> {
        let clear =
            Command::Clear { name: filter.name().clone(), expected, new_uid: self.new_uid() };
        self.change_filter(filter.name(), clear).await
    }

    pub(super) async fn rename(
        &self,
        filter: &Permit<Admin>,
        expected: Option<Uid>,
        new_name: &Permit<Admin>,
        replace: bool,
    ) -> Result<Arc<FilterEntry>> {
        let (name, new_name) = (filter.name().clone(), new_name.name());
        let rename = Command::Rename { name, expected, new_name: new_name.clone(), replace };
        self.change_filter(new_name, rename).await
    }

    pub(super) async fn delete(&self, filter: &Permit<Admin>, expected: Option<Uid>) -> Result<()> {
        self.execute(Command::Delete { name: filter.name().clone(), expected }).await?;
        Ok(())
    }

    /// For a shard's share of a call, which the server that was called has authorized.
    pub(super) async fn execute_for_shards(&self, command: Command) -> Result<Option<Record>> {
        let is_making = matches!(command.inner(), Command::Create { .. } | Command::Clear { .. });
        let record = self.execute(command).await?;
        if let Some(record) = record.filter(|_| is_making) {
            self.wait_for_memory(record.uid).await?;
        }
        Ok(record)
    }

    // Templates.

    pub(super) async fn set_template(
        &self,
        permit: &TemplatePermit,
        template: Template,
    ) -> Result<TemplateInfo> {
        let prefix = permit.prefix();
        self.execute(Command::SetTemplate { prefix: prefix.clone(), template }).await?;
        Ok(TemplateInfo::read(&self.store, prefix.clone(), template))
    }

    /// Those that may cover one of `filters`.
    pub(super) async fn list_templates(
        &self,
        filters: &PrefixPermit,
        consistency: Consistency,
    ) -> Result<Vec<TemplateInfo>> {
        self.sync_catalog(consistency).await?;
        Ok(TemplateInfo::read_all(&self.store, |prefix| filters.overlaps(prefix)))
    }

    pub(super) async fn delete_template(&self, permit: &TemplatePermit) -> Result<()> {
        self.execute(Command::DeleteTemplate { prefix: permit.prefix().clone() }).await?;
        Ok(())
    }

    // Batches. Each returns once the next batch of a stream may start.

    /// Whether [`add`](Self::add) would hold up its stream for a change to the catalog.
    pub(super) fn must_prepare_add(&self, filter: &Permit<Write>) -> bool {
        let Mode::Alone(changes) = &self.mode else { return false };
        matches!(changes.get_if_ready_for_add(filter.name()), Ok(None))
    }

    /// Makes that change. If it fails, so will the add.
    pub(super) async fn prepare_add(&self, filter: &Permit<Write>, keys: &Arc<dyn Keys>) {
        if let Ok(Mode::Alone(changes)) = self.serving() {
            let _ = changes.make_ready_for_add(filter.name(), keys).await;
        }
    }

    /// `make_reply` runs as early as it can, since a reply takes less memory than an outcome.
    pub(super) async fn add<T: Send + 'static>(
        &self,
        filter: Permit<Write>,
        keys: Arc<dyn Keys>,
        consistency: Consistency,
        sequence: &mut Sequence,
        make_reply: impl FnOnce(AddOutcome) -> T + Send + 'static,
    ) -> Result<Pending<T>> {
        let name = filter.into_name();
        if let Mode::Replicated { router, .. } = self.serving()?
            && (consistency == Consistency::Majority || self.needs_writer(&name))
        {
            let sequenced = router.admit(sequence, &name, keys.count()).await;
            let router = Arc::clone(router);
            return Ok(Pending::spawn(async move {
                router.add(name, keys, sequenced).await.map(make_reply)
            }));
        }
        // Earlier batches of the stream may have gone to the writer.
        sequence.wait_until_applied().await?;
        let (adder, entry) = match &self.mode {
            Mode::Alone(changes) => {
                let entry = match changes.get_if_ready_for_add(&name)? {
                    Some(entry) => keys.check_found(&name, Ok(entry))?,
                    None => Box::pin(changes.make_ready_for_add(&name, &keys)).await?,
                };
                (Adder::alone(Arc::clone(&self.store), changes), entry)
            }
            Mode::Replicated { replica, .. } => (
                Adder::local(Arc::clone(replica)),
                keys.check_found(&name, self.get_locally(&name))?,
            ),
        };
        let add = adder.set_bits(&name, &entry, keys).await?;
        // With no deadline, the disk is all that there is to wait for, and that needs no task.
        if add.outcome.acknowledge_by.is_none() {
            return Ok(Pending::Logged(make_reply(add.outcome), add.ticket));
        }
        Ok(Pending::spawn(async move {
            adder.confirm_in_time(&name, &entry, add).await.map(make_reply)
        }))
    }

    /// `make_reply` is given each key's "maybe".
    pub(super) async fn contains<T: Send + 'static>(
        &self,
        filter: Permit<Read>,
        keys: Arc<dyn Keys>,
        consistency: Consistency,
        make_reply: impl FnOnce(Vec<bool>) -> T + Send + 'static,
    ) -> Result<Pending<T>> {
        let name = filter.into_name();
        if let (Mode::Replicated { replica, query_quota, .. }, Consistency::Majority) =
            (self.serving()?, consistency)
        {
            let quota = query_quota
                .acquire(&name, self.store.filters.hash_count(&name, keys.count()))
                .await;
            let (replica, store) = (Arc::clone(replica), Arc::clone(&self.store));
            return Ok(Pending::spawn(async move {
                let _quota = quota;
                let (found, present) =
                    match replica.queries.look_up(&name, Some(Arc::clone(&keys)), None).await {
                        Ok(lookup) => (Ok(lookup.entry), lookup.present),
                        Err(error) => (Err(error), Vec::new()),
                    };
                match keys.check_found(&name, found) {
                    Ok(_) => Ok(make_reply(present)),
                    Err(error) => {
                        absent_if_not_yet_created(&store, error, keys).await.map(make_reply)
                    }
                }
            }));
        }
        let present = match keys.check_found(&name, self.get_locally(&name)) {
            Ok(entry) => self.store.contains(entry, keys).await?,
            Err(error) => absent_if_not_yet_created(&self.store, error, keys).await?,
        };
        Ok(Pending::Ready(make_reply(present)))
    }

    pub(super) async fn search(
        &self,
        filters: PermittedSelection,
        keys: Arc<dyn Keys>,
        any_only: bool,
        allows_missing: bool,
        consistency: Consistency,
    ) -> Result<SearchOutcome> {
        let search = Arc::new(Search {
            selection: filters.into_selection(),
            keys,
            any_only,
            allows_missing,
        });
        let outcome = match self.replica_asking_others(consistency)? {
            Some(replica) => search_at_majority(&replica.queries, &search).await,
            None => self.search_locally(&search).await,
        };
        self.store.filters.check_knows_all_shards()?;
        outcome
    }

    async fn search_locally(&self, search: &Arc<Search>) -> Result<SearchOutcome> {
        self.check_serves()?;
        let selected = self.store.filters.select(&search.selection);
        for (name, entry) in &selected.filters {
            match self.replica() {
                Some(replica) => replica.queries.check_answers_alone(name, entry)?,
                None => entry.check_intact(name)?,
            }
        }
        Ok(self.store.search(search, selected).await?.0)
    }

    // Files.

    pub(super) async fn export(
        &self,
        filter: &Permit<Read>,
        expected: Option<Uid>,
        format: Format,
        consistency: Consistency,
        stopping: CancellationToken,
    ) -> Result<Export> {
        let entry = self.get_caught_up(filter, consistency).await?;
        expected.map_or(Ok(()), |uid| entry.check_uid(filter.name(), uid))?;
        Export::start(&self.store, entry, format, stopping).await
    }

    pub(super) async fn new_spool(&self) -> Result<Spool> {
        self.store.blocking(|store| store.manifest.new_spool()).await
    }

    /// Gives `file` as a native one, with its header.
    pub(super) async fn convert(&self, upload: Upload, file: Spool) -> Result<(Spool, Header)> {
        let convert = move |store: &Store| {
            let native = upload.convert(store, file)?;
            let header = native.header()?;
            Ok((native, header))
        };
        self.store.blocking(convert).await
    }

    /// Refuses more memory than the server has, even with no other filter.
    pub(super) fn check_could_fit(&self, bytes: u128) -> Result<()> {
        Budget::new(self.limits.memory_bytes).reserve(bytes)?;
        Ok(())
    }

    /// Gives both back.
    pub(super) async fn append(
        &self,
        mut spool: Spool,
        piece: Vec<u8>,
    ) -> Result<(Spool, Vec<u8>)> {
        self.blocking(move || {
            spool.write_all(&piece)?;
            Ok((spool, piece))
        })
        .await
    }

    /// Refuses, from its header alone, a file that could not become `filter`.
    pub(super) fn check_import(
        &self,
        filter: &Permit<Admin>,
        header: Option<&Header>,
    ) -> Result<()> {
        self.store.manifest.catalog(|catalog| catalog.check_free(filter.name()))?;
        self.store.resources.budget.reserve(header.map_or(0, Header::memory_bytes))?;
        if self.store.manifest.filter_count() >= self.limits.filters {
            return Err(Error::TooManyFilters(self.limits.filters));
        }
        Ok(())
    }

    /// Refuses, from its header alone, a file that could not merge into `target`.
    pub(super) fn check_merge(
        &self,
        target: &Permit<Admin>,
        header: Option<&Header>,
        stack: bool,
    ) -> Result<()> {
        let target = self.store.filters.get_even_damaged(target.name())?;
        let Some(header) = header else { return Ok(()) };
        target.filter.check_mergeable(header, MergeRules { stack, ..MergeRules::default() })?;
        // The target ends at least as large as the file, so this bounds what is spooled.
        self.check_could_fit(header.memory_bytes())
    }

    pub(super) async fn import(
        &self,
        filter: &Permit<Admin>,
        file: Spool,
        policy: Policy,
        part: Option<ImportedPart>,
    ) -> Result<Arc<FilterEntry>> {
        let imports =
            vec![Import { name: filter.name().clone(), range: file.whole(), policy, part }];
        let mut outcomes = match self.serving()? {
            Mode::Alone(changes) => changes.import(imports, file).await?,
            Mode::Replicated { router, .. } => router.import(imports, file).await?,
        };
        self.entry_of(filter.name(), outcomes.pop().ok_or_else(Error::unanswered_import)??)
    }

    /// Like [`import`](Self::import), for a whole native file of up to [`MAX_PACKED_FILE_BYTES`].
    /// In a cluster it gives `lease` back early, so that many can go to the writer together.
    pub(super) async fn import_small(
        &self,
        filter: &Permit<Admin>,
        file: Vec<u8>,
        header: &Header,
        policy: Policy,
        lease: Lease,
    ) -> Result<Arc<FilterEntry>> {
        debug_assert!(file.len() <= MAX_PACKED_FILE_BYTES, "the packer's memory is bounded by it");
        let Mode::Replicated { packer, .. } = self.serving()? else {
            let spool = self.new_spool().await?;
            return self.import(filter, self.append(spool, file).await?.0, policy, None).await;
        };
        let import = SmallImport {
            name: filter.name().clone(),
            file,
            window: header.shortest_window(),
            policy,
        };
        self.entry_of(filter.name(), packer.import(import, lease).await?)
    }

    /// Returns the target. `spec` is the file's, and describes it if it is deleted meanwhile.
    pub(super) async fn merge_file(
        &self,
        target: &Permit<Admin>,
        file: Spool,
        spec: Spec,
        options: MergeOptions,
    ) -> Result<Arc<FilterEntry>> {
        let merged = self.merge(target, PermittedSource::File(file), options).await?;
        self.entry_of(target.name(), Record::new(merged.target, spec))
    }

    pub(super) async fn merge(
        &self,
        target: &Permit<Admin>,
        source: PermittedSource,
        options: MergeOptions,
    ) -> Result<MergeOutcome> {
        let source = match source {
            PermittedSource::Filter(source) => MergeSource::Filter(source.into_name()),
            PermittedSource::File(file) => MergeSource::File(file),
        };
        match self.serving()? {
            Mode::Alone(changes) => changes.merge(target.name(), source, options).await,
            Mode::Replicated { router, .. } => router.merge(target.name(), source, options).await,
        }
    }

    // Subscriptions.

    pub(super) fn subscribe(
        &self,
        filter: &Permit<Read>,
        part: Part,
        first_mark: u64,
        asks: BoxStream<'static, Result<Ask>>,
    ) -> BoxStream<'static, Result<Update>> {
        subscribe(&self.sources.confirmers, filter.name().clone(), part, first_mark, asks)
    }

    /// Refuses a peer that this server may not dial.
    pub(super) fn prepare_pull(
        &self,
        target: &Permit<Admin>,
        source: &Permit<Read>,
        peer: Option<PeerRequest>,
        options: MergeOptions,
    ) -> Result<Pull> {
        peer.as_ref().map_or(Ok(()), |peer| self.sources.peers.check(&peer.address))?;
        let source = Source { name: source.name().clone(), peer };
        Ok(Pull { target: target.name().clone(), source, options })
    }

    pub(super) async fn pull(&self, pull: &Pull) -> Result<MergeOutcome> {
        match self.serving()? {
            Mode::Alone(changes) => pull.merge(changes, &self.sources).await,
            Mode::Replicated { router, .. } => router.pull(pull, &self.sources).await,
        }
    }

    pub(super) async fn follow(
        &self,
        pull: &Pull,
        report: &(impl Fn(FollowProgress) + Sync),
    ) -> Result<Infallible> {
        match self.serving()? {
            Mode::Alone(changes) => pull.follow(changes, &self.sources, report).await,
            Mode::Replicated { router, .. } => router.follow(pull, &self.sources, report).await,
        }
    }

    async fn execute(&self, command: Command) -> Result<Option<Record>> {
        match self.serving()? {
            Mode::Alone(changes) => changes.execute(command).await,
            Mode::Replicated { router, .. } => router.execute(command).await,
        }
    }

    /// Returns the filter that `command` leaves under `name`.
    async fn change_filter(&self, name: &Name, command: Command) -> Result<Arc<FilterEntry>> {
        let record = self.execute(command).await?;
        let record =
            record.ok_or_else(|| Error::Interrupted("the writer named no filter".into()))?;
        self.wait_for_memory(record.uid).await?;
        self.entry_of(name, record)
    }

    /// A replica lists a filter before it has the memory, which takes seconds for a large one.
    async fn wait_for_memory(&self, uid: Uid) -> Result<()> {
        if let Some(entry) = self.store.filters.by_uid(uid)
            && entry.window().is_none()
            && entry.damage().is_none()
            && entry.filter.size_bytes() == 0
        {
            // If there is no room here yet, the first add allocates instead.
            self.blocking(move || Ok(entry.filter.allocate().is_ok())).await?;
        }
        Ok(())
    }

    /// An empty stand-in if the filter has been deleted since.
    fn entry_of(&self, name: &Name, record: Record) -> Result<Arc<FilterEntry>> {
        if let Some(entry) = self.store.filters.by_uid(record.uid) {
            return Ok(entry);
        }
        let filter = Filter::unallocated(record.spec, &self.store.resources)?;
        let entry = FilterEntry::new(record.uid, filter, None);
        entry.set_record(name.clone(), Arc::new(record));
        Ok(entry)
    }

    /// Only the writer can create a filter, or keep an idle one from expiring.
    fn needs_writer(&self, name: &Name) -> bool {
        match self.store.filters.get_even_damaged(name) {
            Ok(entry) => entry.lease_end().is_some(),
            Err(error) => error.spec_to_create().is_some(),
        }
    }

    fn get_locally(&self, name: &Name) -> Result<Arc<FilterEntry>> {
        match &self.mode {
            Mode::Alone(_) => self.store.filters.get(name),
            Mode::Replicated { replica, .. } => replica.queries.get_locally(name),
        }
    }

    /// Every call passes here first, so that a server in another cluster's place answers none.
    fn serving(&self) -> Result<&Mode> {
        self.displacement.check()?;
        Ok(&self.mode)
    }

    /// None if this server answers by itself.
    fn replica_asking_others(&self, consistency: Consistency) -> Result<Option<&Arc<Replica>>> {
        self.serving()?;
        Ok(self.replica().filter(|_| consistency == Consistency::Majority))
    }

    fn replica(&self) -> Option<&Arc<Replica>> {
        match &self.mode {
            Mode::Alone(_) => None,
            Mode::Replicated { replica, .. } => Some(replica),
        }
    }

    fn new_uid(&self) -> Uid {
        (self.store.platform.new_id)()
    }
}

/// A filter that its first add will create has no key, and refuses the keys that it will refuse.
pub(super) async fn absent_if_not_yet_created(
    store: &Arc<Store>,
    error: Error,
    keys: Arc<dyn Keys>,
) -> Result<Vec<bool>> {
    let spec = error.spec_to_create().ok_or(error)?;
    Ok(vec![false; store.hash(vec![spec.hasher()], keys).await?.count()])
}
