//! The coordinator as a service: how it starts, who can reach it, and when it leaves.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::server::Grpc;
use tonic::transport::Server;
use tonic::{Request, Response};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_prost::ProstCodec;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use withy_proto::v1;

use crate::kit::*;

#[test]
fn it_starts_on_demand_leaves_when_idle_and_remembers_its_runs() {
    let mut world = World::without_coordinator();
    let run = world.run(command("a", "touch a")).exits(0);

    world.wait_until_idle();
    until("the socket had closed", || UnixStream::connect(world.socket()).is_err());

    world.start_coordinator();
    assert_eq!(world.withy("status --json").json(), run.json());
}

#[test]
fn two_clients_that_start_at_once_both_get_their_run() {
    let world = World::without_coordinator();
    let gate = world.gate();
    let clients =
        ["a", "b"].map(|id| (id, world.start(command(id, format!("{gate}; touch {id}")))));
    gate.wait_for(2).open();

    for (id, client) in clients {
        assert_eq!(client.wait().exits(0).files(), ["README.md", id]);
    }
}

#[test]
fn a_socket_that_a_killed_coordinator_left_is_replaced() {
    let mut world = World::new();
    world.stop_coordinator(Signal::KILL);
    assert!(world.socket().exists());

    world.run(command("a", "touch a")).exits(0);
}

#[test]
fn its_home_may_be_longer_than_a_sockets_path() {
    let mut world = World::without_coordinator();
    world.set_env("WITHY_HOME", world.state().join("long-".repeat(30)));

    world.run(command("a", "touch a")).exits(0).has("a", "merged");
}

#[test]
fn its_home_is_the_users_state_folder_by_default() {
    let mut world = World::without_coordinator();
    world.unset_env("WITHY_HOME");

    world.run(command("a", "touch a")).exits(0);

    assert!(world.home.path.join(".local/state/withy").is_dir());
}

#[test]
fn its_home_and_its_socket_are_private() {
    let world = World::new();
    world.withy("runs").exits(0);

    for path in [world.state(), &world.socket()] {
        let mode = fs::metadata(path).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{path:?} has the mode {mode:o}");
    }
}

#[test]
fn health_and_reflection_answer() {
    let world = World::new();
    let message_request = Some(MessageRequest::ListServices(String::new()));
    let list = ServerReflectionRequest { message_request, ..Default::default() };

    let (health, services) = block_on(async {
        let channel = withy_proto::dial(&world.socket()).await.unwrap();
        let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await;
        let mut reflection = ServerReflectionClient::new(channel);
        let answers = reflection.server_reflection_info(tokio_stream::once(list)).await;
        (health.unwrap().into_inner(), answers.unwrap().into_inner().message().await.unwrap())
    });

    assert_eq!(health.status(), ServingStatus::Serving);
    assert_contains(format!("{services:?}"), "withy.v1.Coordinator");
}

#[test]
fn a_coordinator_of_another_build_shows_its_runs_but_gets_no_new_one() {
    let world = World::without_coordinator();
    fs::create_dir(world.state()).unwrap();
    let (asked, mut questions) = tokio::sync::mpsc::channel(16);
    let answer = async move |request: axum::extract::Request| {
        let method = request.uri().path().rsplit('/').next().unwrap().to_owned();
        // Any other answer is empty, and so a list of no runs.
        let version = if method == "GetVersion" { env!("CARGO_PKG_VERSION") } else { "" };
        let reply = tower::service_fn(move |_: Request<()>| async move {
            Ok(Response::new(v1::Version { version: version.to_owned(), ..Default::default() }))
        });
        asked.try_send(method).unwrap();
        Grpc::new(ProstCodec::default()).unary(reply, request).await
    };
    let routes = tonic::service::Routes::from(axum::Router::new().fallback(answer));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(async { UnixListener::bind(world.socket()).unwrap() });
    runtime.spawn(
        Server::builder().add_routes(routes).serve_with_incoming(UnixListenerStream::new(listener)),
    );

    world.withy("runs").exits(0);
    world.run(command("a", "touch a")).refuses(&["different build of withy", "did not exit"]);
    let questions = BTreeSet::from_iter(std::iter::from_fn(|| questions.try_recv().ok()));
    assert_eq!(Vec::from_iter(questions), ["GetVersion", "ListRuns"]);

    drop(runtime);
    world.run(command("a", "touch a")).exits(0);
}
