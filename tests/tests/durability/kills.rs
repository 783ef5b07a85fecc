//! `kill -9` of a real server at random moments, under concurrent calls of every kind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use bloomsmith_client::{self as sdk, Client, ErrorKind, ImportOptions, MergeFrom};
use bloomsmith_filter::{Filter, Funnel, Resources, Spec};
use bloomsmith_tests::Server;
use bloomsmith_tests::wait::until_true;
use fastrand::Rng;
use futures_util::future::join_all;

use crate::durability::machine::{file_of, seeded};
use crate::durability::processes::file_names;
use crate::durability::{first_seed, setting};

/// So low that no false positive is met.
const RATE: f64 = 1e-12;

/// The batches that each filter has.
type State = BTreeMap<String, BTreeSet<u64>>;

/// Batches have no key in common.
fn keys(batch: u64) -> impl Iterator<Item = String> {
    (0..=batch * 37 % 100).map(move |key| format!("{batch}.{key}"))
}

/// Makes one call at a time, on filters of one spec that are its own.
struct Owner {
    prefix: &'static str,
    specs: (sdk::Spec, Spec),
    rng: Rng,
    batches: u64,
    state: State,
    /// The state if the call that failed took effect.
    attempted: State,
    acknowledged: u64,
}

impl Owner {
    async fn call(&mut self, client: &Client) -> sdk::Result<()> {
        let [name, other] = [(); 2].map(|()| format!("{}{}", self.prefix, self.rng.u8(..3)));
        let filter = client.filter(&name);
        let next = &mut self.attempted;
        self.batches += 1;
        let batch = self.batches;
        let choice = self.rng.u8(..20);
        let file = |spec| {
            let filter = Filter::new_in(spec, &Resources::with_clock(SystemTime::now)).unwrap();
            filter.add_all(keys(batch)).unwrap();
            std::io::Cursor::new(file_of(&filter))
        };
        next.clone_from(&self.state);
        let held = next.entry(name.clone()).or_default();
        match (self.state.contains_key(&name), choice) {
            (false, 0..10) => filter.create(self.specs.0).await.map(drop),
            (false, _) => {
                held.insert(batch);
                client.import(&name, file(self.specs.1), ImportOptions::native()).await.map(drop)
            }
            (true, 0) => {
                held.clear();
                filter.clear().await.map(drop)
            }
            (true, 1) => {
                next.remove(&name);
                filter.delete().await
            }
            (true, 2) => {
                let moved = next.remove(&name).unwrap();
                next.insert(other.clone(), moved);
                filter.rename_replacing(other).await.map(drop)
            }
            (true, 3 | 4) if self.state.contains_key(&other) => {
                held.extend(&self.state[&other]);
                filter.merge(MergeFrom::new(other)).await.map(drop)
            }
            (true, 5 | 6) => {
                held.insert(batch);
                client
                    .import(&name, file(self.specs.1), ImportOptions::native().merge())
                    .await
                    .map(drop)
            }
            (true, 7) => {
                held.insert(batch);
                let base = Spec { window: self.specs.1.window, ..Spec::capacity(1000, RATE) };
                let stack = ImportOptions::native().merge().stack();
                client.import(&name, file(seeded(base)), stack).await.map(drop)
            }
            (true, _) => {
                held.insert(batch);
                filter.add_all(keys(batch)).await.map(drop)
            }
        }
    }

    async fn run(&mut self, client: &Client) {
        loop {
            match self.call(client).await {
                Ok(()) => self.state.clone_from(&self.attempted),
                Err(error) if error.kind() == ErrorKind::MergeTooFull => continue,
                Err(error) => return assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}"),
            }
            self.acknowledged += 1;
        }
    }

    /// Looks for the batches that may be there, and for recent ones that were cleared or deleted.
    async fn check(&mut self, client: &Client, round: u64) {
        let known = self.state.values().chain(self.attempted.values()).flatten().copied();
        let batches: BTreeSet<_> =
            known.chain(self.batches.saturating_sub(20)..=self.batches).collect();
        let mut found = State::new();
        for info in client.list(self.prefix).await.unwrap() {
            let all = batches.iter().flat_map(|&batch| keys(batch));
            let mut answers =
                client.filter(&info.name).contains_all(all).await.unwrap().into_iter();
            let whole = batches.iter().copied().filter(|&batch| {
                let answers: BTreeSet<_> = answers.by_ref().take(keys(batch).count()).collect();
                assert_eq!(answers.len(), 1, "round {round}: {} has part of {batch}", info.name);
                answers.contains(&true)
            });
            found.insert(info.name.clone(), whole.collect());
        }
        if found != self.attempted {
            assert_eq!(found, self.state, "round {round}");
        }
        self.state = found;
    }
}

