//! Connecting, and the calls that concern no single filter.

use std::fmt;
use std::time::Duration;

use bloomsmith_filter::Part;
use bloomsmith_proto::{
    DeleteTemplateRequest, GetStatusRequest, ListTemplatesRequest, NoteBackupRequest,
    RecoverRequest, RemoveReplicasRequest, SetTemplateRequest,
};
use tokio::io::AsyncRead;

use crate::connection::{Access, Addresses, ClusterStub, Connector, FromRoute, Stub};
use crate::retry::RetryPolicy;
use crate::session::Session;
use crate::subscription::Subscription;
use crate::wire_enum::WireEnum;
use crate::{
    ClusterStatus, Consistency, Error, ErrorKind, Filter, FilterInfo, Found, ImportOptions, Key,
    KeyBatch, Recovery, Result, Search, Spec, Template, TemplateInfo, Tls, Token, import, search,
};

const DEFAULT_RETRY_POLICY: RetryPolicy =
    RetryPolicy { timeout: Duration::from_secs(10), retries: 10 };
/// Timers take neither zero nor a time that overflows the clock.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A connection to a server, or to one of several replicas, which is made again whenever it breaks.
///
/// Clones and their [`Filter`]s share it, and it closes with the last of them.
#[derive(Clone)]
pub struct Client {
    session: Session,
}

/// The settings of a [`Client`].
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn run() -> bloomsmith_client::Result<()> {
/// let builder = bloomsmith_client::Client::builder("127.0.0.1:50051");
/// let client = builder.timeout(Duration::from_secs(2)).retries(3).connect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    addr: String,
    access: Access,
    policy: RetryPolicy,
    consistency: Consistency,
}

impl ClientBuilder {
    /// How long a call or a batch waits for the server, retries included. The default is 10 s.
    ///
    /// Time spent waiting for your keys, for you to read answers, or behind batches that are being
    /// answered does not count. Merges, imports, exports and digests take as long as they need,
    /// and fail when the server leaves a ping unanswered for this long. So does one try of a
    /// create, clear, rename or delete, but no further try begins after this time.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeout = timeout.clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT);
        self
    }

    /// How many times in a row to try again when the server is
    /// [unavailable](crate::ErrorKind::Unavailable); 0 turns retries off. The pauses double from
    /// 25 ms to 1 s, less up to half at random, so the default of 10 bridges about 4 s.
    pub fn retries(mut self, retries: u32) -> Self {
        self.policy.retries = retries;
        self
    }

    /// Which replicas take part in the client's calls. The default is a majority.
    pub fn consistency(mut self, consistency: Consistency) -> Self {
        self.consistency = consistency;
        self
    }

    /// Turns TLS on. An `https://` address does so too, with the system's authorities.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.access.tls = Some(tls);
        self
    }

    /// Shows this token with every call. Without TLS it goes only to loopback, unless
    /// [plaintext is allowed](Self::allow_plaintext).
    pub fn token(mut self, token: Token) -> Self {
        self.access.token = Some(token);
        self
    }

    /// Lets tokens go to other machines without TLS, as inside a service mesh that encrypts.
    pub fn allow_plaintext(mut self) -> Self {
        self.access.allows_plaintext = true;
        self
    }

    /// For the simulation, which has sockets of its own. Not a stable API.
    #[doc(hidden)]
    pub fn connector(mut self, connector: Connector) -> Self {
        self.access.connector = connector;
        self
    }

    /// Connects to a healthy replica, or else to any that answers. If all refuse, this fails at
    /// once, and names each address with its cause.
    pub async fn connect(mut self) -> Result<Client> {
        let addresses = Addresses::parse(&self.addr)?;
        if Addresses::need_tls(&self.addr, self.access.tls.is_some())? {
            self.access.tls.get_or_insert_with(Tls::system_roots);
        }
        let session = Session::new(&addresses, self.access, self.policy, self.consistency);
        session.connection().route().await?;
        Ok(Client { session })
    }
}

