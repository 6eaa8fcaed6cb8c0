//! `[[loop]]` entries fire by themselves, and a person is told of what needs them.

use std::sync::{Arc, Mutex};

use axum::Router;
use sha2::{Digest, Sha256};

use crate::kit::*;
use crate::loops::counting;

fn configure(world: &World, keys: &str, entry: &str) {
    let entry = format!("[[loop]]\nname = 'tick'\ngoal = 'Count.'\n{entry}");
    world.repo.write(".withy/config.toml", format!("{keys}\n{entry}"));
}

#[track_caller]
fn wait_for_entry(world: &World, kind: &str, text: &str) -> serde_json::Value {
    let mut found = None;
    until(&format!("the inbox had `{text}`"), || {
        let inbox = world.withy("inbox --json");
        found = items(inbox.json())
            .iter()
            .find(|it| it["kind"] == kind && it.to_string().contains(text))
            .cloned();
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn a_firing_waits_in_the_inbox_until_it_is_applied_and_when_decides_for_free() {
    let world = World::new();
    let (told, asked, gate) = (world.log(), world.log(), world.gate());
    counting(&world, &format!("{gate}; echo x >> count"));
    let when = json!(format!("echo asked >> {asked}; test $(wc -l < {asked}) -eq 2"));
    configure(
        &world,
        &format!("notify = {}", json!(format!("cat >> {told}"))),
        &format!("every = '1s'\nwhen = {when}"),
    );
    world.withy("loop --schedule").refuses(&["no loop is scheduled", "--trust"]);
    let (before, schedulers) = (
        world.repo.git("rev-parse HEAD"),
        [(); 2].map(|()| world.start_withy("loop --schedule --trust")),
    );
    gate.wait_for(1);
    assert_eq!(asked.lines().len(), 2);
    let [first, second] = schedulers;
    gate.open();

    let result = wait_for_entry(&world, "result", "every task has landed");
    until("`when` said no again", || asked.lines().len() > 3 && !told.lines().is_empty());
    [first, second].into_iter().for_each(|scheduler| drop(scheduler.stop(Signal::INT).exits(0)));

    assert_eq!((world.model.requests(SUPERVISOR).len(), told.lines().len()), (1, 1));
    assert_contains(&told.lines()[0], "The loop tick has ended");
    assert_eq!(world.repo.git("rev-parse HEAD"), before);
    world.withy(&format!("apply {}", string(&result["id"]))).exits(0);
    assert_lacks(world.withy("inbox"), "tick");
}

#[test]
fn the_coordinator_runs_the_schedules_and_pauses_a_firing_when_it_stops() {
    let world = World::without_coordinator();
    let gate = world.gate();
    counting(&world, &format!("echo x >> count; {gate}"));
    let entry = format!(
        "[[loop]]\nname = 'tick'\ngoal = 'Count.'\nevery = '1h'\nrepository = {:?}\n",
        world.repo.path
    );
    world.home.write("entry", entry);
    world.home.sh("cat entry >> .config/withy/config.toml");
    let coordinator = world.start_withy("serve coordinator");
    gate.wait_for(1);

    coordinator.stop(Signal::TERM).exits(0);
    gate.open();

    assert_contains(world.withy("inbox"), "The loop tick has paused");
    world.withy("resume").exits(0);
    world.withy("dismiss").exits(0);
    assert_eq!(world.withy("inbox --json").json(), &json!([]));
}

#[test]
fn a_firing_outlives_its_scheduler_and_the_next_waits_for_it() {
    let world = World::new();
    let gate = world.gate();
    let asked = world.log();
    counting(&world, &format!("{gate}; echo x >> count"));
    // Each `when` notes whether the first loop has been let through.
    let when = json!(format!("echo $(ls opened 2>/dev/null)! >> {asked}"));
    configure(&world, "", &format!("every = '1s'\nwhen = {when}"));
    let first = world.start_withy("loop --schedule --trust");
    gate.wait_for(1);
    first.stop(Signal::KILL);

    // Another entry of the second scheduler counts out the time in which a firing has come due.
    let clock = world.log();
    let other = format!(
        "[[loop]]\nname = 'clock'\ngoal = 'Wait.'\nevery = '1s'\nwhen = {}",
        json!(format!("echo >> {clock}; false"))
    );
    configure(&world, "", &format!("every = '1s'\nwhen = {when}\n{other}"));
    let second = world.start_withy("loop --schedule --trust");
    until("three seconds had passed", || clock.lines().len() > 3);
    world.repo.write("opened", "");
    gate.open();

    wait_for_entry(&world, "result", "every task has landed");
    until("it fired again", || asked.lines().len() > 1);
    second.stop(Signal::INT).exits(0);
    assert_eq!(asked.lines()[..2], ["!", "opened!"]);
    assert_eq!(world.model.requests(SUPERVISOR).len(), 1);
}

#[test]
fn the_time_and_the_failure_that_format_1_stored_count_and_then_outlast_their_files() {
    let mut world = World::new();
    let asked = world.log();
    configure(
        &world,
        "",
        &format!("every = '1h'\nwhen = {}", json!(format!("echo >> {asked}; false"))),
    );
    let digest = Sha256::digest(world.repo.path.to_str().unwrap());
    let file = format!("../state/schedules/tick-{}", hex::encode(&digest[..6]));
    world.home.sh(&format!(
        "mkdir ../state/schedules; date +%s > {file}; echo it broke > {file}.failure"
    ));

    for _ in 0..2 {
        let scheduler = world.start_withy("loop --schedule --trust");
        wait_for_entry(&world, "alert", "the loop tick failed: it broke");
        scheduler.stop(Signal::INT).exits(0);
        world.home.sh("rm -rf ../state/schedules");
        world.stop_coordinator(Signal::KILL);
        world.start_coordinator();
    }

    assert!(asked.lines().is_empty());
}

#[test]
fn failures_in_a_row_are_counted_until_a_firing_goes_well() {
    let world = World::new();
    configure(&world, "", "every = '1s'\nwhen = 'test -e well && exit 1; exit 127'");
    let scheduler = world.start_withy("loop --schedule --trust");

    wait_for_entry(&world, "alert", "times in a row");
    world.repo.write("well", "");

    until("the alert went", || !world.withy("inbox").stdout.contains("tick"));
    scheduler.stop(Signal::INT).exits(0);
}

#[test]
fn what_is_unwell_goes_to_the_inbox_and_a_webhook_and_a_lost_coordinator_is_started_again() {
    let mut world = World::new();
    let (posted, is_down) = (Arc::<Mutex<Vec<String>>>::default(), Arc::new(Mutex::new(true)));
    let (bodies, outage) = (posted.clone(), is_down.clone());
    let hook = Loopback::serve(
        Router::new().fallback(async move |body: String| bodies.lock().unwrap().push(body)),
    );
    let status = move || {
        axum::http::StatusCode::from_u16(if *outage.lock().unwrap() { 503 } else { 404 }).unwrap()
    };
    let provider = Loopback::serve(Router::new().fallback(async move || status()));
    world.set_env("ANTHROPIC_BASE_URL", &provider.url);
    world.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &provider.url);
    configure(
        &world,
        &format!("notify = '{}'\nhealth_every = '1s'", hook.url),
        "every = '1h'\nbase = 'no-such-branch'",
    );
    let scheduler = world.start_withy("loop --schedule --trust");

    for subject in ["provider", "collector", "no-such-branch"] {
        wait_for_entry(&world, "alert", subject);
        until("the webhook heard", || posted.lock().unwrap().iter().any(|it| it.contains(subject)));
    }
    world.stop_coordinator(Signal::KILL);
    until("a coordinator listened", || {
        std::os::unix::net::UnixStream::connect(world.socket()).is_ok()
    });
    wait_for_entry(&world, "alert", "provider");
    *is_down.lock().unwrap() = false;
    until("the alert went", || !world.withy("inbox").stdout.contains("of the provider"));
    scheduler.stop(Signal::TERM).exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_misses_its_workers_and_its_gateway() {
    let mut world = World::new();
    let mut team = Team::plan(&world);
    team.configure("health_every = '1s'");
    team.open(&mut world);

    wait_for_entry(&world, "alert", "no worker is connected");
    team.add_worker("w1", "");
    team.drain_gateway().wait().exits(0);

    wait_for_entry(&world, "alert", "the gateway does not answer");
    until("the workers were well", || !world.withy("inbox").stdout.contains("no worker"));
}

#[test]
fn a_bad_entry_is_explained() {
    let world = World::new();
    let faults = [
        ("", "either `every` or `cron`"),
        ("cron = '61 * * * *'", "is not a valid cron schedule"),
        ("cron = '0 2 * * *'\ntimezone = 'Berlin'", "Europe/Berlin"),
        ("every = '1h'\nrounds = 0", "1 to 100"),
        ("every = '1h'\nrepository = '/'", "can't have a `repository`"),
        ("evry = '1h'", "`every`"),
    ];
    for (entry, cause) in faults {
        configure(&world, "", entry);
        world.withy("loop --schedule --trust").refuses(&[cause, "config.toml"]);
    }
}
