//! Standard gRPC health, under names that ask different questions.

use bloomsmith_proto::filter_service_server::SERVICE_NAME;
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use crate::replication::Health;

/// Can it take calls that need a majority?
const READY: [&str; 2] = ["", SERVICE_NAME];
/// Can it take `LOCAL` calls?
const LOCAL: &str = "local";
/// Would a restart do nothing for it?
const ALIVE: &str = "alive";
/// Has it loaded its data?
const STARTED: &str = "started";

const UNFIT: Health = Health { local: false, majority: false };

#[derive(Clone)]
pub(crate) struct HealthBoard(HealthReporter);

impl HealthBoard {
    /// Alive, and not yet ready.
    pub(crate) async fn new() -> Self {
        let board = Self(HealthReporter::new());
        board.0.set_service_status(ALIVE, ServingStatus::Serving).await;
        board.0.set_service_status(STARTED, ServingStatus::NotServing).await;
        board.post(UNFIT).await;
        board
    }

    pub(crate) fn service(&self) -> HealthServer<HealthService> {
        HealthServer::new(HealthService::from_health_reporter(self.0.clone()))
            .max_decoding_message_size(super::MAX_OTHER_MESSAGE_BYTES)
    }

    pub(super) async fn post_started(&self) {
        self.0.set_service_status(STARTED, ServingStatus::Serving).await;
    }

    pub(super) async fn post(&self, Health { local, majority }: Health) {
        for (name, serves) in READY.map(|name| (name, majority)).into_iter().chain([(LOCAL, local)])
        {
            let status = if serves { ServingStatus::Serving } else { ServingStatus::NotServing };
            self.0.set_service_status(name, status).await;
        }
    }

    /// Tells watchers that the server no longer serves, and then ends their streams, which would
    /// otherwise hold their connections open.
    pub(super) async fn close(&self) {
        self.post(UNFIT).await;
        for name in READY.into_iter().chain([LOCAL, ALIVE, STARTED]) {
            self.0.clone().clear_service_status(name).await;
        }
        self.0.set_service_status(ALIVE, ServingStatus::Serving).await;
        self.post_started().await;
        self.post(UNFIT).await;
    }
}
