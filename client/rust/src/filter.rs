//! The handle of a filter, and every call that concerns one filter.

use std::fmt;
use std::pin::pin;

use bloomsmith_proto::{
    ClearFilterRequest, CreateFilterRequest, DeleteFilterRequest, ExportFilterRequest,
    GetFilterRequest, GetFilterResponse, RenameFilterRequest,
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tonic::{Response, Status};

use crate::connection::{Connection, Stub};
use crate::lane::Op;
use crate::named_filter::NamedFilter;
use crate::pipeline::{Answers, Replies};
use crate::session::Session;
use crate::source::Batches;
use crate::wire_enum::WireEnum;
use crate::{
    Added, Answer, BulkSummary, Consistency, Created, Digest, Error, ErrorKind, Export, FileFormat,
    FilterInfo, Key, KeyBatch, KeySource, MergeFrom, MergeReport, Policy, Reply, Result, Spec,
    Update, merge,
};

/// A filter on a server, by name. Cheap to clone, and to share between tasks.
///
/// Each call looks the name up anew, so a handle follows a filter that is cleared or replaced.
#[derive(Clone)]
pub struct Filter {
    named: NamedFilter,
}

// Iterators and their items are type parameters here, not associated types: otherwise rustc cannot
// prove a call on `keys.iter().map(|key| key.as_bytes())` to be `Send`.
impl Filter {
    pub(crate) fn new(session: Session, name: &str) -> Self {
        Self { named: NamedFilter::new(session, name) }
    }

    /// The filter's name.
    pub fn name(&self) -> &str {
        &self.named.name
    }

    /// A clone whose adds, queries, `info` and exports have another consistency.
    #[must_use]
    pub fn with_consistency(&self, consistency: Consistency) -> Self {
        let mut clone = self.clone();
        clone.named.session.consistency = consistency;
        clone
    }

    /// Which replicas take part in this handle's calls.
    pub fn consistency(&self) -> Consistency {
        self.session().consistency
    }

    /// Adds a key. Once this returns, no query answers that the key is absent.
    ///
    /// Concurrent calls travel together, so many tasks adding one key each are cheap.
    pub async fn add(&self, key: impl Key) -> Result<Added> {
        Ok(self.small_call(Op::Add, KeyBatch::from_iter([key])).await?.answer(0))
    }

    /// False if the key is certainly absent. True if it was added, or is a false positive.
    pub async fn contains(&self, key: impl Key) -> Result<bool> {
        Ok(self.small_call(Op::Contains, KeyBatch::from_iter([key])).await?.answer(0))
    }

    /// Adds one batch, which shares a message with concurrent calls as [`add`](Self::add) does.
    pub async fn add_batch(&self, batch: KeyBatch) -> Result<Reply<Added>> {
        self.small_call(Op::Add, batch).await
    }

    /// Queries one batch, in the manner of [`add_batch`](Self::add_batch).
    pub async fn contains_batch(&self, batch: KeyBatch) -> Result<Reply<bool>> {
        self.small_call(Op::Contains, batch).await
    }

    /// Adds any number of keys, and answers for each in order. After an error, the batches before
    /// the failed one have been added.
    pub async fn add_all<K: Key, I: Iterator<Item = K>>(
        &self,
        keys: impl IntoIterator<IntoIter = I>,
    ) -> Result<Vec<Added>> {
        self.answer_all(Op::Add, keys.into_iter()).await
    }

    /// Queries any number of keys, and answers for each in order.
    pub async fn contains_all<K: Key, I: Iterator<Item = K>>(
        &self,
        keys: impl IntoIterator<IntoIter = I>,
    ) -> Result<Vec<bool>> {
        self.answer_all(Op::Contains, keys.into_iter()).await
    }

    /// Adds all keys of an iterator or a stream in bounded memory, and only counts the answers.
    ///
    /// ```no_run
    /// # async fn run(filter: bloomsmith_client::Filter) -> bloomsmith_client::Result<()> {
    /// let summary = filter.bulk_add(0..1_000_000_000_u64).await?;
    /// println!("{} of {} keys were new", summary.new_count, summary.key_count);
    /// # Ok(()) }
    /// ```
    pub async fn bulk_add<K: Key, S: Stream<Item = K>, Kind>(
        &self,
        keys: impl KeySource<Kind, Keys = S>,
    ) -> Result<BulkSummary> {
        let mut batches = Batches::new(keys.into_keys());
        // With no keys, an empty batch still finds out whether the filter exists.
        let first = batches.next().await.unwrap_or_default();
        let mut replies = Replies::new(&self.named, Op::AddWithoutAnswers, batches);
        replies.send(first);
        let mut summary = BulkSummary::default();
        while let Some(reply) = replies.next().await {
            summary.record(&reply.map_err(|error| error.after_adding(summary.key_count > 0))?);
        }
        Ok(summary)
    }

    /// Adds keys as they come, and yields each with its answer, in order. An error ends the stream.
    ///
    /// Keys that are ready travel together, and none waits for a batch to fill. Up to about 262,144
    /// keys are read ahead, so dropping the stream can leave keys added whose answers were not seen.
    ///
    /// ```no_run
    /// use futures_util::{TryStreamExt, stream};
    ///
    /// # async fn run(filter: bloomsmith_client::Filter) -> bloomsmith_client::Result<()> {
    /// let mut events = filter.add_stream(stream::iter(["a", "b", "a"]));
    /// while let Some((event, added)) = events.try_next().await? {
    ///     if !added.is_seen() {
    ///         println!("{event}");
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub fn add_stream<K: Key, S: Stream<Item = K>>(
        &self,
        keys: S,
    ) -> impl Stream<Item = Result<(K, Added)>> + Unpin + use<K, S> {
        Answers::new(&self.named, Op::Add, keys)
    }

    /// Queries keys as they come, in the manner of [`add_stream`](Filter::add_stream).
    pub fn contains_stream<K: Key, S: Stream<Item = K>>(
        &self,
        keys: S,
    ) -> impl Stream<Item = Result<(K, bool)>> + Unpin + use<K, S> {
        Answers::new(&self.named, Op::Contains, keys)
    }

    /// Adds batches, several at a time, and yields one reply for each, in order. An error ends the
    /// stream; if the server refused a batch, neither it nor a later one was added.
    pub fn add_batches<S: Stream<Item = KeyBatch>>(
        &self,
        batches: S,
    ) -> impl Stream<Item = Result<Reply<Added>>> + Unpin + use<S> {
        Replies::new(&self.named, Op::Add, Box::pin(batches))
    }

    /// Queries batches, in the manner of [`add_batches`](Filter::add_batches).
    pub fn contains_batches<S: Stream<Item = KeyBatch>>(
        &self,
        batches: S,
    ) -> impl Stream<Item = Result<Reply<bool>>> + Unpin + use<S> {
        Replies::new(&self.named, Op::Contains, Box::pin(batches))
    }

    /// The filter's false-positive rate, if the latest add of any kind through this handle or a
    /// clone found it clearly above the rate in the spec. Makes no call.
    pub fn over_capacity(&self) -> Option<f64> {
        self.named.over_capacity()
    }

    /// Describes the filter.
    pub async fn info(&self) -> Result<FilterInfo> {
        let request = self.get_request(false);
        FilterInfo::from_wire(self.connection().call(&request, get_filter).await?.filter)
    }

    /// Describes the filter with its digest, for which the server reads every bit.
    pub async fn info_with_digest(&self) -> Result<FilterInfo> {
        let request = self.get_request(true);
        FilterInfo::from_wire(self.connection().long_call(&request, get_filter).await?.filter)
    }

    /// The filter's digest. Filters with equal digests hold the same bits.
    pub async fn digest(&self) -> Result<Digest> {
        self.info_with_digest().await?.digest.ok_or_else(|| Error::bad_reply("has no digest"))
    }

    /// Like [`Client::create`](crate::Client::create), but describes the result.
    pub async fn create(&self, spec: Spec) -> Result<Created> {
        self.create_with_policy(spec, Policy::default()).await
    }

    /// Like [`create`](Self::create). A filter that is there already keeps its own policy.
    pub async fn create_with_policy(&self, spec: Spec, policy: Policy) -> Result<Created> {
        let request = CreateFilterRequest {
            name: self.name().to_owned(),
            spec: Some(spec.into()),
            policy: Some(policy.into()),
        };
        let create = |mut stub: Stub, request| async move { stub.create_filter(request).await };
        let reply = self.session().majority().patient_call(&request, create).await?;
        Ok(Created { info: FilterInfo::from_wire(reply.filter)?, is_new: reply.created })
    }

    /// Changes parts of the filter's policy, and describes the result.
    pub async fn update(&self, update: Update) -> Result<FilterInfo> {
        let request = update.into_request(self.name());
        let send = |mut stub: Stub, request| async move { stub.update_filter(request).await };
        FilterInfo::from_wire(self.session().majority().patient_call(&request, send).await?.filter)
    }

    /// Forgets every key. The filter keeps its name, spec and policy. A retry never wipes keys that
    /// were added after its first try landed.
    pub async fn clear(&self) -> Result<FilterInfo> {
        let clear = |mut stub: Stub, expected_uid| async move {
            let name = self.name().to_owned();
            stub.clear_filter(ClearFilterRequest { name, expected_uid }).await
        };
        let change = self.change(clear).await?;
        self.named.note_over_capacity(None);
        match change {
            ChangeOutcome::Done(reply) => FilterInfo::from_wire(reply.filter),
            ChangeOutcome::Gone(None, _) => {
                self.with_consistency(Consistency::Majority).info().await
            }
            ChangeOutcome::Gone(Some(_), error) => Err(error.with_uncertainty(false)),
        }
    }

    /// Deletes the filter. A retry never deletes a newer filter of the same name.
    pub async fn delete(&self) -> Result<()> {
        let delete = |mut stub: Stub, expected_uid| async move {
            let name = self.name().to_owned();
            stub.delete_filter(DeleteFilterRequest { name, expected_uid }).await
        };
        match self.change(delete).await? {
            ChangeOutcome::Done(_) | ChangeOutcome::Gone(None, _) => Ok(()),
            ChangeOutcome::Gone(Some(_), error) => Err(error.with_uncertainty(false)),
        }
    }

    /// Gives the filter a name that is free, and returns a handle for that name.
    pub async fn rename(&self, new_name: impl AsRef<str>) -> Result<Filter> {
        self.rename_to(self.sibling(new_name.as_ref()), false).await
    }

    /// Renames the filter, and in the same atomic step deletes any filter that had the new name.
    ///
    /// ```no_run
    /// # use bloomsmith_client::{Client, Result, Spec};
    /// # async fn run(client: Client) -> Result<()> {
    /// let staging = client.create("blocked:next", Spec::capacity(1000)).await?;
    /// staging.bulk_add(["a.example", "b.example"]).await?;
    /// let live = staging.rename_replacing("blocked").await?;
    /// # Ok(()) }
    /// ```
    pub async fn rename_replacing(&self, new_name: impl AsRef<str>) -> Result<Filter> {
        self.rename_to(self.sibling(new_name.as_ref()), true).await
    }

    /// Adds every key of another filter. A merge that is refused or breaks changes nothing.
    ///
    /// ```no_run
    /// # use bloomsmith_client::{Filter, MergeFrom, Result};
    /// # async fn run(filter: Filter) -> Result<()> {
    /// let report = filter.merge(MergeFrom::new("seen").peer("127.0.0.1:50052")).await?;
    /// println!("now about {} keys", report.estimated_count);
    /// # Ok(()) }
    /// ```
    pub async fn merge(&self, from: MergeFrom) -> Result<MergeReport> {
        merge::merge_into(self.session().majority(), self.name(), from).await
    }

    /// Starts to download the filter, with at least every key that was added before this call.
    ///
    /// The start is retried. A download that breaks later is not, since the bits may have changed.
    pub async fn export(&self, format: FileFormat) -> Result<Export> {
        self.export_expecting("", format).await
    }

    /// Like [`export`](Self::export), but fails with [`UidMismatch`](crate::ErrorKind::UidMismatch)
    /// unless the name still means the filter with this [`uid`](FilterInfo::uid). Empty means any.
    pub async fn export_expecting(&self, uid: &str, format: FileFormat) -> Result<Export> {
        let request = ExportFilterRequest {
            name: self.name().into(),
            expected_uid: uid.into(),
            format: format.to_wire(),
            consistency: self.consistency().to_wire(),
        };
        Export::start(self.connection(), &request).await
    }

    /// Writes the filter's file to `writer`, flushes it, and returns the file's length.
    pub async fn export_to(&self, writer: impl AsyncWrite, format: FileFormat) -> Result<u64> {
        let failed = |error| Error::io("write the exported file", error);
        let mut writer = pin!(writer);
        let mut export = self.export(format).await?;
        while let Some(piece) = export.try_next().await? {
            writer.write_all(&piece).await.map_err(failed)?;
        }
        writer.flush().await.map_err(failed)?;
        Ok(export.total_bytes())
    }

    pub(crate) fn session(&self) -> &Session {
        &self.named.session
    }

    fn connection(&self) -> &Connection {
        self.session().connection()
    }

    /// A handle for another name on the same connection.
    fn sibling(&self, name: &str) -> Self {
        Self::new(self.session().clone(), name)
    }

    fn get_request(&self, with_digest: bool) -> GetFilterRequest {
        let consistency = self.consistency().to_wire();
        GetFilterRequest { name: self.name().to_owned(), with_digest, consistency }
    }

    async fn rename_to(&self, renamed: Filter, replace: bool) -> Result<Filter> {
        let rename = |mut stub: Stub, expected_uid| {
            let name = self.name().to_owned();
            let new_name = renamed.name().to_owned();
            let request = RenameFilterRequest { name, new_name, replace, expected_uid };
            async move { stub.rename_filter(request).await }
        };
        match self.change(rename).await? {
            ChangeOutcome::Done(_) => Ok(renamed),
            ChangeOutcome::Gone(Some(name), _) if name == renamed.name() => Ok(renamed),
            ChangeOutcome::Gone(_, error) => Err(error),
        }
    }

    /// Works for a damaged filter too, which only a list describes.
    async fn uid(&self) -> Result<String> {
        // A replica's own view may be stale, and a change that named it would never succeed.
        let current = self.with_consistency(Consistency::Majority);
        match current.info().await {
            Err(error) if error.kind() == ErrorKind::DataLoss => {
                let mut similar = current.session().list(self.name()).await?.into_iter();
                similar.find(|info| info.name == self.name()).map(|info| info.uid).ok_or(error)
            }
            info => Ok(info?.uid),
        }
    }

    /// Makes a call that names the filter's current uid, and so is safe to repeat.
    async fn change<T, F>(&self, rpc: impl Fn(Stub, String) -> F) -> Result<ChangeOutcome<T>>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        loop {
            let uid = self.uid().await?;
            let error = match self.session().majority().patient_call(&uid, &rpc).await {
                Ok(reply) => return Ok(ChangeOutcome::Done(reply)),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::UidMismatch | ErrorKind::FilterNotFound if error.is_uncertain() => {
                    // Someone else may have renamed it instead.
                    let majority = self.session().with_consistency(Consistency::Majority);
                    let all = majority.list("").await;
                    let all = all.map_err(|error| error.with_uncertainty(true))?;
                    let name = all.into_iter().find(|info| info.uid == uid).map(|info| info.name);
                    return Ok(ChangeOutcome::Gone(name, error));
                }
                // Someone else changed the filter between the two calls, and ours did nothing.
                ErrorKind::UidMismatch => {}
                _ => return Err(error),
            }
        }
    }

    /// Sends one batch on the lane that the whole client shares.
    async fn small_call<A: Answer>(&self, op: Op, batch: KeyBatch) -> Result<Reply<A>> {
        let pending = self.named.submit(self.session().lane(op), batch)?;
        let (batch, outcome) = pending.await?;
        Ok(self.named.receive(op, batch, outcome))
    }

    async fn answer_all<K: Key, A: Answer>(
        &self,
        op: Op,
        keys: impl Iterator<Item = K>,
    ) -> Result<Vec<A>> {
        let mut batches = Batches::new(stream::iter(keys));
        let first = batches.next().await.unwrap_or_default();
        if batches.has_ended() {
            return Ok(self.small_call(op, first).await?.answers().collect());
        }
        let mut replies = Replies::<_, A>::new(&self.named, op, batches);
        replies.send(first);
        let mut answers = Vec::new();
        while let Some(reply) = replies.next().await {
            let has_added = op == Op::Add && !answers.is_empty();
            answers.extend(reply.map_err(|error| error.after_adding(has_added))?.answers());
        }
        Ok(answers)
    }
}

/// How a change to the filter of one uid ended.
enum ChangeOutcome<T> {
    Done(T),
    /// A retry found that the name no longer has this uid, as it would had the first try landed.
    /// It is under this other name now, if any.
    Gone(Option<String>, Error),
}

async fn get_filter(
    mut stub: Stub,
    request: GetFilterRequest,
) -> Result<Response<GetFilterResponse>, Status> {
    stub.get_filter(request).await
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter")
            .field("name", &self.name())
            .field("client", self.session())
            .finish()
    }
}
