//! Retention, backups and what has been spent.

use crate::kit::*;

#[test]
fn old_runs_go_by_themselves_unless_they_are_paused_or_their_work_is_nowhere_else() {
    let mut world = World::without_coordinator();
    let mut team = Team::start(&mut world);
    let applied = world.run(command("a", "touch a")).exits(0).id();
    world.withy("apply").exits(0);
    let unapplied = world.run(command("b", "touch b")).exits(0).id();
    world
        .model
        .learn(SUPERVISOR, [submit([world.proposal("idle", json!({}), [finish("Nothing.")])])]);
    world.withy_with(&["run", "--continue", "last", "--yes", "Look again"]);
    let unlanded = world.run(plan([command("c", "touch c")]).check("! test -e c")).exits(1).id();
    world.start_half_done(&world.gate()).stop(Signal::INT).exits(130);
    let paused = world.withy("status --json").id();

    team.stop_coordinator(Signal::TERM);
    team.env.push(("WITHY_KEEP", "1s".into()));
    team.start_coordinator();

    // It is the oldest, so the others have been looked at.
    until("it was freed", || {
        team.logged("coordinator", "an old run was freed").iter().any(|it| it["run"] == *applied)
    });
    let runs = world.withy("runs --json");
    assert_eq!(
        Vec::from_iter(items(runs.json()).iter().map(|it| string(&it["run"]))),
        [paused, unlanded, unapplied]
    );

    world.repo.sh(
        "for name in base head tasks/e; do git update-ref refs/withy/v1/stray/$name HEAD; done",
    );
    world.set_env("WITHY_KEEP", "1ms");
    world.run(command("d", "touch d")).exits(0);
    let refs = world.repo.git("for-each-ref refs/withy");
    assert_lacks(&refs, &applied);
    assert_contains(&refs, "stray/tasks/e");
}

#[test]
fn a_backup_that_was_made_during_a_run_restores_it_and_the_tokens() {
    let mut world = World::without_coordinator();
    let mut team = Team::start(&mut world);
    let done = world.run(command("x", "echo x > x")).exits(0).id();
    let running = world.start_half_done(&world.gate());

    team.admin("backup all.tar.gz").exits(0);
    world.withy("backup mine.tar.gz").refuses(&["administrator"]);

    team.stop_coordinator(Signal::KILL);
    team.folder.sh("mv coordinator lost; head -c 2000 all.tar.gz > cut.tar.gz");
    team.admin("restore cut.tar.gz").refuses(&["a complete file"]);
    team.admin("restore all.tar.gz").exits(0);
    team.admin("restore all.tar.gz").refuses(&["never overwrites"]);
    team.folder.sh("mv admin coordinator; cp -r lost/tokens coordinator");
    team.start_coordinator();

    running.wait().exits(0).has("a", "merged");
    assert_contains(world.withy(&format!("diff {done}")).exits(0), "+x");
}

#[test]
fn the_fleet_has_the_spend_by_person_and_repository() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    team.configure("prices.'anthropic/mock' = { input = 100, output = 100 }");
    let run = world.run(world.agent("a", [finish("Done.")])).exits(0);
    let spend = &team.admin("fleet --json").exits(0)["spend"][0];
    assert_eq!([&spend["token"], &spend["repository"]], ["ada", "repo"]);
    assert_eq!(spend["usd"], run["usage"]["usd"]);
}
