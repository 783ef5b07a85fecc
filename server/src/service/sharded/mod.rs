//! Calls on a server with `--shards`. docs/sharding.md has the argument.
//!
//! | File | Runs on | Does |
//! |---|---|---|
//! | `adds`, `queries`, `searches`, `lifecycle`, `templates`, `exports`, `imports`, `merges` | The called server | Splits a call into tasks, and joins their results |
//! | `joiner`, `joined_batches` | The called server | Makes few large batches of a call's many, before they are split |
//! | `locator`, `split`, `sender` | The called server | Finds a filter's parts, and reaches them |
//! | `own_parts` | Each shard | Does the tasks |
//! | `directory`, `changes` | The first shard | Says what a name means, and changes that |
//! | `steward` | Every server | Takes the seat, and finishes what broke off |

mod adds;
mod changes;
mod directory;
mod exports;
mod imports;
mod joined_batches;
mod joiner;
mod lifecycle;
mod locator;
mod merges;
mod own_parts;
mod queries;
mod searches;
mod sender;
mod sharded_file;
mod split;
mod steward;
mod tasks;
mod templates;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub(super) use joiner::Joiner;

use super::backend::Backend;
use super::deployment::Deployment;
use super::monitor::Monitor;
use crate::limits::KeyQuota;
use crate::shards::{ShardServer, Shards};
use adds::Adds;
use changes::Changes;
use directory::Directory;
use exports::Exports;
use imports::Imports;
use lifecycle::Lifecycle;
use locator::Locator;
use merges::Merges;
use own_parts::OwnParts;
use queries::Queries;
use searches::Searches;
use sender::TaskSender;
use steward::Steward;
use templates::Templates;

/// For each filter, the keys that may be on their way to its parts.
const MAX_KEYS_SENT_PER_FILTER: usize = 1 << 19;
const MAX_KEYS_ASKED_PER_FILTER: usize = 1 << 18;

/// The calls, by topic. Each takes a permit, as `Backend` does.
pub(crate) struct Sharded {
    locator: Arc<Locator>,
    pub(super) sender: Arc<TaskSender>,
    pub(super) adds: Arc<Adds>,
    add_quota: KeyQuota,
    queries: Arc<Queries>,
    query_quota: KeyQuota,
    pub(super) searches: Searches,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) templates: Templates,
    pub(super) exports: Exports,
    pub(super) imports: Imports,
    pub(super) merges: Arc<Merges>,
    pub(crate) own_parts: Arc<dyn ShardServer>,
    pub(crate) steward: Arc<Steward>,
}

impl Sharded {
    pub(super) fn new(
        shards: Arc<Shards>,
        deployment: Deployment,
        backend: Arc<Backend>,
        monitor: Monitor,
        stopping: CancellationToken,
    ) -> Self {
        let store = Arc::clone(&deployment.store);
        let sender = Arc::new(TaskSender { shards });
        let changes = Arc::new(Changes {
            store: store.clone(),
            backend: backend.clone(),
            sender: sender.clone(),
        });
        let own_parts: Arc<dyn ShardServer> = Arc::new(Arc::new(OwnParts {
            shards: sender.shards.clone(),
            deployment,
            backend: backend.clone(),
            directory: Directory { store: store.clone(), backend: backend.clone() },
            changes: changes.clone(),
            monitor: monitor.clone(),
            stopping,
        }));
        let locator = Arc::new(Locator::new(store.clone(), sender.clone()));
        let adds = Arc::new(Adds { locator: locator.clone(), own_parts: own_parts.clone() });
        let lifecycle = Arc::new(Lifecycle { locator: locator.clone() });
        let merges = Arc::new(Merges {
            locator: locator.clone(),
            lifecycle: lifecycle.clone(),
            adds: adds.clone(),
        });
        Self {
            add_quota: KeyQuota::new(MAX_KEYS_SENT_PER_FILTER),
            queries: Arc::new(Queries { locator: locator.clone(), own_parts: own_parts.clone() }),
            query_quota: KeyQuota::new(MAX_KEYS_ASKED_PER_FILTER),
            searches: Searches { locator: locator.clone() },
            templates: Templates { sender: sender.clone() },
            exports: Exports { locator: locator.clone() },
            imports: Imports {
                locator: locator.clone(),
                lifecycle: lifecycle.clone(),
                merges: merges.clone(),
                backend,
            },
            merges,
            steward: Arc::new(Steward { changes, monitor }),
            locator,
            sender,
            adds,
            lifecycle,
            own_parts,
        }
    }
}
