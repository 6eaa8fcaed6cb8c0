//! Tokens, what each is good for, and TLS.

use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::client::Grpc;
use tonic::{Code, Request};
use tonic_prost::ProstCodec;
use withy_proto::v1::from_worker::Message as Up;
use withy_proto::v1::jobs_client::JobsClient;
use withy_proto::v1::to_worker::Message as Down;
use withy_proto::{Link, Remote, v1};

use crate::kit::*;

fn link(team: &Team, token: &str) -> Link {
    Remote::new(&team.url(), token, None, false).unwrap().link()
}

/// Every method of the API, as its service and its path.
fn methods() -> Vec<(String, String)> {
    let files = FileDescriptorSet::decode(withy_proto::DESCRIPTORS).unwrap().file;
    let services = files.iter().flat_map(|file| &file.service);
    let path =
        |service: &str, method: &str| (service.to_owned(), format!("/withy.v1.{service}/{method}"));
    services.flat_map(|it| it.method.iter().map(|method| path(it.name(), method.name()))).collect()
}

/// Calls a method with one message, and gives how that went.
fn call<T: Message + 'static>(team: &Team, token: &str, path: &str, message: T) -> Code {
    block_on(async {
        let mut grpc = Grpc::new(link(team, token));
        grpc.ready().await.unwrap();
        let answer = grpc.server_streaming(
            Request::new(message),
            path.parse().unwrap(),
            ProstCodec::<T, ()>::default(),
        );
        answer.await.map_or_else(|status| status.code(), |_| Code::Ok)
    })
}

#[test]
fn every_method_refuses_every_token_but_those_of_its_role() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    let tokens = [
        (team.token("client"), &["Coordinator"][..]),
        (team.first_token("admin"), &["Coordinator", "Access"]),
        (team.first_token("worker"), &["Jobs"]),
        (team.first_token("gateway"), &["Gate"]),
        (team.token("web --role dashboard"), &["People"]),
    ];
    assert!(methods().len() > 30);
    for (service, path) in
        methods().into_iter().chain([(String::new(), "/grpc.health.v1.Health/Check".into())])
    {
        for wrong in ["", "withy_00000000000000000000000000000000"] {
            assert_eq!(call(&team, wrong, &path, ()), Code::Unauthenticated, "{path}");
        }
        for (token, _) in
            tokens.iter().filter(|(_, own)| !service.is_empty() && !own.contains(&service.as_str()))
        {
            assert_eq!(call(&team, token, &path, ()), Code::PermissionDenied, "{path}");
        }
    }
    world.withy("token list").refuses(&["the role `client`"]);
    world.withy("gc").refuses(&["administrator"]);
}

#[test]
fn a_token_neither_sees_nor_steers_nor_borrows_from_another_repository() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    let secret = world.repo.commit(&[("secret", "")]);
    let gate = world.gate();
    let running = world.start_half_done(&gate);
    let id = world.withy("status --json").id();
    let token = team.token("guest --repository https://git.example.com/acme/Open.git");
    world.set_env("WITHY_TOKEN", &token);

    world.withy("runs").refuses(&["not for this repository", "this repository is `repo`"]);
    world.run(command("a", "true")).refuses(&["not for this repository"]);
    world.enter("nowhere");
    for command in ["status", "diff", "trace", "audit", "pause", "kill", "resume"] {
        world.withy(&format!("{command} {id}")).refuses(&["there is no run"]);
    }
    assert_contains(world.withy("kill --all").exits(0), "Nothing was running");
    gate.open();
    running.wait().exits(0);

    world.new_repo("open", "");
    world.repo.git("remote add origin git@git.example.com:acme/open.git");
    let run = Some(v1::RunName {
        repository: String::new(),
        name: world.run(command("a", "true")).exits(0).id(),
    });
    let commits = Some(v1::PackRequest { wants: vec![secret], haves: Vec::new() });
    assert_ne!(
        call(
            &team,
            &token,
            "/withy.v1.Coordinator/GetPack",
            v1::GetPackRequest { run, commits, ..Default::default() }
        ),
        Code::Ok
    );
}

