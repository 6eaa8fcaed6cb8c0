//! `withy loop` goes on until its goal holds, or until one of its exits.

use crate::dashboard;
use crate::kit::*;

const THREE: &str = "echo has $(wc -l < count); test $(wc -l < count) -ge 3";

/// Each round's supervisor plans one task, which runs `command`.
pub fn counting(world: &World, command: &str) {
    world.repo.commit(&[("count", "")]);
    let task = world.proposal("step", json!({}), [bash(command), finish("Counted once.")]);
    world.model.learn(SUPERVISOR, [submit([task])]);
}

fn start(world: &World, until: &str, flags: &str) -> Process {
    let mut words = vec!["loop", "Count to three.", "--until", until, "--json"];
    words.extend(flags.split_whitespace());
    world.start_withy_with(&words)
}

#[test]
fn rounds_build_on_each_other_and_only_the_progress_is_carried_over() {
    let world = World::new();
    counting(&world, "echo x >> count; echo only-in-a-transcript");

    let result = start(&world, THREE, "--yes").wait().exits(0);

    assert_eq!([&result["status"], &result["ended_by"]], ["succeeded", "success"]);
    assert_eq!(result.landed("count"), "x\nx\nx\n");
    assert_eq!(
        Vec::from_iter(items(&result["rounds"]).iter().map(|it| &it["until"])),
        ["failed", "failed", "passed"]
    );
    assert_eq!(
        (items(&result["tasks"]).len(), &result["usage"]["input_tokens"]),
        (3, &json!(9 * INPUT_TOKENS))
    );
    assert_eq!(result["base"], world.repo.git("rev-parse HEAD"));
    let last = world.model.told(SUPERVISOR, 0);
    ["Round 3", "step: merged. It said: Counted once.", "has 2"]
        .iter()
        .for_each(|it| assert_contains(&last, it));
    assert_lacks(world.model.everything_from(SUPERVISOR), "only-in-a-transcript");
    assert_eq!(world.repo.git("status --porcelain"), "");
    assert_contains(world.withy("status"), "passes after 3 rounds");

    world.withy("apply").exits(0);
    let again = start(&world, THREE, "--yes").wait().exits(0);
    assert_eq!((&again["rounds"], world.model.requests(SUPERVISOR).len()), (&json!([]), 3));
}

#[test]
fn a_loop_ends_after_its_rounds() {
    let world = World::new();
    counting(&world, "echo x >> count");
    let result = start(&world, "false", "--yes").wait().exits(1);
    assert_eq!([&result["status"], &result["ended_by"]], ["partial", "rounds"]);
    assert_eq!(result.landed("count"), "x\n".repeat(5));
}

#[test]
fn a_loop_ends_when_two_rounds_only_go_back_and_forth() {
    let world = World::new();
    counting(&world, "if test -e flag; then rm flag; else touch flag; fi");
    let result = start(&world, "false", "--yes").wait().exits(1);
    assert_eq!((&result["ended_by"], items(&result["rounds"]).len()), (&json!("no_progress"), 3));
}

#[test]
fn a_loop_ends_at_its_time_even_in_a_round() {
    let world = World::new();
    counting(&world, "sleep 600");
    let result = start(&world, "false", "--yes --max-time 3s").wait().exits(1);
    assert_eq!(result["ended_by"], "time");
    assert_contains(&world.withy("status --json")["reason"], "time limit");
}

#[test]
fn one_budget_holds_for_all_rounds_and_a_higher_one_goes_on() {
    let world = World::new();
    counting(&world, "echo x >> count");

    let paused = start(&world, THREE, "--yes --max-tokens 6500").wait().exits(3);
    assert_contains(&paused["reason"], "budget");
    assert_eq!(items(&paused["rounds"]).len(), 2);
    let result = world.withy("resume --max-tokens 30000 --json").exits(0);

    assert_eq!(result["usage"]["input_tokens"], 9 * INPUT_TOKENS);
    assert_eq!(result.landed("count"), "x\nx\nx\n");
}

