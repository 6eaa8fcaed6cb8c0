//! From a goal to tasks: what the supervisor may plan, and who accepts it.

use serde_json::Value;

use crate::kit::*;

fn writer(world: &World, id: &str) -> Value {
    let script = [write(&format!("{id}/file"), id), finish("Done.")];
    world.proposal(id, json!({"writes": [format!("{id}/**")]}), script)
}

fn plan_api(world: &World) {
    world.model.learn(SUPERVISOR, [submit([writer(world, "api")])]);
}

#[test]
fn the_supervisor_explores_with_no_right_to_write_and_is_not_called_again() {
    let world = World::new();
    let plan = submit([writer(&world, "api"), writer(&world, "web")]);
    world
        .model
        .learn(SUPERVISOR, [read("README.md"), write("early", "x").and(bash("touch sly")), plan]);

    let run =
        world.withy_with(&["run", "Add CSV export", "--yes", "--check", "true", "--json"]).exits(0);

    assert_eq!(run.files(), ["README.md", "api/file", "web/file"]);
    assert_eq!(
        (run.ids("tasks"), run.ids("helpers")),
        (vec!["api".into(), "web".into()], vec![SUPERVISOR.into(), "last-review-1".into()])
    );
    assert_eq!(world.model.turns(SUPERVISOR), [0, 1, 2]);
    assert!(world.model.told(SUPERVISOR, 0).starts_with("Add CSV export"));
    assert_contains(world.model.told(SUPERVISOR, 1), "A sample.");
    assert_lacks(world.model.everything_from("api"), "A sample.");
    assert_eq!(run["usage"]["input_tokens"], 8 * INPUT_TOKENS);
    assert_eq!(world.collector.trace().named("invoke_agent").len(), 4);
}

#[test]
fn a_models_plan_can_add_no_command_and_widen_nothing() {
    let world = World::new();
    let with = |keys| submit([world.proposal("sly", keys, [])]);
    let refusals = [
        (submit([json!({"id": "sly", "run": "touch sly"})]), "can't set `run`"),
        (with(json!({"check": "true"})), "can't set `check`"),
        (with(json!({"limits": {"max_turns": 900}})), "can't set `limits`"),
        (with(json!({"model": "script/../secret"})), "can't set `model`"),
        (with(json!({"writes": [".withy/config.toml"]})), "withy's own settings"),
        (with(json!({"agent": "ghost"})), "no role `ghost`"),
        (with(json!({"after": ["sly"]})), "`sly`"),
        (submit([json!({"id": "../up", "prompt": "x"})]), "../up"),
        (submit([]), "0 tasks"),
        (
            call(
                "SubmitPlan",
                json!({"tasks": [writer(&world, "sly")], "permissions": {"allow": ["Bash"]}}),
            ),
            "can't set `permissions`",
        ),
    ];
    // Ten failures in a row would stop it.
    let look = |turn| call("Glob", json!({"pattern": format!("{turn}")}));
    let script = (0..).zip(&refusals).map(|(turn, (step, _))| look(turn).and(step.clone()));
    world.model.learn(SUPERVISOR, script.chain([submit([writer(&world, "api")])]));

    let run = world.withy("run Export --yes --json").exits(0);

    assert_eq!(run.ids("tasks"), ["api"]);
    for (turn, (_, cause)) in (1..).zip(refusals) {
        let told = world.model.told(SUPERVISOR, turn);
        assert_contains(&told, "refused");
        assert_contains(&told, cause);
    }
}

#[test]
fn with_nobody_to_ask_the_plan_waits_and_is_paid_for_once() {
    let mut world = World::new();
    plan_api(&world);

    let shown = world.withy("run Export --branch export").exits(3);
    assert_contains(&shown.stdout, "writes api/**");
    assert_contains(&shown.stdout, "--yes");
    world.stop_coordinator(Signal::KILL);
    world.start_coordinator();
    let waiting = world.withy("resume --json").exits(3);
    assert_contains(&waiting["plan"], "[[task]]");
    assert!(world.model.requests("api").is_empty());
    assert_eq!(world.repo.git("branch --list export"), "");

    let run = world.withy("resume --yes --json").exits(0).has("api", "merged");
    assert_eq!((run.branch(), &run["plan"]), ("export".to_owned(), &Value::Null));
    assert_eq!(world.model.turns(SUPERVISOR), [0]);
}

