//! Health, reflection, and the files that list the contract's methods.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use prost::Message;
use prost_types::{FileDescriptorProto, FileDescriptorSet, MethodDescriptorProto};
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::contract::support::*;

const SERVICE: &str = "bloomsmith.v1.FilterService";

#[tokio::test]
async fn health_knows_the_server_and_the_service() {
    let server = Server::start();
    let mut health = HealthClient::new(channel(&server).await);
    let of = |service: &str| HealthCheckRequest { service: service.into() };
    for service in ["", SERVICE] {
        let checked = health.check(of(service)).await.unwrap().into_inner();
        assert_eq!(checked.status(), ServingStatus::Serving);
        let mut watched = health.watch(of(service)).await.unwrap().into_inner();
        assert_eq!(watched.message().await.unwrap(), Some(checked));
    }
    assert_eq!(health.check(of("other")).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_of_an_unknown_name_says_so_and_lasts_until_the_server_stops() {
    let mut server = Server::start();
    let mut health = HealthClient::new(channel(&server).await);
    let request = HealthCheckRequest { service: "other".into() };
    let mut watched = health.watch(request).await.unwrap().into_inner();
    assert_eq!(watched.message().await.unwrap().unwrap().status(), ServingStatus::ServiceUnknown);
    // An end of the stream would have come before this reply, on the same connection.
    health.check(HealthCheckRequest::default()).await.unwrap();
    assert!(watched.message().now_or_never().is_none());

    assert!(server.stop().success());
    assert_eq!(watched.message().await.unwrap(), None);
}

/// The two versions have the same messages under different names.
macro_rules! reflection_test {
    ($test:ident, $version:ident) => {
        #[tokio::test]
        async fn $test() {
            use tonic_reflection::pb::$version::ServerReflectionRequest;
            use tonic_reflection::pb::$version::server_reflection_client::ServerReflectionClient;
            use tonic_reflection::pb::$version::server_reflection_request::MessageRequest::*;
            use tonic_reflection::pb::$version::server_reflection_response::MessageResponse::*;

            let server = Server::start();
            let mut client = ServerReflectionClient::new(channel(&server).await);
            let mut ask = async |question| {
                let request = ServerReflectionRequest {
                    host: String::new(),
                    message_request: Some(question),
                };
                let replies = client.server_reflection_info(stream::iter([request])).await;
                replies.unwrap().into_inner().message().await.unwrap().unwrap().message_response
            };

            let Some(ListServicesResponse(list)) = ask(ListServices(String::new())).await else {
                panic!("no list of services");
            };
            for name in [SERVICE, "grpc.health.v1.Health"] {
                assert!(list.service.iter().any(|service| service.name == name), "{name}");
            }

            let symbols = [SERVICE, "bloomsmith.v1.ErrorReason"];
            let mut questions = symbols.map(|it| FileContainingSymbol(it.into())).to_vec();
            let mut files = Vec::new();
            while let Some(question) = questions.pop() {
                let Some(FileDescriptorResponse(found)) = ask(question).await else {
                    panic!("no file");
                };
                let file = FileDescriptorProto::decode(&*found.file_descriptor_proto[0]).unwrap();
                questions.extend(file.dependency.iter().cloned().map(FileByFilename));
                files.push(file.name().to_owned());
            }
            for name in ["filter_service", "filter", "batch", "error", "duration"] {
                assert!(files.iter().any(|it| it.ends_with(&format!("/{name}.proto"))), "{name}");
            }
        }
    };
}

reflection_test!(reflection_v1_serves_the_contract_and_its_imports, v1);
reflection_test!(reflection_v1alpha_serves_the_contract_and_its_imports, v1alpha);

fn filter_service_methods() -> Vec<MethodDescriptorProto> {
    let files = FileDescriptorSet::decode(bloomsmith_proto::DESCRIPTOR).unwrap().file;
    let mut services = files.into_iter().flat_map(|file| file.service);
    services.find(|service| service.name() == "FilterService").unwrap().method
}

#[test]
fn the_service_config_decides_for_each_method_whether_it_is_retried() {
    let not_retried = [
        "ClearFilter",
        "DeleteFilter",
        "RenameFilter",
        "DeleteTemplate",
        "AddStream",
        "ExportFilter",
        "ImportFilter",
        "Subscribe",
        "Follow",
    ];
    let config = include_str!("../../../proto/stubs/service_config.json");
    let config: serde_json::Value = serde_json::from_str(config).unwrap();
    let names = config["methodConfig"][0]["name"].as_array().unwrap();
    let retried = names.iter().map(|name| name["method"].as_str().unwrap());

    let decided: BTreeSet<&str> = retried.chain(not_retried).collect();
    let methods = filter_service_methods();
    assert_eq!(decided, methods.iter().map(|method| method.name()).collect());
}

#[test]
fn the_latency_panel_leaves_out_every_streaming_method() {
    let dashboard = include_str!("../../../helm/files/dashboard.json");
    let (_, after_matcher) = dashboard.split_once(r#"method!~\""#).unwrap();
    let (pattern, _) = after_matcher.split_once('\\').unwrap();
    let left_out = |name: &str| {
        pattern.split('|').any(|choice| match choice.strip_prefix(".*") {
            Some(ending) => name.ends_with(ending),
            None => name == choice,
        })
    };
    for method in filter_service_methods() {
        let streams = method.client_streaming() || method.server_streaming();
        assert_eq!(left_out(method.name()), streams, "{}", method.name());
    }
}
