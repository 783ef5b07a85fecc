//! A server on the test's own runtime, for states that need another disk or clock.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bloomsmith::platform::{Platform, SteadyClock};
use bloomsmith::server::{self, Config, Limits, Peers, ShardList};
use bloomsmith_client::Client;
use bloomsmith_tests::SimDisk;
use bloomsmith_tests::wait::{holds, until};
use tokio::net::TcpListener;

use crate::security::support::get;

/// It runs until the test ends.
pub struct Machine {
    pub disk: SimDisk,
    pub client: Client,
    admin_addr: String,
}

impl Machine {
    pub async fn start(address: &str, replicas: &[String], clock_ahead: Duration) -> Self {
        Self::launch(address, replicas, None, clock_ahead).await
    }

    pub async fn start_sharded(address: &str, shards: &str) -> Self {
        Self::launch(address, &[], Some(shards.parse().unwrap()), Duration::ZERO).await
    }

    async fn launch(
        address: &str,
        replicas: &[String],
        shards: Option<ShardList>,
        clock_ahead: Duration,
    ) -> Self {
        let disk = SimDisk::new(0);
        let wall = SystemTime::now() + clock_ahead;
        let began = Instant::now();
        let clock = SteadyClock::new(move || {
            let steady = began.elapsed();
            (wall + steady, steady)
        });
        let unused = tempfile::tempdir().unwrap();
        let system = Platform::system(unused.path()).unwrap();
        let platform = Platform { disk: disk.mount(), clock: Arc::new(clock), ..system };

        let admin = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let admin_addr = admin.local_addr().unwrap().to_string();
        let config = Config {
            is_always_replica: false,
            shards,
            address: address.into(),
            admin: Some(admin),
            budget: 64 << 20,
            limits: Limits::for_memory(1 << 30),
            peers: Peers::new(Vec::new(), Ipv4Addr::LOCALHOST.into()),
            replicas: replicas.iter().cloned().collect(),
            security: Arc::default(),
        };
        let incoming = server::incoming(TcpListener::bind(&address).await.unwrap());
        tokio::spawn(server::run(platform, config, incoming, std::future::pending()));
        let client = until("the server", async || Ok(Client::connect(address).await?)).await;
        Self { disk, client, admin_addr }
    }

    pub async fn scrape(&self) -> String {
        let addr = self.admin_addr.clone();
        let (_, page) = tokio::task::spawn_blocking(move || get(&addr, "/metrics")).await.unwrap();
        page
    }

    pub async fn until_page(&self, is_awaited: impl Fn(&str) -> bool) -> String {
        until("the metrics", async || {
            let page = self.scrape().await;
            holds(is_awaited(&page), &page).map(|()| page)
        })
        .await
    }

    pub async fn until_warning(&self, phrase: &str) {
        until(phrase, async || {
            let status = self.client.status().await?;
            let called = status.replicas.iter().find(|replica| replica.called).unwrap();
            holds(called.warnings.iter().any(|warning| warning.contains(phrase)), &status)
        })
        .await;
    }
}
