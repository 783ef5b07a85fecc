//! Greeting every known address, to find who is there and to notice when they go.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tonic::transport::Channel;

use super::clocks::Clocks;
use super::membership::Membership;
use super::standing::StandingCheck;
use super::status::OwnStatus;
use super::this_replica::ThisReplica;
use crate::quoted::Quoted;
use crate::replication::protocol::{Fault, Greeting, Hello, Standing};
use crate::replication::transport::{Contact, Dialer, GreetingReply, OwnSide};

/// Calls wait for a majority, never for one replica, so nothing depends on noticing quickly.
const GREETING_PERIOD: Duration = Duration::from_secs(2);
const GREETING_TIMEOUT: Duration = Duration::from_secs(2);

/// For a first greeting after one that timed out, in case it is the look-up that is slow.
const SLOW_LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

const REDIAL_PAUSE: Duration = Duration::from_millis(200);

/// Spares a replica whose news changes all the time a storm of greetings.
const MIN_GREETING_GAP: Duration = Duration::from_millis(10);

/// An address that is neither listed nor a member's is dropped after this much silence.
const FORGET_STRANGER_AFTER: Duration = Duration::from_secs(10);

const CHANGED: &str = "it restarted, or the cluster changed";

pub(crate) struct Greeter {
    pub(crate) me: Arc<ThisReplica>,
    pub(crate) dialer: Dialer,
    pub(crate) standing: Arc<StandingCheck>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) clocks: Arc<Clocks>,
    pub(crate) status: Arc<OwnStatus>,
    /// For repair, which looks after each until it ends.
    pub(crate) new_contacts: mpsc::UnboundedSender<Arc<Contact>>,
}

/// That an address has led to this very process.
struct LeadsHere;

impl Greeter {
    /// Keeps a link to every address that matters, until it is dropped.
    pub(crate) async fn run(self: Arc<Self>) {
        let links = &self.me.links;
        let mut tasks = JoinSet::new();
        loop {
            let mut addresses = self.known_addresses();
            addresses.extend(links.take_callers());
            for address in addresses {
                if let Some(greet_now) = links.add(&address) {
                    tasks.spawn(Arc::clone(&self).keep_link(address, greet_now));
                }
            }
            while tasks.try_join_next().is_some() {}
            let _ = timeout(GREETING_PERIOD, links.wait_for_callers()).await;
        }
    }

    /// Dials `address` again and again, for as long as it matters.
    async fn keep_link(self: Arc<Self>, address: String, greet_now: Arc<Notify>) {
        let links = &self.me.links;
        let mut first_timeout = GREETING_TIMEOUT;
        loop {
            let began = Instant::now();
            let outcome = self.dial_and_greet(&address, &greet_now, first_timeout).await;
            self.note_tried(&address, outcome.is_ok());
            let Err(why) = outcome else {
                // A name can lead here by mistake, so it is looked up again.
                sleep(GREETING_PERIOD).await;
                if self.known_addresses().contains(&address) {
                    continue;
                }
                break;
            };
            let before = links.set_contact(&address, Err(why.clone()));
            if let Some(Ok(contact)) = before {
                if contact.is_trusted {
                    tracing::info!(address, "lost touch with a replica: {why}");
                }
                // It may have given this replica bits that it will now never give the others.
                links.repair_everyone();
                first_timeout = GREETING_TIMEOUT;
                continue;
            }
            if self.is_silent_stranger(&address) {
                break;
            }
            if !matches!(before, Some(Err(last_why)) if last_why == why) {
                tracing::info!(address, "cannot reach a replica: {why}");
            }
            // Long and short in turn, so that a replica which returns is still found soon.
            let was_short_and_late =
                first_timeout == GREETING_TIMEOUT && began.elapsed() >= first_timeout;
            first_timeout = if was_short_and_late { SLOW_LOOKUP_TIMEOUT } else { GREETING_TIMEOUT };
            let _ = timeout(REDIAL_PAUSE, greet_now.notified()).await;
        }
        links.remove(&address);
    }

    /// Opens a contact with whoever answers at `address`, and keeps it until the error returned.
    async fn dial_and_greet(
        &self,
        address: &str,
        greet_now: &Notify,
        first_timeout: Duration,
    ) -> Result<LeadsHere, String> {
        let channel = self.dialer.dial(address)?;
        // From before the greeting, since the other judges itself only by a greeting that is sound
        // and of its own cluster. One that has not done so must not be trusted.
        let own = self.own_side();
        let reply = self.greet(address, &channel, first_timeout).await?;
        if reply.greeting.hello.run_id == self.me.run_id {
            return Ok(LeadsHere);
        }
        self.note_tried(address, false);
        if own != self.own_side() {
            greet_now.notify_one();
            return Err(CHANGED.into());
        }
        let contact = Contact::open(&self.dialer, own, address, channel.clone(), reply)?;
        let _end_contact = contact.ended.clone().drop_guard();
        self.me.links.set_contact(address, Ok(Arc::clone(&contact)));
        self.clocks.confirm_downtime();
        // Repair ends only when the replica stops.
        let _ = self.new_contacts.send(Arc::clone(&contact));
        tokio::select! {
            biased;
            () = contact.ended.cancelled() => {
                sleep(MIN_GREETING_GAP).await;
                Err("its connection broke".into())
            }
            Err(why) = self.keep_greeting(&contact, own, &channel, greet_now) => Err(why),
        }
    }