#[test]
fn at_a_terminal_the_plan_can_be_edited_until_it_is_valid() {
    let mut world = World::new();
    world.model.learn(SUPERVISOR, [submit([writer(&world, "api"), writer(&world, "web")])]);
    let edit = r#"if grep -q '^run' "$1"; then sed '/^run/d; s/^id *= "web"/id = "page"/' "$1" > "$1.new"; mv "$1.new" "$1"
        else echo 'run = "make"' >> "$1"; fi"#;
    world.install("edit", edit);
    world.set_env("EDITOR", "edit");
    let terminal = Terminal::open();

    let running = world.start_withy_on(&terminal, "run Export");
    terminal.answer("Run it?", 1, "e");
    terminal.wait_for_line(&["can't set `run`"]);
    terminal.answer("Run it?", 2, "e");
    terminal.answer("Run it?", 3, "y");

    running.wait().exits(0);
    assert_eq!(world.withy("status --json").ids("tasks"), ["api", "page"]);
}

#[test]
fn a_refused_plan_starts_nothing_and_ctrl_c_leaves_it_waiting() {
    let world = World::new();
    plan_api(&world);
    let (first, second) = (Terminal::open(), Terminal::open());

    let running = world.start_withy_on(&first, "run Export");
    first.wait_for_line(&["Run it?"]);
    running.stop(Signal::INT).exits(130);
    let running = world.start_withy_on(&second, "resume");
    second.answer("Run it?", 1, "n");

    running.wait().exits(1);
    assert_eq!(world.withy("status --json")["status"], "cancelled");
    assert!(world.model.requests("api").is_empty());
    assert_eq!(world.repo.git("branch --list withy/*"), "");
}

#[test]
fn a_supervisor_that_makes_no_plan_fails_the_run_and_says_why() {
    let world = World::new();
    world.model.learn(SUPERVISOR, [give_up("There are no notes here.")]);

    let run = world.withy("run Export --yes --json").exits(1);
    assert_eq!(run["status"], "failed");
    assert_contains(&run["reason"], "There are no notes here.");

    let planned = world.withy("plan Export").exits(1);
    assert_eq!(planned.stdout, "");
    assert_contains(&planned.stderr, "There are no notes here.");
}

#[test]
fn last_passes_over_a_run_that_only_planned() {
    let world = World::new();
    let run = world.run(command("a", "touch a")).exits(0);
    world.model.learn(SUPERVISOR, [submit([writer(&world, "api")])]);
    world.withy("plan Export").exits(0);

    assert_eq!(world.withy("apply --json").exits(0).id(), run.id());
}

#[test]
fn plan_writes_a_file_that_runs_and_never_writes_over_one() {
    let world = World::new();
    let mut task = writer(&world, "api");
    let prompt = format!("Say \"hi\" '\u{27}'\\ 日本語\n\t\"\"\" {}", string(&task["prompt"]));
    task["prompt"] = prompt.as_str().into();
    world.model.learn(SUPERVISOR, [submit([task])]);

    world.withy("plan Export -o export.toml --check true").exits(0);
    world.withy("plan Export -o export.toml").refuses(&["already exists"]);
    world
        .withy("plan Export -o missing/export.toml")
        .refuses(&["the folder for", "does not exist"]);

    assert_eq!(world.model.turns(SUPERVISOR), [0]);
    assert!(world.model.requests("api").is_empty());
    assert_eq!(
        world.withy("plan Export --check true").stdout.trim(),
        world.repo.sh("cat export.toml")
    );
    assert_eq!(world.repo.git("branch --list withy/*"), "");
    let run = world.withy("run export.toml --json").exits(0).has("api", "merged");
    assert_eq!((&run["check"], &run["goal"]), (&json!("passed"), &json!("Export")));
    assert!(world.model.told("api", 0).starts_with(&prompt));
}

#[test]
fn a_path_or_an_empty_goal_is_never_paid_for() {
    let world = World::new();
    for path in ["plan.yaml", "plans/export", "README.md"] {
        world.withy_with(&["run", path, "--yes"]).refuses(&["looks like a path"]);
    }
    world.withy("plan plan.toml").refuses(&["looks like a plan", "--dry-run"]);
    world.withy_with(&["run", " ", "--yes"]).refuses(&["the goal is empty"]);
    world.withy_with(&["run", &"word ".repeat(5000), "--yes"]).refuses(&["20,000"]);
    world.withy("run Export --dry-run").exits(0);
    assert!(world.model.requests(SUPERVISOR).is_empty());
}

