//! Connecting, and the calls that concern no single filter.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::ListFiltersRequest;

use crate::connection::{Connection, Stub};
use crate::lane::{Lane, Mode, Op};
use crate::retry::Policy;
use crate::{Filter, FilterInfo, Result, Spec};

const DEFAULT_POLICY: Policy = Policy { timeout: Duration::from_secs(10), retries: 10 };
/// Timers take neither zero nor a time that overflows the clock.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// The most that the server gives.
const PAGE_SIZE: u32 = 1000;

/// A connection to a server, which is made again whenever it breaks.
///
/// Clones and their [`Filter`]s share it, and it closes with the last of them.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    connection: Connection,
    adds: Lane,
    queries: Lane,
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
    policy: Policy,
}

impl ClientBuilder {
    /// How long a call or a batch waits for the server, retries included. The default is 10 s.
    ///
    /// Time spent waiting for your keys, for you to read answers, or behind batches that are being
    /// answered does not count. Merges, imports, exports and digests take as long as they need,
    /// and fail when the server leaves a ping unanswered for this long.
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

    /// Connects. This is tried once, so that a wrong address fails at once.
    pub async fn connect(self) -> Result<Client> {
        let connection = Connection::open(&self.addr, self.policy).await?;
        let lane = |op| Lane::spawn(connection.clone(), op, Mode::Shared);
        let (adds, queries) = (lane(Op::Add), lane(Op::Contains));
        Ok(Client(Arc::new(Shared { connection, adds, queries })))
    }
}

impl Client {
    /// Connects to `HOST:PORT` or `http://HOST:PORT` with default settings.
    pub async fn connect(addr: impl AsRef<str>) -> Result<Self> {
        Self::builder(addr).connect().await
    }

    /// Starts the settings of a client for `HOST:PORT` or `http://HOST:PORT`.
    pub fn builder(addr: impl AsRef<str>) -> ClientBuilder {
        ClientBuilder { addr: addr.as_ref().to_owned(), policy: DEFAULT_POLICY }
    }

    /// A handle for the filter of that name. Makes no call, so the filter need not exist yet.
    pub fn filter(&self, name: impl AsRef<str>) -> Filter {
        Filter::new(self.clone(), name.as_ref())
    }

    /// Creates a filter. If it exists with the same spec, this succeeds and its keys remain.
    pub async fn create(&self, name: impl AsRef<str>, spec: Spec) -> Result<Filter> {
        let filter = self.filter(name);
        filter.create(spec).await?;
        Ok(filter)
    }

    /// Describes all filters whose names start with `prefix`, in the byte order of their names.
    pub async fn list(&self, prefix: impl AsRef<str>) -> Result<Vec<FilterInfo>> {
        let mut request = ListFiltersRequest {
            prefix: prefix.as_ref().to_owned(),
            page_size: PAGE_SIZE,
            page_token: String::new(),
            consistency: 0,
        };
        let mut filters = Vec::new();
        loop {
            let list = |mut stub: Stub, request| async move { stub.list_filters(request).await };
            let page = self.connection().call(&request, list).await?;
            for filter in page.filters {
                filters.push(FilterInfo::from_wire(Some(filter))?);
            }
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(filters);
            }
        }
    }

    pub(crate) fn connection(&self) -> &Connection {
        &self.0.connection
    }

    pub(crate) fn lane(&self, op: Op) -> &Lane {
        if op == Op::Contains { &self.0.queries } else { &self.0.adds }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("addr", &self.connection().addr).finish_non_exhaustive()
    }
}