impl Client {
    /// Connects with default settings to `HOST:PORT`, which may follow `http://` or `https://`, or
    /// to one of several with commas between them. Each record of a DNS name counts as a replica.
    pub async fn connect(addr: impl AsRef<str>) -> Result<Self> {
        Self::builder(addr).connect().await
    }

    /// Starts the settings of a client for the addresses that [`connect`](Client::connect) takes.
    pub fn builder(addr: impl AsRef<str>) -> ClientBuilder {
        let addr = addr.as_ref().to_owned();
        ClientBuilder {
            addr,
            access: Access::default(),
            policy: DEFAULT_RETRY_POLICY,
            consistency: Consistency::Majority,
        }
    }

    /// A clone whose calls, and those of the filters that it gives, have another consistency.
    #[must_use]
    pub fn with_consistency(&self, consistency: Consistency) -> Self {
        Self { session: self.session.with_consistency(consistency) }
    }

    /// Which replicas take part in this client's calls.
    pub fn consistency(&self) -> Consistency {
        self.session.consistency
    }

    /// A handle for the filter of that name. Makes no call, so the filter need not exist yet.
    pub fn filter(&self, name: impl AsRef<str>) -> Filter {
        Filter::new(self.session.clone(), name.as_ref())
    }

    /// Creates a filter. If it exists with the same spec, this succeeds and its keys remain.
    pub async fn create(&self, name: impl AsRef<str>, spec: Spec) -> Result<Filter> {
        let filter = self.filter(name);
        filter.create(spec).await?;
        Ok(filter)
    }

    /// Describes all filters whose names start with `prefix`, in the byte order of their names.
    pub async fn list(&self, prefix: impl AsRef<str>) -> Result<Vec<FilterInfo>> {
        self.session.list(prefix.as_ref()).await
    }

    /// Asks many filters for any number of keys. The keys go in batches of 1,000, and each batch
    /// looks the filters up anew.
    ///
    /// ```no_run
    /// # use bloomsmith_client::{Client, Result, Search};
    /// # async fn run(client: Client) -> Result<()> {
    /// let found = client.search(&Search::prefix("seen:2027-"), ["alice", "bob"]).await?;
    /// println!("alice may be in {:?}", found.filters_by_key()[0]);
    /// # Ok(()) }
    /// ```
    pub async fn search<K: Key, I: Iterator<Item = K>>(
        &self,
        filters: &Search,
        keys: impl IntoIterator<IntoIter = I>,
    ) -> Result<Found> {
        search::run(&self.session, filters, keys.into_iter()).await
    }

    /// Gives a prefix a template, in place of any that it had. Filters that exist keep their spec
    /// and policy, and count against its bounds.
    pub async fn set_template(&self, template: Template) -> Result<TemplateInfo> {
        let request = SetTemplateRequest { template: Some(template.into_wire()?) };
        let set = |mut stub: Stub, request| async move { stub.set_template(request).await };
        let reply = self.session.majority().patient_call(&request, set).await?;
        TemplateInfo::from_wire(reply.template.unwrap_or_default())
    }

    /// Describes the templates that may cover a name which starts with `prefix`, in order.
    pub async fn list_templates(&self, prefix: impl AsRef<str>) -> Result<Vec<TemplateInfo>> {
        let consistency = self.consistency().to_wire();
        let request = ListTemplatesRequest { prefix: prefix.as_ref().to_owned(), consistency };
        let list = |mut stub: Stub, request| async move { stub.list_templates(request).await };
        let reply = self.session.connection().call(&request, list).await?;
        reply.templates.into_iter().map(TemplateInfo::from_wire).collect()
    }