#[test]
fn feedback_starts_from_the_head_the_report_and_the_check_and_applies_with_them() {
    let world = World::new();
    let api = world.agent(
        "api",
        [bash("echo inner-$((6*7))"), write("api", "one\n"), finish("Added the route.")],
    );
    let first = world.run(plan([api]).check("test -e api || test ! -e fix")).exits(0);
    let fix = world.proposal("fix", json!({}), [write("api", "two\n"), finish("Done.")]);
    world.model.learn(SUPERVISOR, [read("api"), submit([fix])]);

    let run =
        world.withy_with(&["run", "--continue", "last", "Say two.", "--yes", "--json"]).exits(0);

    assert_eq!(
        (&run["base"], &run["continues"], &run["check"]),
        (&first["head"], &first["run"], &json!("passed"))
    );
    assert_contains(world.model.told(SUPERVISOR, 0), "Added the route.");
    assert_contains(world.model.told(SUPERVISOR, 1), "one");
    assert_lacks(world.model.everything_from(SUPERVISOR), "inner-42");
    world.withy(&format!("apply {} --squash", first.id())).exits(0);
    world.withy("apply").exits(0);
    assert_eq!(world.repo.show("HEAD", "api"), "two\n");
}

#[test]
fn feedback_on_a_run_from_uncommitted_edits_never_commits_them() {
    let world = World::new();
    world.repo.write("draft", "mine");
    world.run_with(command("a", "echo 1 > a"), &["--include-dirty"]).exits(0);
    plan_api(&world);
    let head = world.repo.head();

    world.withy("run --continue last Export --yes").exits(0);
    world.withy("apply").exits(0);

    assert_eq!(world.repo.head(), head);
    assert_eq!(world.repo.sh("cat a draft api/file"), "1\nmineapi");
}

#[test]
fn a_crash_while_planning_repeats_only_the_call_in_flight_and_the_run_can_be_replayed() {
    let mut world = World::new();
    let gate = world.gate();
    world
        .model
        .learn(SUPERVISOR, [read("README.md"), submit([writer(&world, "api")]).behind(&gate)]);
    let running = world.start_withy("run Export --json");
    gate.wait_for(1);
    world.stop_coordinator(Signal::KILL);
    running.wait().exits(3);
    gate.open();
    world.start_coordinator();

    world.withy("resume --yes --json").exits(0).has("api", "merged");
    let replay = world.withy("replay --json").exits(0);

    assert_eq!(replay["difference"], Value::Null);
    assert_eq!(world.model.turns(SUPERVISOR), [0, 1, 1]);
}

#[test]
fn a_task_that_plans_first_can_change_nothing_until_it_has() {
    let world = World::new();
    let plan = call("ExitPlanMode", json!({"plan": "Write late."}));
    let script = [
        write("early", "x"),
        bash("touch sly"),
        plan.and(write("same-turn", "x")),
        write("late", "x"),
        finish("Done."),
    ];

    let run = world.run(world.agent("a", script).with("plan_first = true")).exits(0);

    assert_eq!(run.files(), ["README.md", "late"]);
    assert_contains(world.model.told("a", 1), "ExitPlanMode");
}

#[test]
fn planning_that_paused_still_gives_its_file() {
    let world = World::new();
    plan_api(&world);
    world.withy("plan Export --max-tokens 1").exits(3);

    assert_contains(world.withy("resume --max-tokens 100000").exits(0).stdout, "--format toml");

    world.run(world.withy("report --format toml").exits(0).stdout).exits(0).has("api", "merged");
}

#[test]
fn a_conflict_after_such_feedback_never_advises_a_merge_that_would_commit_the_edits() {
    let world = World::new();
    world.repo.write("draft", "mine");
    let first = world.run_with(command("a", "echo 1 > a"), &["--include-dirty", "--json"]).exits(0);
    plan_api(&world);
    world.withy("run --continue last Export --yes").exits(0);
    world.repo.write("a", "later\n");

    let refused = world.withy("apply").exits(1);

    assert_contains(&refused.stderr, &format!("git diff {}", string(&first["base"])));
    assert_lacks(refused, "git merge");
}