#[test]
fn a_worker_is_cut_off_if_it_names_a_commit_that_is_not_its_jobs() {
    let mut world = World::without_coordinator();
    let mut team = Team::start(&mut world);
    let other = string(
        &world.run(plan([command("x", "touch x"), command("y", "touch y")])).exits(0)["head"],
    );
    team.stop_worker("w1", Signal::TERM);
    let running = world.start(command("a", "touch a"));
    for message in [
        Up::Want(v1::PackRequest { wants: vec![other.clone()], haves: Vec::new() }),
        Up::Snapshot(other),
    ] {
        block_on(async {
            let said = [Up::Hello(v1::Hello::default()), message]
                .map(|it| v1::FromWorker { message: Some(it) });
            let (up, sent) = tokio::sync::mpsc::channel(2);
            up.send(said[0].clone()).await.unwrap();
            let mut client = JobsClient::new(link(&team, &team.first_token("worker")));
            let mut down = client
                .work(tokio_stream::wrappers::ReceiverStream::new(sent))
                .await
                .unwrap()
                .into_inner();
            while let Ok(Some(next)) = down.message().await {
                match next.message.unwrap() {
                    Down::Job(_) => up.send(said[1].clone()).await.unwrap(),
                    answer => assert!(matches!(answer, Down::Heartbeat(_)), "{answer:?}"),
                }
            }
        });
    }
    team.add_worker("honest", "");
    assert_eq!(running.wait().exits(0).files(), ["README.md", "a"]);
    assert_eq!(team.logged("coordinator", "a lease failed").len(), 2);
}

#[test]
fn revoking_a_token_ends_its_calls_and_pauses_its_runs() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    let gate = world.gate();
    let id = world.run_with(command("a", &gate), &["--detach", "--json"]).id();
    let viewer = world.start_withy("attach");
    until("the viewer showed the run", || viewer.stderr().contains(&id));

    team.admin("token revoke ada").exits(0);

    assert_contains(viewer.wait(), "revoked");
    world.withy("runs").refuses(&["revoked", "WITHY_TOKEN"]);
    until("the run had paused", || {
        team.admin(&format!("status {id} --json"))["reason"] == "its token was revoked"
    });
    team.admin("token create ada").refuses(&["can't be reused"]);
}

#[test]
fn tokens_are_stored_hashed_and_the_audit_names_them() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    let running = world.start_half_done(&world.gate());
    let (id, bob) = (world.withy("status --json").id(), team.token("bob"));
    world.set_env("WITHY_TOKEN", &bob);
    world.set_env("USER", "somebody-else");
    world.withy(&format!("steer {id} a Hurry.")).exits(0);
    world.withy(&format!("cancel {id}")).refuses(&["belongs to `ada`"]);
    team.admin(&format!("cancel {id}")).exits(0);
    running.wait().exits(1);

    let audit = world.withy(&format!("audit {id} --json --decision approved")).exits(0);
    let orders: Vec<_> = items(&audit["entries"])
        .iter()
        .map(|it| format!("{} {}", string(&it["tool"]), string(&it["answered_by"])))
        .collect();
    assert_eq!(orders, ["Start ada", "Steer bob", "Cancel admin"]);
    assert!(!team.holds(&bob));
    assert_lacks(team.admin("token list --json").exits(0), &bob);
}

#[test]
fn a_message_past_the_limit_is_refused() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    let huge = v1::RunName { repository: String::new(), name: "x".repeat(33 << 20) };
    assert_eq!(
        call(&team, &team.token("big"), "/withy.v1.Coordinator/GetRun", huge),
        Code::OutOfRange
    );
}

#[test]
fn a_token_goes_to_another_host_only_over_tls() {
    let mut world = World::without_coordinator();
    let mut team = Team::plan(&world);
    let made = rcgen::generate_simple_self_signed([team.host.clone()]).unwrap();
    team.folder.write("cert.pem", made.cert.pem());
    team.folder.write("key.pem", made.signing_key.serialize_pem());
    team.flags.extend([
        format!("--listen-tls={}:7443", team.host),
        "--tls-cert=cert.pem".into(),
        "--tls-key=key.pem".into(),
    ]);
    team.open(&mut world);
    team.add_worker("w1", "");

    world
        .withy("runs --server http://withy.invalid:7420")
        .refuses(&["unencrypted to withy.invalid", "--insecure"]);
    world.set_env("WITHY_SERVER", format!("https://{}:7443", team.host));
    world.withy("runs").refuses(&["WITHY_SERVER_CA"]);
    world.set_env("WITHY_SERVER_CA", team.folder.path.join("cert.pem"));
    world.run(command("a", "touch a")).exits(0).has("a", "merged");
    world.unset_env("WITHY_TOKEN");
    world.withy("runs").refuses(&["WITHY_TOKEN is not set"]);
}

#[test]
fn a_first_token_stays_revoked_until_its_file_is_removed() {
    let mut world = World::without_coordinator();
    let mut team = Team::start(&mut world);
    let old = team.first_token("worker");
    team.admin("token revoke worker").exits(0);
    let health = |team: &Team, token: &str| call(team, token, "/grpc.health.v1.Health/Check", ());
    for (script, answer) in
        [("true", Code::Unauthenticated), ("rm coordinator/tokens/worker/token", Code::Ok)]
    {
        team.stop_coordinator(Signal::TERM);
        team.folder.sh(script);
        team.start_coordinator();
        assert_eq!(health(&team, &team.first_token("worker")), answer);
        assert_eq!(health(&team, &old), Code::Unauthenticated);
    }
}