#[test]
fn the_default_budget_is_for_all_rounds_together() {
    let world = World::new();
    counting(&world, "echo x >> count");
    // A round is three calls of $4.
    let price = "prices.'anthropic/mock' = { input = 0, cache_read = 9500, output = 4000 }";
    world.home.sh(&format!("echo \"{price}\" >> .config/withy/config.toml"));

    let paused = start(&world, THREE, "--yes --model anthropic/mock").wait().exits(3);

    assert_contains(&paused["reason"], "default budget");
    assert_eq!((items(&paused["rounds"]).len(), &paused["usage"]["usd"]), (2, &json!(20.0)));
    assert_eq!(world.withy("resume --max-usd 40 --json").exits(0)["usage"]["usd"], 36.0);
}

/// `--until` for a loop that waits at `gate` after its first round.
fn stopping_after_one(gate: &Gate) -> String {
    format!("test $(wc -l < count) = 1 && {gate}; {THREE}")
}

/// Waits until the latest run's loop has ended. It fetches nothing.
fn wait_for_end(world: &World) {
    until("the loop had ended", || world.withy("runs --json").json()[0]["loop_status"].is_null());
}

#[track_caller]
fn has_counted_once_in_each_round(world: &World, result: &Outcome) {
    assert_eq!(result.landed("count"), "x\nx\nx\n");
    assert_eq!((items(&result["rounds"]).len(), world.model.requests(SUPERVISOR).len()), (3, 3));
}

#[test]
fn a_loop_goes_on_when_its_command_is_killed_and_only_a_client_writes_the_clone() {
    let world = World::without_coordinator();
    let gate = world.gate();
    counting(&world, &format!("{gate}; echo x >> count"));
    let running = start(&world, THREE, "--yes");
    gate.wait_for(1);
    let refs = world.repo.refs();

    running.stop(Signal::KILL);
    gate.open();
    wait_for_end(&world);

    assert_eq!(world.repo.refs(), refs);
    world.withy("apply").exits(0);
    assert_eq!(world.repo.show("HEAD", "count"), "x\nx\nx\n");
    has_counted_once_in_each_round(&world, &world.withy("attach --json").exits(0));
}

#[test]
fn ctrl_c_pauses_a_loop_in_a_round_or_between_two_and_a_detached_resume_finishes_it() {
    let world = World::new();
    let planning = world.gate();
    let between = world.gate();
    world.repo.commit(&[("count", "")]);
    let task = world.proposal(
        "step",
        json!({}),
        [bash("echo x >> count").behind(&planning), finish("Counted.")],
    );
    world.model.learn(SUPERVISOR, [submit([task])]);
    let running = start(&world, &stopping_after_one(&between), "--yes");
    planning.wait_for(1);
    world.withy("resume --max-usd 5").refuses(&["still running"]);
    assert_eq!(running.stop(Signal::INT).exits(130)["status"], "paused");
    planning.open();

    let running = world.start_withy("resume --json");
    between.wait_for(1);
    assert_eq!(running.stop(Signal::INT).exits(130)["status"], "paused");
    assert_contains(world.withy("status"), "Its loop is paused");
    assert_contains(world.withy("status"), "withy resume");
    between.open();

    assert_eq!(world.withy("resume --detach --json").exits(0)["loop_status"], "running");
    wait_for_end(&world);
    has_counted_once_in_each_round(&world, &world.withy("resume --json").exits(0));
}

#[test]
fn the_dashboard_goes_on_with_a_whole_loop() {
    let world = World::new();
    let between = world.gate();
    counting(&world, "echo x >> count");
    start(&world, &stopping_after_one(&between), "--yes --detach").wait().exits(0);
    between.wait_for(1);
    let (_ui, link) = dashboard::open(&world, "");
    let browser = Browser::enter(&link);

    dashboard::act(&browser, "pause", &[]);
    until("the inbox had the loop", || browser.get("/inbox").1.contains("The loop is paused"));
    between.open();
    dashboard::act(&browser, "resume", &[]);

    wait_for_end(&world);
    has_counted_once_in_each_round(&world, &world.withy("attach --json").exits(0));
}

#[test]
fn a_loop_is_cancelled_or_killed_between_two_rounds() {
    for order in ["cancel", "kill", "kill --all"] {
        let world = World::new();
        let between = world.gate();
        counting(&world, "echo x >> count");
        let running = start(&world, &stopping_after_one(&between), "--yes");
        between.wait_for(1);

        world.withy(order).exits(0);

        let result = running.wait().exits(1);
        assert_eq!(
            (&result["ended_by"], result.landed("count")),
            (&json!("cancelled"), "x\n".to_owned())
        );
        assert_eq!(world.withy("resume --json").exits(1)["rounds"], result["rounds"]);
    }
}

