//! Keeping a copy up to date, whichever filter its name means and however many parts that has.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{MAX_PARTS, Part};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;

use super::part_updater::PartUpdater;
use super::task::Task;
use crate::connection::Connection;
use crate::{Error, ErrorKind, Result};

/// After a refusal, which only someone else can mend.
const REFUSAL_PAUSE: Duration = Duration::from_secs(2);

/// How often to ask for the part count with no pause, while the copy does not become complete.
const MAX_RECOUNTS: u32 = 4;

pub(super) struct Updater {
    pub task: Task,
    /// That of the first part, which every filter has.
    pub connection: Arc<Connection>,
}

impl Updater {
    pub async fn run(self) {
        let state = &self.task.state;
        loop {
            // The filter is gone or too large, or is no longer this token's to read.
            let Err(error) = self.follow_name().await;
            state.drop_bits();
            self.task.tell_failure(&error);
            state.part(0).note_problem(error);
            sleep(REFUSAL_PAUSE).await;
        }
    }

    async fn follow_name(&self) -> Result<Infallible> {
        let state = &self.task.state;
        // So a filter that is not sharded costs no other call.
        let mut part_count = 1;
        let mut recounts = 0;
        loop {
            let refusal = self.follow_parts(part_count).await;
            if state.age().is_some() {
                recounts = 0;
            }
            // A part is also missing for a moment in a swap.
            let lacks_part = part_count > 1 && refusal.kind() == ErrorKind::FilterNotFound;
            let needs_recount = lacks_part || refusal.kind() == ErrorKind::Incompatible;
            if !needs_recount || recounts == MAX_RECOUNTS {
                return Err(refusal);
            }
            state.drop_bits();
            recounts += 1;
            part_count = self.count_parts().await?;
        }
    }

    /// Returns the first refusal that any part meets.
    async fn follow_parts(&self, count: u16) -> Error {
        let follow = |part: Part| {
            let connection = match part.index {
                0 => Arc::clone(&self.connection),
                _ => self.task.filter.session().for_held_stream(),
            };
            PartUpdater { task: &self.task, connection, part, failures: 0 }.run()
        };
        // In one task, so that no part can change the state once this has returned.
        let mut parts: FuturesUnordered<_> = Part::all(count).map(follow).collect();
        parts.next().await.unwrap_or_else(|| Error::bad_reply("has a filter with no part"))
    }

    async fn count_parts(&self) -> Result<u16> {
        let info = match self.task.filter.info().await {
            // A template may cover the name, which a subscription will tell.
            Err(error) if error.kind() == ErrorKind::FilterNotFound => return Ok(1),
            info => info?,
        };
        // Or each try would download some parts before the last was refused.
        self.task.check_fits(info.size_bytes.into())?;
        let count = u16::try_from(info.part_count).ok().filter(|&count| count <= MAX_PARTS);
        count.ok_or_else(|| Error::bad_reply(format!("has a filter of {} parts", info.part_count)))
    }
}
