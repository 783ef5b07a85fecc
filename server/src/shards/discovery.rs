//! Finding which address of the list is this server's. Only a call can tell, since a name may lead
//! here through a proxy or another port.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use tokio::time::{sleep, timeout};

use super::list::ShardList;
use super::wire;
use crate::catalog::Seat;
use crate::error::Error;
use crate::replication::Dialer;

const TRY_TIMEOUT: Duration = Duration::from_secs(2);
const USUAL_TIME_TO_FIND: Duration = Duration::from_secs(3);
const TRY_PAUSE: Duration = Duration::from_millis(200);

/// An address that leads to this very server answers well within this.
const OWN_ANSWER_TIMEOUT: Duration = Duration::from_millis(200);

/// A server that does not know its shard yet.
pub(crate) struct Unplaced {
    pub(crate) list: ShardList,
    pub(crate) run_id: u64,
    pub(crate) dialer: Arc<Dialer>,
}

/// A server's place in its list.
#[derive(Clone)]
pub(crate) struct Position {
    pub(crate) list: ShardList,
    pub(crate) run_id: u64,
    pub(crate) shard: u16,
    pub(crate) address: String,
}

impl Position {
    /// Fails unless `seat`, which the server's data has, is where its list has it.
    pub(crate) fn check_seat(&self, seat: Seat) -> Result<(), Error> {
        if seat.shard == self.shard {
            return Ok(());
        }
        Err(Error::Outside(format!(
            "its data is that of shard {}, but --shards has it in shard {}; keep the groups in \
             their order, and add new ones at the end, or else empty its data directory",
            seat.shard, self.shard
        )))
    }
}

impl Unplaced {
    /// The server must be answering introductions meanwhile.
    pub(crate) async fn find_position(&self) -> Position {
        loop {
            let position = self.find_first_position().await;
            // A stale name can lead here too, and would put this server in another's place.
            let Some(other) = self.other_address_of_mine(&position.address).await else {
                return position;
            };
            tracing::warn!(
                "{} and {other} both lead to this server, which waits until only one does",
                position.address
            );
            sleep(TRY_TIMEOUT).await;
        }
    }

    async fn other_address_of_mine(&self, found: &str) -> Option<&String> {
        let others = self.list.addresses().filter(|(_, address)| *address != found);
        let tries = others.map(|(_, address)| async move {
            let run_id = timeout(OWN_ANSWER_TIMEOUT, self.run_id_at(address)).await.ok()?.ok()?;
            (run_id == self.run_id).then_some(address)
        });
        join_all(tries).await.into_iter().flatten().next()
    }

    async fn find_first_position(&self) -> Position {
        let tries = self.list.addresses().map(|(shard, address)| {
            Box::pin(async move {
                self.wait_until_it_is_me(address).await;
                (shard, address.clone())
            })
        });
        let mut finding = select_all(tries);
        let ((shard, address), ..) = match timeout(USUAL_TIME_TO_FIND, &mut finding).await {
            Ok(found) => found,
            Err(_) => {
                tracing::warn!(
                    "no address in --shards leads to this server yet; check that the list has it, \
                     and that it is in quotes, since a shell ends it at a semicolon"
                );
                finding.await
            }
        };
        Position { list: self.list.clone(), run_id: self.run_id, shard, address }
    }

    async fn wait_until_it_is_me(&self, address: &str) {
        let mut last_cause = String::new();
        for tries in 0_u64.. {
            match timeout(TRY_TIMEOUT, self.run_id_at(address)).await {
                Ok(Ok(run_id)) if run_id == self.run_id => return,
                // Its own address answers at once, so the others are no trouble for a while.
                Ok(Err(cause)) if tries >= 10 && cause != last_cause => {
                    tracing::warn!("cannot tell whether {address} is this server: {cause}");
                    last_cause = cause;
                }
                _ => {}
            }
            sleep(TRY_PAUSE).await;
        }
    }

    async fn run_id_at(&self, address: &str) -> Result<u64, String> {
        let mut stub = wire::stub(&self.dialer, self.dialer.dial(address)?);
        let introduction = wire::introduce(&mut stub, "").await;
        Ok(introduction.map_err(|status| self.dialer.explain(&status))?.run_id)
    }
}