#[test]
fn a_loop_survives_its_coordinators_death_in_a_round_and_between_two() {
    let mut world = World::new();
    let in_round = world.gate();
    let between = world.gate();
    counting(&world, &format!("test -s count && {in_round}; echo x >> count"));
    let mut running =
        start(&world, &format!("test $(wc -l < count) = 2 && {between}; {THREE}"), "--yes");

    // The call that is cut short is not made again, so its round adds nothing.
    for gate in [in_round, between] {
        gate.wait_for(1);
        world.stop_coordinator(Signal::KILL);
        assert_contains(running.wait().exits(3), "withy resume");
        world.wait_until_idle();
        world.start_coordinator();
        assert_eq!(world.withy("status --json")["loop_status"], "paused");
        gate.open();
        running = world.start_withy("resume --json");
    }

    let result = running.wait().exits(0);
    assert_eq!(result.landed("count"), "x\nx\nx\n");
    assert_eq!(world.model.requests(SUPERVISOR).len(), items(&result["rounds"]).len());
    assert_eq!(items(world.withy("runs --json").json()).len(), items(&result["rounds"]).len());
}

#[test]
fn all_rounds_are_in_one_trace() {
    let world = World::new();
    counting(&world, "echo x >> count");

    let result = start(&world, THREE, "--yes").wait().exits(0);

    for run in items(world.withy("runs --json").json()) {
        assert_eq!(run["trace_id"], result["trace_id"]);
    }
    for trace in [world.stored_trace(), world.collector.trace()] {
        let root = trace.root();
        assert_eq!(root.name, "invoke_workflow loop");
        let runs = trace.named("invoke_workflow");
        assert_eq!(runs.iter().filter(|run| run.parent == root.id).count(), 3);
    }
}

#[test]
fn a_paused_loop_follows_its_repository_and_gc_takes_all_of_its_rounds_or_none() {
    let mut world = World::new();
    let between = world.gate();
    counting(&world, "echo x >> count");
    start(&world, &format!("test $(wc -l < count) = 2 && {between}; {THREE}"), "--yes --detach")
        .wait()
        .exits(0);
    between.wait_for(1);
    world.stop_coordinator(Signal::TERM);
    world.start_coordinator();
    world.withy("gc --older-than 0s").exits(0);
    world.home.sh("mv ../repo ../moved");
    world.enter("moved");
    between.open();

    has_counted_once_in_each_round(&world, &world.withy("resume --json").exits(0));

    world.withy("gc --older-than 0s").exits(0);
    assert_eq!(world.withy("runs --json").json(), &json!([]));
    assert_eq!(world.home.sh("ls ../state/loops"), "");
}

#[test]
fn a_later_round_that_is_resumed_has_the_scripts_of_the_loops_hooks() {
    let world = World::new();
    let log = world.log();
    counting(&world, "echo x >> count");
    let hook = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "sh \"$CLAUDE_PROJECT_DIR\"/.claude/note.sh"}]});
    world.repo.write(".claude/settings.json", json!({"hooks": {"PreToolUse": [hook]}}).to_string());
    world.repo.write(".claude/note.sh", format!("echo ran >> {log}"));

    start(&world, THREE, "--yes --trust --max-tokens 6500").wait().exits(3);
    world.withy("resume --max-tokens 30000").exits(0);

    assert_eq!(log.lines().len(), 3);
}

#[test]
fn a_plan_waits_for_a_person_and_a_command_that_cannot_start_is_refused() {
    let world = World::new();
    counting(&world, "echo x >> count");
    start(&world, "no-such-linter", "--yes").wait().refuses(&["--until", "no-such-linter"]);
    assert!(world.model.requests(SUPERVISOR).is_empty());

    assert_contains(&start(&world, THREE, "").wait().exits(3)["plan"], "step");
    world.withy("resume --detach").refuses(&["waits to be accepted", "--yes"]);
    assert_eq!(world.withy("resume --yes --json").exits(0).landed("count"), "x\nx\nx\n");
}

