//! Calls on a server with `--shards`. docs/sharding.md has the argument.
//!
//! | File | Runs on | Does |
//! |---|---|---|
//! | `adds`, `queries`, `searches`, `lifecycle`, `templates`, `exports`, `imports`, `merges` | The called server | Splits a call into tasks, and joins their results |
//! | `locator`, `split`, `sender` | The called server | Finds a filter's parts, and reaches them |
//! | `own_parts` | Each shard | Does the tasks |
//! | `directory`, `changes` | The first shard | Says what a name means, and changes that |
//! | `steward` | Every server | Takes the seat, and finishes what broke off |

mod adds;
mod changes;
mod directory;
mod exports;
mod imports;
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
use std::sync::atomic::Ordering::Relaxed;

use tokio_util::sync::CancellationToken;

pub(super) use adds::AddSequence;

use super::backend::Backend;
use super::deployment::Deployment;
use super::monitor::Monitor;
use crate::catalog::Name;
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

/// The calls, by topic. Each takes a permit, as `Backend` does.
pub(crate) struct Sharded {
    locator: Arc<Locator>,
    pub(super) sender: Arc<TaskSender>,
    pub(super) adds: Arc<Adds>,
    pub(super) queries: Arc<Queries>,
    pub(super) searches: Searches,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) templates: Templates,
    pub(super) exports: Exports,
    pub(super) imports: Imports,
    pub(super) merges: Merges,
    pub(crate) own_parts: Arc<dyn ShardServer>,
    pub(crate) steward: Arc<Steward>,
}

impl Sharded {
    /// Whether the filter is known to have several parts, and to take adds. One that refuses some
    /// must judge each batch by itself.
    pub(super) fn may_join_batches(&self, name: &Name) -> bool {
        let known = self.locator.known(name);
        known.is_some_and(|it| it.location.part_count > 1 && !it.is_refusing.load(Relaxed))
    }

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
        let adds = Arc::new(Adds::new(locator.clone(), own_parts.clone()));
        let lifecycle = Arc::new(Lifecycle { locator: locator.clone() });
        Self {
            queries: Arc::new(Queries::new(locator.clone(), own_parts.clone())),
            searches: Searches { locator: locator.clone() },
            templates: Templates { sender: sender.clone() },
            exports: Exports { locator: locator.clone() },
            imports: Imports { locator: locator.clone(), lifecycle: lifecycle.clone(), backend },
            merges: Merges {
                locator: locator.clone(),
                lifecycle: lifecycle.clone(),
                adds: adds.clone(),
            },
            steward: Arc::new(Steward { changes, monitor }),
            locator,
            sender,
            adds,
            lifecycle,
            own_parts,
        }
    }
}