    /// Fails once the other is silent, or anything has changed that the contact was opened on.
    async fn keep_greeting(
        &self,
        contact: &Contact,
        own: OwnSide,
        channel: &Channel,
        greet_now: &Notify,
    ) -> Result<Infallible, String> {
        let side_of = |hello: &Hello| (hello.run_id, hello.cluster, hello.standing);
        let other_side = side_of(&contact.hello());
        loop {
            self.me.links.note_heard(&contact.address);
            sleep(MIN_GREETING_GAP).await;
            let _ = timeout(GREETING_PERIOD, greet_now.notified()).await;
            let reply = self.greet(&contact.address, channel, GREETING_TIMEOUT).await?;
            if side_of(&reply.greeting.hello) != other_side || self.own_side() != own {
                return Err(CHANGED.into());
            }
            contact.set_last_reply(reply);
        }
    }

    async fn greet(
        &self,
        address: &str,
        channel: &Channel,
        limit: Duration,
    ) -> Result<GreetingReply, String> {
        let own = self.own_side();
        let greeting = self.status.greeting();
        let expected_at = self.expects_own_replica_at(address).then_some(address);
        let reply =
            timeout(limit, self.dialer.greet(channel.clone(), &greeting, expected_at)).await;
        let reply = reply.map_err(|_| "it gave no answer in time")??;
        if reply.greeting.hello.run_id != self.me.run_id {
            self.check_sender(address, &reply.greeting)?;
            self.standing.judge_self_by(&reply.greeting);
            // Otherwise the other has not judged itself by the mark that this greeting showed it.
            if own.cluster.is_some() && own.standing == Standing::Sound {
                self.standing.witness(&reply.greeting);
            }
        }
        Ok(reply)
    }

    /// Fails if a reply is not from a replica that `address` should lead to.
    fn check_sender(&self, address: &str, Greeting { hello, .. }: &Greeting) -> Result<(), String> {
        if hello.id == self.me.id {
            // Of two with one id, the one at the member's address is taken for the original.
            let is_original = self.me.member_address().as_deref() == Some(address);
            if is_original && !matches!(hello.standing, Standing::Out(_)) {
                self.standing.go_out(Fault::Twin);
            }
            return Err("its disk and this replica's are copies of one".into());
        }
        let is_its_member_address =
            self.me.raft.view().is_some_and(|view| view.address_of(hello.id) == Some(address));
        if let Some(its_own) = &hello.address
            && its_own != address
            && !is_its_member_address
        {
            return Err(format!("that name leads to the replica at {}", Quoted::new(its_own)));
        }
        if hello.is_outside(self.me.cluster()) && !self.known_addresses().contains(address) {
            return Err("it is of another cluster, and is not listed".into());
        }
        self.standing.check_not_a_copy(hello)
    }

    fn own_side(&self) -> OwnSide {
        OwnSide { id: self.me.id, cluster: self.me.cluster(), standing: self.standing.current() }
    }

    fn known_addresses(&self) -> BTreeSet<String> {
        let mut addresses = self.me.listed.clone();
        if let Some(view) = self.me.raft.view() {
            addresses.extend(view.everyone().map(|(_, address)| address.into()));
        }
        addresses
    }

    fn is_silent_stranger(&self, address: &str) -> bool {
        let last_heard = self.me.links.last_heard(address);
        last_heard.is_none_or(|at| at.elapsed() > FORGET_STRANGER_AFTER)
            && !self.known_addresses().contains(address)
    }

    /// Whether a server at `address` that is not of this cluster should take no calls. Only the
    /// cluster that has most of the listed addresses may say so, or two would stop each other.
    fn expects_own_replica_at(&self, address: &str) -> bool {
        let listed = &self.me.listed;
        let contacts = self.me.links.trusted_contacts();
        let others = contacts.iter().filter(|contact| listed.contains(&contact.address)).count();
        let has_most = 2 * (others + 1) > listed.len();
        has_most && self.membership.reaches_majority() && self.known_addresses().contains(address)
    }

    /// Notes whether `address` has led to this process, and chooses its own address anew.
    fn note_tried(&self, address: &str, leads_here: bool) {
        let links = &self.me.links;
        links.note_tried(address, leads_here);
        let names: Vec<&String> =
            self.me.listed.iter().filter(|name| links.leads_here(name)).collect();
        let member_address = self.me.member_address().filter(|address| names.contains(&address));
        links.update_own_address(|present| {
            // A name that fails for a moment is still its own.
            let present = present.filter(|own| names.is_empty() || names.contains(own));
            member_address.or_else(|| present.or(names.first().copied()).cloned())
        });
    }
}