#[test]
fn each_rounds_plan_is_put_to_the_terminal_and_refusing_one_ends_the_loop() {
    let world = World::new();
    counting(&world, "echo x >> count");
    let terminal = Terminal::open();

    let running = world.start_withy_on(&terminal, "loop Count --until false");
    terminal.answer("Run it?", 1, "y");
    terminal.answer("Run it?", 2, "y");
    terminal.answer("Run it?", 3, "n");

    running.wait().exits(1);
    terminal.wait_for_line(&["Loop: cancelled"]);
    assert_eq!(world.withy("attach --json").exits(1).landed("count"), "x\nx\n");
}

#[test]
fn ctrl_c_in_the_first_check_of_the_goal_leaves_nothing_behind() {
    let world = World::new();
    let gate = world.gate();
    counting(&world, "echo x >> count");
    let refs = world.repo.refs();
    let running = start(&world, &format!("{gate}; false"), "--yes");
    gate.wait_for(1);

    assert_eq!(running.stop(Signal::INT).exits(130)["rounds"], json!([]));

    world.wait_until_idle();
    assert_eq!((world.repo.refs(), world.withy("runs --json").json()), (refs, &json!([])));
}

#[cfg(target_os = "linux")]
#[test]
fn a_loop_and_the_memory_work_on_a_teams_server() {
    let mut world = World::new();
    let _team = Team::start(&mut world);
    counting(&world, "echo x >> count");
    world.withy("memory pin Count-slowly.").exits(0);

    assert_eq!(start(&world, THREE, "--yes").wait().exits(0).landed("count"), "x\nx\nx\n");
    assert_contains(world.model.told("step", 0), "pinned] Count-slowly.");
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_goes_on_with_a_loop_after_a_restart_between_two_rounds() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut world = World::new();
        let mut team = Team::start(&mut world);
        let between = world.gate();
        counting(&world, "echo x >> count");
        let running = start(&world, &stopping_after_one(&between), "--yes");
        between.wait_for(1);

        team.stop_coordinator(signal);
        between.open();
        team.start_coordinator();

        has_counted_once_in_each_round(&world, &running.wait().exits(0));
    }
}

#[test]
fn a_loops_id_names_its_latest_round_and_an_earlier_round_says_what_it_lacks() {
    let world = World::new();
    counting(&world, "echo x >> count");
    let first = start(&world, THREE, "--yes --detach").wait().exits(0);
    let id = first["loop"].as_str().unwrap();
    wait_for_end(&world);

    assert_contains(world.withy(&format!("apply {}", first.id())).exits(0), "only round 1 of 3");
    assert_eq!(world.repo.show("HEAD", "count"), "x\n");
    world.withy(&format!("apply {id}")).exits(0);
    assert_eq!(world.repo.show("HEAD", "count"), "x\nx\nx\n");
}

#[test]
fn a_round_that_is_out_of_budget_offers_more_than_its_loop_has() {
    let world = World::new();
    counting(&world, "echo x >> count");
    start(&world, THREE, "--yes --max-tokens 6500").wait().exits(3);

    assert_contains(world.withy("status"), "--max-tokens 13000");
    let (_ui, link) = dashboard::open(&world, "");
    assert_contains(Browser::enter(&link).get("/inbox").1, "It has 6500 tokens now");
}

#[test]
fn a_round_of_a_cancelled_loop_goes_on_alone_once_it_is_retried() {
    let world = World::new();
    counting(&world, "echo x >> count");
    start(&world, THREE, "--yes --max-tokens 3500").wait().exits(3);
    world.withy("cancel").exits(0);
    world.withy("retry last step").exits(3);

    let result = world.withy("resume --max-tokens 30000 --json").exits(0);

    assert_eq!(result.landed("count"), "x\n");
    assert_eq!(items(world.withy("runs --json").json()).len(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_rule_that_a_server_gains_holds_for_a_loops_later_rounds() {
    let mut world = World::new();
    let team = Team::start(&mut world);
    let between = world.gate();
    counting(&world, "echo x | tee -a count");
    let running = start(&world, &stopping_after_one(&between), "--yes --rounds 2");
    between.wait_for(1);

    team.configure("permissions.deny = ['Bash(tee:*)']");
    between.open();

    let result = running.wait().exits(1);
    assert_eq!((result.landed("count"), items(&result["rounds"]).len()), ("x\n".to_owned(), 2));
}