fn owners(rng: &mut Rng) -> [Owner; 4] {
    let both = |keys| (sdk::Spec::capacity(keys).fp_rate(RATE), Spec::capacity(keys, RATE));
    let plain = both(20_000);
    let hour = Duration::from_secs(3600);
    [
        ("plain", plain),
        ("grown", both(200)),
        ("windowed", (plain.0.window(hour), plain.1.window(hour))),
        ("guava", (plain.0.guava(sdk::Funnel::Utf8), plain.1.guava(Funnel::Utf8))),
    ]
    .map(|(prefix, specs)| {
        let (state, attempted, batches, acknowledged) = Default::default();
        Owner { prefix, specs, rng: rng.fork(), batches, state, attempted, acknowledged }
    })
}

/// Adds to the filter that all share and that is never cleared, and returns what was acknowledged.
async fn add_to_shared(client: &Client, first: u64, is_killed: &AtomicBool) -> Vec<u64> {
    let mut acknowledged = Vec::new();
    for key in first.. {
        if let Err(error) = client.filter("shared").add(key).await {
            assert!(is_killed.load(SeqCst), "{error}");
            break;
        }
        acknowledged.push(key);
    }
    acknowledged
}

fn last_segment(server: &Server) -> Option<String> {
    file_names(server).into_iter().filter(|name| name.ends_with(".log")).max()
}

async fn connect(server: &Server) -> Client {
    let client = Client::builder(server.addr()).retries(0).timeout(Duration::from_secs(120));
    client.connect().await.unwrap()
}

#[tokio::test]
async fn kills_under_mixed_load_lose_nothing_and_bring_nothing_back() {
    let rounds = setting("DURABILITY_ROUNDS", 10);
    let mut rng = Rng::with_seed(first_seed());
    let mut server = Server::start();
    let mut owners = owners(&mut rng);
    let mut shared = Vec::new();
    let spec = sdk::Spec::capacity(100).fp_rate(1e-6).key_type(sdk::KeyType::Int64);
    connect(&server).await.create("shared", spec).await.unwrap();

    for round in 0..rounds {
        let client = connect(&server).await;
        let other = connect(&server).await;
        let is_killed = AtomicBool::new(false);
        let adders =
            (0..4).map(|adder| add_to_shared(&other, round << 40 | adder << 32, &is_killed));
        let kill = async {
            let before = last_segment(&server);
            let mut longest_pause = 400_000;
            if round % 5 == 3 {
                until_true("a checkpoint to begin", async || last_segment(&server) > before).await;
                longest_pause = 60_000;
            }
            tokio::time::sleep(Duration::from_micros(rng.u64(..longest_pause))).await;
            is_killed.store(true, SeqCst);
            server.kill();
        };
        let calls = join_all(owners.iter_mut().map(|owner| owner.run(&client)));
        shared.extend(tokio::join!(join_all(adders), calls, kill).0.into_iter().flatten());

        server.restart();
        let client = connect(&server).await;
        join_all(owners.iter_mut().map(|owner| owner.check(&client, round))).await;
        let answers = client.filter("shared").contains_all(&shared).await.unwrap();
        assert!(!answers.contains(&false), "round {round}");
    }
    let calls: u64 = owners.iter().map(|owner| owner.acknowledged).sum();
    assert!(calls > 0 && !shared.is_empty() && !server.log().contains("ERROR"), "{}", server.log());
    println!("{rounds} kills, {calls} mixed calls and {} shared adds acknowledged", shared.len());
}
