//! Every call that the server has, and the role that it needs.

use crate::security::Role;

const FILTERS: &str = bloomsmith_proto::filter_service_server::SERVICE_NAME;
const CLUSTER: &str = bloomsmith_proto::cluster_service_server::SERVICE_NAME;
const REPLICAS: &str = bloomsmith_proto::replica::replica_service_server::SERVICE_NAME;
const WRITER: &str = bloomsmith_proto::replica::writer_service_server::SERVICE_NAME;

const PUBLIC: [(&str, &str, Role); 17] = [
    (FILTERS, "Contains", Role::Read),
    (FILTERS, "ContainsStream", Role::Read),
    (FILTERS, "GetFilter", Role::Read),
    (FILTERS, "ListFilters", Role::Read),
    (FILTERS, "ExportFilter", Role::Read),
    (CLUSTER, "GetStatus", Role::Read),
    (FILTERS, "Add", Role::Write),
    (FILTERS, "AddStream", Role::Write),
    (FILTERS, "BulkAdd", Role::Write),
    (FILTERS, "CreateFilter", Role::Admin),
    (FILTERS, "ClearFilter", Role::Admin),
    (FILTERS, "DeleteFilter", Role::Admin),
    (FILTERS, "RenameFilter", Role::Admin),
    (FILTERS, "ImportFilter", Role::Admin),
    (FILTERS, "Merge", Role::Admin),
    (CLUSTER, "RemoveReplicas", Role::Admin),
    (CLUSTER, "Recover", Role::Admin),
];

/// What a request's path asks for.
#[derive(Clone, Copy)]
pub(super) struct Method {
    /// For a call of the public contract. It is never the caller's own text.
    pub(super) name: Option<&'static str>,
    /// None for health, which probes and load balancers ask with no token.
    pub(super) needs: Option<Role>,
}

impl Method {
    pub(super) fn of(path: &str) -> Self {
        let (service, method) =
            path.strip_prefix('/').and_then(|it| it.split_once('/')).unwrap_or_default();
        if let Some(&(_, name, role)) = PUBLIC.iter().find(|it| (it.0, it.1) == (service, method)) {
            return Self { name: Some(name), needs: Some(role) };
        }
        let needs = match service {
            "grpc.health.v1.Health" => None,
            "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection" => {
                Some(Role::Read)
            }
            REPLICAS | WRITER => Some(Role::Replica),
            // A call that was forgotten above is not left open.
            _ => Some(Role::Admin),
        };
        Self { name: None, needs }
    }
}
