//! Which worker gets a job, and what happens when one stops, freezes or is not there.

use crate::kit::*;

/// A server whose workers' commands see their worker's name.
fn team_with(world: &mut World, workers: &[(&str, &str)], change: impl FnOnce(&mut Team)) -> Team {
    let mut team = Team::plan(world);
    team.configure("sandbox.env = ['WORKER']");
    change(&mut team);
    team.open(world);
    workers.iter().for_each(|(name, flags)| team.add_worker(name, flags));
    team
}

fn sign(id: &str) -> Task {
    command(id, format!("printf $WORKER > {id}"))
}

#[test]
fn a_job_gets_a_worker_with_its_label() {
    let mut world = World::without_coordinator();
    let _team = team_with(
        &mut world,
        &[("plain", ""), ("rusty", "--label rust"), ("nodey", "--label node,web")],
        |_| {},
    );
    let tasks = [sign("a").with("worker = 'node'"), sign("b")];
    let run = world.run(plan(tasks).with("worker = 'rust'").check("test $WORKER = rusty")).exits(0);
    assert_eq!([run.landed("a"), run.landed("b")], ["nodey", "rusty"]);
}

#[test]
fn a_job_prefers_a_worker_that_is_warm_for_its_repository() {
    let mut world = World::without_coordinator();
    let _team = team_with(&mut world, &[("cold", ""), ("warm", "--label chosen")], |_| {});
    world.run(sign("a").with("worker = 'chosen'")).exits(0);
    // The cold one has waited longer and has fewer labels, so it would win but for the warmth.
    assert_eq!(world.run(sign("b")).exits(0).landed("b"), "warm");
}

#[test]
fn a_small_run_does_not_wait_behind_a_large_one() {
    let mut world = World::without_coordinator();
    let _team = Team::start(&mut world);
    let (gate, log) = (world.gate(), world.log());
    let large =
        plan((0..6).map(|n| command(&format!("t{n}"), format!("{gate}; echo large >> {log}"))));
    let large = world.start(large.with("parallel = 6"));
    gate.wait_for(1);
    let small = world.start(command("s", format!("echo small >> {log}")));
    until("the small run was waiting", || {
        world.withy("status --json")["task_count"] == 1
            && world.withy("status").stdout.contains("waiting for a worker")
    });
    gate.open();
    large.wait().exits(0);
    small.wait().exits(0);
    assert_eq!(log.lines()[..2], ["large", "small"]);
}

#[test]
fn a_job_that_finds_no_worker_says_so_and_then_pauses_its_run() {
    let mut world = World::without_coordinator();
    let mut team =
        team_with(&mut world, &[("plain", "")], |team| team.flags.push("--worker-wait=4s".into()));
    let paused = world.run(sign("a").with("worker = 'gpu'")).exits(3).has("a", "paused");
    assert_contains(&paused["warnings"], "a job is waiting, since no worker with the label `gpu`");
    assert_contains(&paused["reason"], "`gpu`");
    team.add_worker("late", "--label gpu");
    assert_eq!(world.withy("resume --json").exits(0).landed("a"), "late");
}

#[test]
fn a_worker_is_given_no_job_of_a_repository_outside_its_token() {
    let mut world = World::without_coordinator();
    let mut team = team_with(&mut world, &[], |team| team.flags.push("--worker-wait=2s".into()));
    team.add_worker_as("theirs", "", &team.token("theirs --role worker --repository other"));
    world.run(sign("a")).exits(3);
    world.new_repo("other", "");
    assert_eq!(world.run(sign("a")).exits(0).landed("a"), "theirs");
}

#[test]
fn workers_that_are_shut_down_hand_their_job_on_with_its_files_and_use_up_no_attempt() {
    let mut world = World::without_coordinator();
    let mut team = Team::start(&mut world);
    let gates = [(); 4].map(|()| world.gate());
    let steps = gates.iter().map(|gate| bash(format!("echo step >> steps; {gate}")));
    let running = world.start(world.agent("a", steps.chain([finish("Done.")])));
    for (number, gate) in (1..).zip(&gates) {
        gate.wait_for(1);
        team.stop_worker(&format!("w{number}"), Signal::TERM).exits(0);
        team.add_worker(&format!("w{}", number + 1), "");
    }
    assert_eq!(running.wait().exits(0).landed("steps"), "step\n".repeat(4));
    assert_eq!(world.model.turns("a"), [0, 1, 2, 3, 4]);
}

#[test]
fn a_frozen_worker_that_wakes_after_its_job_was_given_away_changes_nothing() {
    let mut world = World::without_coordinator();
    let mut team = team_with(&mut world, &[("frozen", "--label again")], |team| {
        team.env.push(("WITHY_HEARTBEAT_MS", "500".into()))
    });
    let (first, second) = (world.gate(), world.gate());
    let script = [
        write("early", "1"),
        bash(format!("echo stale > late; {first}")),
        bash(format!("echo $WORKER > last; {second}")),
        finish("Done."),
    ];
    let running = world.start(world.agent("a", script));
    first.wait_for(1);
    team.signal_job("frozen", Signal::STOP);
    team.add_worker("heir", "");
    second.wait_for(1);

    first.open();
    team.signal_job("frozen", Signal::CONT);
    until("the frozen worker had given up", || !team.logged("frozen", "a job ended").is_empty());
    second.open();

    let run = running.wait().exits(0);
    assert_eq!(
        (run.files(), run.landed("last")),
        (["README.md", "early", "last"].map(String::from).into(), "heir\n".into())
    );
    assert_eq!(world.model.turns("a"), [0, 1, 2, 3]);
    assert_eq!(world.run(sign("b").with("worker = 'again'")).exits(0).landed("b"), "frozen");
}

#[test]
fn kill_ends_the_commands_of_a_worker_on_another_machine() {
    let mut world = World::without_coordinator();
    let _team = Team::start(&mut world);
    let running = world.start_half_done(&world.gate());
    world.withy("kill").exits(0);
    assert_eq!(running.wait().exits(1).work("a", "early"), "1");
    until("its command had ended", || !world.processes().iter().any(|line| line.contains("late")));
}

#[test]
fn one_worker_takes_a_goal_through_its_plan_a_sub_agent_a_review_and_feedback() {
    let mut world = World::without_coordinator();
    let _team = team_with(&mut world, &[("only", "")], |_| {});
    world.repo.commit(&[
        ("AGENTS.md", "root-rule"),
        (".withy/config.toml", "review = true"),
        (".withy/agents/lead.md", "---\ntools: Write, Agent\n---\n"),
    ]);
    let question = world.model.learn("child", [read("api"), finish("An answer.")]);
    let script =
        [write("api", "draft-text"), call("Agent", json!({"prompt": question})), finish("Done.")];
    world
        .model
        .learn(SUPERVISOR, [submit([world.proposal("api", json!({"agent": "lead"}), script)])]);
    world.model.learn("reviewer of api", [finish("Fine.")]);

    world.withy(&format!("run Export --model {ANTHROPIC}")).exits(3);
    let run = world.withy("resume --yes --json").exits(0);

    assert_eq!(run.ids("helpers"), [SUPERVISOR, "api-ask-1", "api-review-1", "last-review-1"]);
    assert_contains(world.model.told("child", 1), "draft-text");
    assert_contains(world.model.everything_from("api"), "root-rule");
    let next =
        world.withy("run --continue last Again --yes --json").exits(0).has("api", "unchanged");
    assert_eq!(next["base"], run["head"]);
}
