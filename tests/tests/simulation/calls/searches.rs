//! Searches, each of which counts as a query of one of its filters.

use bloomsmith_proto::{self as pb, bitmap};

use super::Client;
use super::keys::Subject;
use crate::filters::{Batch, LASTING, encode};
use crate::seed::one_in;

impl Client {
    /// Asks the filter of `subject` among others, and says whether that was answered.
    pub(super) async fn search(
        &self,
        subject: Subject<'_>,
        batches: &[Batch],
        consistency: i32,
    ) -> bool {
        let (name, node) = (subject.name, subject.disk.0);
        let subject = Subject { disk: self.disk_of_task(node), ..subject };
        let mut request =
            pb::SearchRequest { batch: encode(batches), consistency, ..Default::default() };
        let kind = if one_in(2) {
            request.prefix = Some(name[..fastrand::usize(..=name.len())].into());
            "searches by prefix"
        } else {
            let others = LASTING.into_iter().filter(|_| one_in(3));
            request.names = others.chain([name]).map(String::from).collect();
            // With others, its answer could not be told from theirs.
            request.any_only = request.names.len() == 1;
            "searches by names"
        };
        let any_only = request.any_only;
        let (span, reply) = self.attempt("a search", self.stub(node).search(request)).await;
        let flags =
            |reply: pb::SearchResponse| match reply.matches.iter().find(|it| it.name == name) {
                Some(found) => bitmap::unpack(&found.maybe_bitmap, reply.maybe.len()).unwrap(),
                None if any_only => reply.maybe,
                None => vec![false; reply.maybe.len()],
            };
        let is_done =
            self.note(subject, batches, span, reply.map(|it| Some(flags(it.into_inner()))));
        self.cluster.history().add(kind, is_done.into());
        is_done
    }
}
