//! Several people on one server: their tokens, their inboxes and their share of the workers.

use crate::kit::*;

#[test]
fn a_token_expires_and_is_renewed_and_rotated_under_its_name() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    let id = world.run(command("a", "touch a")).exits(0).id();

    team.admin("token set ada --expires 1ms").exits(0);
    world.withy("runs").refuses(&["`ada` has expired"]);
    let changed = team.admin("token set ada --expires never --monthly-usd 7 --json").exits(0);
    assert_eq!(changed["tokens"][0]["monthly_usd"], 7.0);
    world.withy("runs").exits(0);

    let rotated = team.admin("token rotate ada --json").exits(0);
    world.withy("runs").refuses(&["unknown"]);
    world.set_env("WITHY_TOKEN", string(&rotated["secret"]));
    assert_eq!(world.withy("status --json").id(), id);
}

#[test]
fn a_colleague_can_neither_end_a_run_nor_take_it_out_of_its_owners_inbox() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    world.set_env("WITHY_TOKEN", team.token("bo"));
    let gate = world.gate();
    let id = world.run_with(command("a", &gate), &["--detach", "--json"]).id();
    gate.wait_for(1);
    let served = world.start_withy("serve dashboard --listen 127.0.0.1:0 --log json");
    until("it listened", || served.stderr().ends_with('\n'));
    let address =
        string(&serde_json::from_str::<serde_json::Value>(&served.stderr()).unwrap()["address"]);
    let enter = |world: &World| {
        Browser::enter(&string(
            &world.withy(&format!("ui --at http://{address} --json")).exits(0)["url"],
        ))
    };
    let bo = enter(&world);

    world.set_env("WITHY_TOKEN", team.token("cy"));
    for command in ["cancel", "kill"] {
        world.withy(&format!("{command} {id}")).refuses(&["belongs to `bo`"]);
    }
    world.withy(&format!("pause {id}")).exits(0);
    let cy = enter(&world);
    assert_lacks(cy.get("/inbox").1, &id);
    assert_eq!(cy.get("/fleet").0, 404);
    world.withy(&format!("dismiss {id}")).exits(0);

    assert_contains(bo.get("/inbox").1, &id);
    assert_contains(cy.get("/?q=BO&status=paused").1, &id);
    assert_lacks(cy.get("/?mine=true").1, &id);
    assert_eq!(bo.post(&format!("/runs/{id}/dismiss"), &[]).0, 200);
    assert_lacks(bo.get("/inbox").1, &id);
}

#[test]
fn one_person_cannot_hold_all_the_workers() {
    let mut world = World::without_coordinator();
    let mut team = Team::start(&mut world);
    team.add_worker("w2", "");
    let (bo, gate) = (team.token("bo"), world.gate());
    let large = world.start(plan([command("a", &gate), command("b", &gate)]));
    gate.wait_for(1);
    until("the other job waited", || {
        let fleet = team.admin("fleet --json");
        items(&fleet["workers"]).len() == 2 && items(&fleet["queue"]).len() == 1
    });
    assert_contains(world.withy("status"), "waiting");
    assert_contains(team.admin("fleet").exits(0), "1 job in the queue");
    world.withy("fleet").refuses(&["administrator"]);

    world.set_env("WITHY_TOKEN", bo);
    world.run(command("c", "touch c")).exits(0);
    assert_eq!(gate.arrivals(), 1);
    gate.open();
    large.wait().exits(0);
}

#[test]
fn doctor_works_with_an_engineers_token_and_leaves_no_run() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    world.repo.commit(&[(".withy/config.toml", "check = 'true'")]);
    assert_contains(world.withy("doctor").exits(0), "as `ada`");
    assert_eq!(world.withy("runs --json").json(), &json!([]));
    assert_eq!(team.folder.sh("ls coordinator/runs"), "");
}
