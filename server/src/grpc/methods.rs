//! The one table of the contract's calls, with all that the layers need to know of each.

use bloomsmith_proto::cluster_service_server::SERVICE_NAME as CLUSTER;
use bloomsmith_proto::filter_service_server::SERVICE_NAME as FILTERS;
use bloomsmith_proto::replica::replica_service_server::SERVICE_NAME as REPLICAS;
use bloomsmith_proto::replica::shard_service_server::SERVICE_NAME as SHARDS;
use bloomsmith_proto::replica::writer_service_server::SERVICE_NAME as WRITER;

use crate::security::Role;

/// Calls that are outside the limits take no larger message.
pub(super) const MAX_SMALL_CALL_BYTES: usize = 4 << 10;

/// A test checks it against the contract.
static METHODS: &[Method] = &[
    method(FILTERS, "Contains", Role::Read, Requests::One, Traffic::Queries),
    method(FILTERS, "ContainsStream", Role::Read, Requests::Stream, Traffic::Queries),
    method(FILTERS, "Search", Role::Read, Requests::One, Traffic::Queries),
    method(FILTERS, "Subscribe", Role::Read, Requests::Stream, Traffic::Queries),
    method(FILTERS, "GetFilter", Role::Read, Requests::One, Traffic::General),
    method(FILTERS, "ListFilters", Role::Read, Requests::One, Traffic::General),
    method(FILTERS, "ListTemplates", Role::Read, Requests::One, Traffic::General),
    method(FILTERS, "ExportFilter", Role::Read, Requests::One, Traffic::Export),
    method(FILTERS, "Add", Role::Write, Requests::One, Traffic::General),
    method(FILTERS, "AddStream", Role::Write, Requests::Stream, Traffic::General),
    method(FILTERS, "BulkAdd", Role::Write, Requests::Stream, Traffic::General),
    method(FILTERS, "CreateFilter", Role::Admin, Requests::One, Traffic::General),
    method(FILTERS, "UpdateFilter", Role::Admin, Requests::One, Traffic::General),
    method(FILTERS, "ClearFilter", Role::Admin, Requests::One, Traffic::General),
    method(FILTERS, "DeleteFilter", Role::Admin, Requests::One, Traffic::General),
    method(FILTERS, "RenameFilter", Role::Admin, Requests::One, Traffic::General),
    method(FILTERS, "SetTemplate", Role::Admin, Requests::One, Traffic::General),
    method(FILTERS, "DeleteTemplate", Role::Admin, Requests::One, Traffic::General),
    method(FILTERS, "ImportFilter", Role::Admin, Requests::Stream, Traffic::General),
    method(FILTERS, "Merge", Role::Admin, Requests::One, Traffic::General),
    method(FILTERS, "Follow", Role::Admin, Requests::One, Traffic::General),
    method(CLUSTER, "GetStatus", Role::Read, Requests::One, Traffic::Small),
    method(CLUSTER, "NoteBackup", Role::Read, Requests::One, Traffic::Small),
    method(CLUSTER, "RemoveReplicas", Role::Admin, Requests::One, Traffic::Small),
    method(CLUSTER, "Recover", Role::Admin, Requests::One, Traffic::Small),
];

pub(super) struct Method {
    service: &'static str,
    /// For metrics, which must never have the caller's own text.
    pub(super) name: &'static str,
    /// A token with less is refused before its messages can take any memory. Which names the caller
    /// may then use is for the service to say.
    pub(super) least_role: Role,
    pub(super) requests: Requests,
    pub(super) traffic: Traffic,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Requests {
    One,
    /// Its handler reads them from a `RequestStream`.
    Stream,
}

/// Which limits a call counts against.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Traffic {
    General,
    /// Its messages queue for memory apart from all others.
    Queries,
    /// Its replies are covered by the lease of the export.
    Export,
    /// It is outside the limits, so that it works on a server that is full. Only for unary calls
    /// of `ClusterService`, whose messages are capped at [`MAX_SMALL_CALL_BYTES`].
    Small,
}

const fn method(
    service: &'static str,
    name: &'static str,
    least_role: Role,
    requests: Requests,
    traffic: Traffic,
) -> Method {
    Method { service, name, least_role, requests, traffic }
}

/// What a request's path asks for.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Contract(&'static Method),
    Health,
    Reflection,
    BetweenReplicas,
    Unknown,
}

impl Target {
    pub(super) fn of(path: &str) -> Self {
        let (service, name) =
            path.strip_prefix('/').and_then(|it| it.split_once('/')).unwrap_or_default();
        if let Some(method) = METHODS.iter().find(|it| it.name == name && it.service == service) {
            return Self::Contract(method);
        }
        match service {
            "grpc.health.v1.Health" => Self::Health,
            "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection" => {
                Self::Reflection
            }
            REPLICAS | WRITER | SHARDS => Self::BetweenReplicas,
            _ => Self::Unknown,
        }
    }

    /// None for health, which probes and load balancers ask with no token.
    pub(super) fn least_role(self) -> Option<Role> {
        match self {
            Self::Contract(method) => Some(method.least_role),
            Self::Health => None,
            Self::Reflection => Some(Role::Read),
            Self::BetweenReplicas => Some(Role::Replica),
            Self::Unknown => Some(Role::Admin),
        }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use prost_types::FileDescriptorSet;

    use super::*;

    #[test]
    fn the_table_has_exactly_the_calls_of_the_contract() {
        let mut declared = 0;
        for file in FileDescriptorSet::decode(bloomsmith_proto::DESCRIPTOR).unwrap().file {
            for service in &file.service {
                for rpc in &service.method {
                    let path = format!("/{}.{}/{}", file.package(), service.name(), rpc.name());
                    let Target::Contract(method) = Target::of(&path) else {
                        panic!("{path} is missing from METHODS");
                    };
                    let requests =
                        if rpc.client_streaming() { Requests::Stream } else { Requests::One };
                    assert_eq!(method.requests, requests, "{path}");
                    let may_be_small = method.service == CLUSTER && requests == Requests::One;
                    assert!(
                        may_be_small || method.traffic != Traffic::Small,
                        "{path} has no bound"
                    );
                    declared += 1;
                }
            }
        }
        assert_eq!(declared, METHODS.len());
    }
}
