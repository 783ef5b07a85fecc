//! Our servers, set up in the ways that people run them.

use std::time::Duration;

use anyhow::Result;
use bloomsmith_client::{Client, Filter, Policy, ReplicaState, Spec, Template};
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::nginx::Nginx;
use bloomsmith_tests::secrets::{Secrets, random_token};
use bloomsmith_tests::wait::{holds, until};

use crate::machine::Pinned;
use crate::sdk::NAME;
use crate::{Bench, sdk};

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy)]
pub struct Setup {
    pub is_replicated: bool,
    pub guard: Guard,
}

/// What a call must pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Guard {
    None,
    /// nginx before the first server, on the client's core.
    Nginx,
    /// TLS, and a token for all filters.
    Tls,
    /// TLS, a token for one prefix, and a template there that has an idle time to live and a cap.
    Tenant,
}

impl Setup {
    pub const PLAIN: Self = Self { is_replicated: false, guard: Guard::None };

    /// The others that every interface is timed on, each with its name and its form of `spec`.
    pub fn variants(spec: Spec) -> [(&'static str, Self, Spec); 3] {
        let setup = |is_replicated, guard| Self { is_replicated, guard };
        [
            ("three replicas", setup(true, Guard::None), spec),
            ("behind nginx", setup(false, Guard::Nginx), spec),
            ("deployed", setup(true, Guard::Tenant), spec.window(DAY)),
        ]
    }
}

pub struct Deployment {
    setup: Setup,
    pub servers: Cluster,
    proxy: Option<Nginx>,
    secrets: Secrets,
}

impl Deployment {
    /// A single server has its own core. Replicas have both.
    pub async fn start(bench: &Bench, setup: Setup) -> Result<Self> {
        let count = if setup.is_replicated { 3 } else { 1 };
        let mut servers = Cluster::plan(count);
        let secrets = Secrets::new();
        let hosts = (0..count).filter_map(|at| Some(servers.name(at).split_once(':')?.0));
        secrets.issue(&hosts.collect::<Vec<_>>());
        let tenant = random_token();
        secrets.write("scoped", format!("write {NAME} {tenant}"));
        secrets.write("tenant", tenant);
        let flags = match setup.guard {
            Guard::None | Guard::Nginx => String::new(),
            _ => format!("{} --scoped-token-file={}", secrets.flags(), secrets.path("scoped")),
        };
        let flags: Vec<_> = flags.split_whitespace().collect();
        if setup.is_replicated {
            (0..count).for_each(|at| servers.launch(at, 0..count, &flags));
        } else {
            Pinned::this_thread(bench.cores.server)
                .map(|_pinned| servers.launch(0, 0..0, &flags))?;
        }
        let start_proxy = |_pinned| Nginx::as_documented(&servers[0]);
        let proxy = (setup.guard == Guard::Nginx)
            .then(|| Pinned::this_thread(bench.cores.client).map(start_proxy));
        let deployment = Self { setup, proxy: proxy.transpose()?, servers, secrets };
        if setup.is_replicated {
            deployment.settle().await?;
        }
        Ok(deployment)
    }

    async fn settle(&self) -> Result<()> {
        let admin = self.connect("admin").await?;
        until("every replica to be ready", async || {
            let status = admin.status().await?;
            let ready = status.replicas.iter().filter(|it| it.state == Some(ReplicaState::Ready));
            holds(status.ready && !status.changing && ready.count() == 3, &status)
        })
        .await;
        Ok(())
    }

    /// With commas between.
    pub fn addresses(&self) -> String {
        if self.setup.is_replicated {
            self.servers.addrs(0..3)
        } else {
            self.first_address().into()
        }
    }

    pub fn first_address(&self) -> &str {
        self.proxy.as_ref().map_or(self.servers[0].addr(), |proxy| &proxy.addr)
    }

    /// Makes the filters, and gives them as their user sees them.
    pub async fn create(&self, count: usize, spec: Spec) -> Result<Vec<Filter>> {
        let admin = self.connect("admin").await?;
        if self.setup.guard != Guard::Tenant {
            return sdk::create_many(&admin, count, spec).await;
        }
        let policy = Policy::default().idle_ttl(DAY).max_bytes(4 << 30);
        admin.set_template(Template::new(NAME, spec).policy(policy)).await?;
        let tenant = self.connect("tenant").await?;
        let mut filters = Vec::new();
        for number in 0..count {
            let filter = tenant.filter(format!("{NAME}-{number}"));
            filter.add("the first add creates it").await?;
            filters.push(filter);
        }
        Ok(filters)
    }

    /// What a program needs to be that user.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let token = match self.setup.guard {
            Guard::None | Guard::Nginx => return Vec::new(),
            Guard::Tls => "admin",
            Guard::Tenant => "tenant",
        };
        let files = [("BLOOMSMITH_TLS_CA", "ca.crt"), ("BLOOMSMITH_TOKEN_FILE", token)];
        files.map(|(name, file)| (name, self.secrets.path(file))).into()
    }

    async fn connect(&self, token: &str) -> Result<Client> {
        let address = self.first_address();
        Ok(match self.setup.guard {
            Guard::None | Guard::Nginx => Client::connect(address).await?,
            _ => self.secrets.builder(address, token).connect().await?,
        })
    }
}