    /// Deletes a template, and leaves its filters.
    pub async fn delete_template(&self, prefix: impl AsRef<str>) -> Result<()> {
        let request = DeleteTemplateRequest { prefix: prefix.as_ref().to_owned() };
        let delete = |mut stub: Stub, request| async move { stub.delete_template(request).await };
        match self.session.majority().patient_call(&request, delete).await {
            // An earlier try may have deleted it.
            Err(error) if error.kind() == ErrorKind::FilterNotFound && error.is_uncertain() => {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    /// Creates a filter from a file, or merges the file into one. A file that is damaged, cut
    /// short or unreadable changes nothing. This is not retried, since a reader is read only once.
    ///
    /// ```no_run
    /// # use bloomsmith_client::{Client, Funnel, ImportOptions};
    /// # async fn run(client: Client) -> Result<(), Box<dyn std::error::Error>> {
    /// let file = tokio::fs::File::open("users.bloom").await?;
    /// let info = client.import("users", file, ImportOptions::guava(Funnel::Utf8)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn import(
        &self,
        name: impl AsRef<str>,
        reader: impl AsyncRead,
        options: ImportOptions,
    ) -> Result<FilterInfo> {
        self.import_expecting(name, reader, options, KeyBatch::new()).await
    }

    /// Like [`import`](Self::import), but changes nothing and fails with
    /// [`InvalidFile`](ErrorKind::InvalidFile) unless the file has each of up to 1,000 `expected`
    /// keys. That catches a wrong funnel or type of key.
    pub async fn import_expecting(
        &self,
        name: impl AsRef<str>,
        reader: impl AsyncRead,
        options: ImportOptions,
        expected: KeyBatch,
    ) -> Result<FilterInfo> {
        import::send_file(self.session.majority(), name.as_ref(), reader, options, expected).await
    }

    /// For the server, which merges from a peer by this. Not a stable API.
    #[doc(hidden)]
    pub async fn subscribe(
        &self,
        name: &str,
        part: Part,
        mark_period: Duration,
    ) -> Result<Subscription> {
        Subscription::start(self.session.majority(), name, part, mark_period).await
    }

    /// What one replica knows of all. It need not be healthy, though a healthy one is preferred.
    pub async fn status(&self) -> Result<ClusterStatus> {
        let get = |route, request| async move {
            let reply = ClusterStub::from_route(&route).get_status(request).await?;
            Ok(reply.map(|status| ClusterStatus::from_wire(status, route.replica.address.as_str())))
        };
        self.session.connection().call(&GetStatusRequest {}, get).await
    }

    /// Tells one replica that a backup of every filter has just succeeded. Its metrics then show
    /// the time, for the alert on an old backup.
    pub async fn note_backup(&self) -> Result<()> {
        let note = |mut stub: ClusterStub, request| async move { stub.note_backup(request).await };
        self.session.connection().call(&NoteBackupRequest {}, note).await?;
        Ok(())
    }

    /// Takes replicas out of the cluster, and returns the addresses of the members that remain.
    ///
    /// It takes as long as their keys need to be safe on the others: keep them running until then.
    /// Give the addresses as [`status`](Client::status) does. One that is no member is ignored.
    pub async fn remove_replicas(
        &self,
        addresses: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Vec<String>> {
        let addresses = addresses.into_iter().map(|address| address.as_ref().to_owned()).collect();
        let request = RemoveReplicasRequest { addresses };
        let remove =
            |mut stub: ClusterStub, request| async move { stub.remove_replicas(request).await };
        Ok(self.session.majority().long_call(&request, remove).await?.addresses)
    }

    /// For when no majority can return, as after lost disks: makes the called replica found a
    /// new cluster from its own data. Without `accept_loss` it only says what would be lost.
    ///
    /// The client must have been given the survivor's own address and no other, or this fails with
    /// [`ErrorKind::InvalidAddress`]. It is never retried.
    pub async fn recover(&self, accept_loss: bool) -> Result<Recovery> {
        let route = self.session.connection().route().await?;
        if route.replica.has_others {
            let addresses = self.session.connection().addresses();
            let message =
                format!("recover needs the address of one replica, and {addresses} names several");
            return Err(Error::new(ErrorKind::InvalidAddress, message));
        }
        let reply = ClusterStub::from_route(&route).recover(RecoverRequest { accept_loss }).await;
        let reply = reply.map_err(|status| route.failure(&status).error)?;
        Ok(Recovery { consequences: reply.into_inner().consequences })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.session.fmt(f)
    }
}
