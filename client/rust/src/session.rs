//! What a client and its filters share: the connections, and the lanes for small calls.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bloomsmith_proto::ListFiltersRequest;

use crate::connection::{Access, Addresses, Connection, Stub};
use crate::lane::{Lane, Mode, Op};
use crate::retry::RetryPolicy;
use crate::wire_enum::WireEnum;
use crate::{Consistency, FilterInfo, Result};

/// The most that the server gives.
const LIST_PAGE_SIZE: u32 = 1000;

/// Well below the streams that a server takes on one connection.
const MAX_HELD_STREAMS_PER_CONNECTION: usize = 128;

/// The shared connections, and the consistency that picks one of them. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Session {
    levels: Arc<Levels>,
    pub consistency: Consistency,
}

/// A replica may be fit for one consistency and not the other, so each has its own way to one.
struct Levels {
    majority: Level,
    local: Level,
    /// The latest that [`Session::for_held_stream`] has made.
    for_held_streams: Mutex<Weak<Connection>>,
}

/// The connection and the shared lanes of one consistency level.
struct Level {
    connection: Connection,
    adds: Lane,
    queries: Lane,
}

impl Level {
    fn new(connection: Connection) -> Self {
        let lane = |op| Lane::spawn(connection.clone(), op, Mode::Shared);
        Self { adds: lane(Op::Add), queries: lane(Op::Contains), connection }
    }
}

impl Session {
    /// Dials nothing until a call is made.
    pub fn new(
        addresses: &Addresses,
        access: Access,
        policy: RetryPolicy,
        consistency: Consistency,
    ) -> Self {
        let access = Arc::new(access);
        let level = |consistency| {
            Level::new(Connection::new(addresses.clone(), Arc::clone(&access), policy, consistency))
        };
        let levels = Levels {
            majority: level(Consistency::Majority),
            local: level(Consistency::Local),
            for_held_streams: Mutex::default(),
        };
        Self { levels: Arc::new(levels), consistency }
    }

    pub fn with_consistency(&self, consistency: Consistency) -> Self {
        Self { consistency, ..self.clone() }
    }

    pub fn connection(&self) -> &Connection {
        &self.level().connection
    }

    /// For calls that need a majority whatever the client's consistency is.
    pub fn majority(&self) -> &Connection {
        &self.levels.majority.connection
    }

    /// For a copy or a follower. Their streams last, and must neither use up those of other calls
    /// nor hold them up with a download.
    pub fn for_held_stream(&self) -> Arc<Connection> {
        let latest = &self.levels.for_held_streams;
        let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = latest.strong_count() < MAX_HELD_STREAMS_PER_CONNECTION;
        let connection = latest.upgrade().filter(|_| has_room);
        let connection = connection.unwrap_or_else(|| Arc::new(self.majority().sibling()));
        *latest = Arc::downgrade(&connection);
        connection
    }

    pub fn lane(&self, op: Op) -> &Lane {
        if op == Op::Contains { &self.level().queries } else { &self.level().adds }
    }

    /// Reads every page of the filters whose names start with `prefix`.
    pub async fn list(&self, prefix: &str) -> Result<Vec<FilterInfo>> {
        let mut request = ListFiltersRequest {
            prefix: prefix.to_owned(),
            page_size: LIST_PAGE_SIZE,
            page_token: String::new(),
            consistency: self.consistency.to_wire(),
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

    fn level(&self) -> &Level {
        match self.consistency {
            Consistency::Majority => &self.levels.majority,
            Consistency::Local => &self.levels.local,
        }
    }
}

/// Shown as the client that it belongs to, since users know no other name for it.
impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("addr", &self.connection().addresses().to_string())
            .field("consistency", &self.consistency)
            .finish_non_exhaustive()
    }
}
