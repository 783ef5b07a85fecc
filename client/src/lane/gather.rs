//! Puts concurrent calls into one message, and hands each its share of the reply.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::Call;
use super::link::Message;
use crate::KeyBatch;
use crate::reply::Outcome;

/// The calls of one message. They agree on the filter, the type of key and being a retry.
pub(super) struct Group {
    pub calls: Vec<Call>,
    /// The keys of all calls, if there are several.
    joined: KeyBatch,
}

/// Takes calls from the front of `waiting` to fill at most `room` messages.
pub(super) fn gather(waiting: &mut VecDeque<Call>, room: usize) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut joinable = HashMap::<_, usize>::new();
    while let Some(call) = waiting.pop_front() {
        if call.reply.is_closed() {
            continue;
        }
        let likeness = (!call.alone && !call.batch.is_full())
            .then(|| (Arc::clone(&call.name), call.batch.form(), call.retry));
        let index = likeness.as_ref().and_then(|likeness| joinable.get(likeness));
        if let Some(&index) = index.filter(|&&index| !groups[index].joined.is_full()) {
            groups[index].join(call);
        } else if groups.len() < room {
            joinable.extend(likeness.map(|likeness| (likeness, groups.len())));
            groups.push(Group { calls: vec![call], joined: KeyBatch::new() });
        } else {
            waiting.push_front(call);
            break;
        }
    }
    groups
}

impl Group {
    fn join(&mut self, call: Call) {
        if let [first] = &self.calls[..] {
            self.joined.extend(first.batch.iter());
        }
        self.joined.extend(call.batch.iter());
        self.calls.push(call);
    }

    pub fn message(&mut self) -> Message {
        let batch = match &mut self.calls[..] {
            [only] => only.batch.seal(),
            _ => self.joined.seal(),
        };
        Message { name: self.calls[0].name.to_string(), batch, retry: self.calls[0].retry }
    }

    pub fn key_count(&self) -> usize {
        self.calls.iter().map(|call| call.batch.len()).sum()
    }

    pub fn answer(self, mut outcome: Outcome) {
        for call in self.calls {
            let own = outcome.clone();
            outcome.offset += call.batch.len();
            call.finish(Ok(own));
        }
    }
}
