//! The built-in agent's loop, and each way in which it ends.

use crate::kit::*;

#[test]
fn the_first_request_has_the_prompt_unchanged_and_the_tools() {
    let world = World::new();
    let prompt = "  Fix \"naïve\" <b>{quoting}</b> in $HOME.\n\n\tKeep the tab. 🌿";

    world.run(world.agent_told("a", prompt, [finish("Done.")])).exits(0);

    let request = &world.model.requests("a")[0];
    assert_contains(request.news(), prompt);
    for tool in ["Read", "Write", "Edit", "Bash", "Grep", "Glob", "Finish"] {
        assert!(request.tools().contains(&tool.to_owned()), "{tool} is not offered");
    }
}

#[test]
fn an_agent_that_stops_without_finish_is_reminded_twice_and_has_not_succeeded() {
    let world = World::new();
    let script = [write("a", "a"), say("First."), say("Second."), say("The file is there.")];

    let run = world.run(world.agent("a", script)).exits(1).has("a", "failed");

    assert_contains(world.model.told("a", 2), "Finish");
    assert_contains(world.model.told("a", 3), "Finish");
    assert_eq!(run.task("a")["summary"], "The file is there.");
    assert_contains(&run.task("a")["reason"], "withy retry");
    assert_eq!(run.work("a", "a"), "a");
}

#[test]
fn the_summary_is_what_finish_says_and_not_a_sign_off() {
    let world = World::new();
    let script =
        [finish("Too early.").and(write("late", "x")), say("Bye.").and(finish("The real report."))];

    let run = world.run(world.agent("a", script)).exits(0).has("a", "unchanged");

    assert_contains(world.model.told("a", 1), "this call came after Finish");
    assert_eq!(run.task("a")["summary"], "The real report.");
}

#[test]
fn an_agent_that_gives_up_fails_and_its_work_is_kept() {
    let world = World::new();
    let gives_up = call("Finish", json!({"ok": false, "summary": "The schema is missing."}));

    let run = world.run(world.agent("a", [write("draft", "half"), gives_up])).exits(1);

    assert_eq!(run["status"], "failed");
    assert_eq!(run["head"], run["base"]);
    assert_eq!(run.task("a")["summary"], "The schema is missing.");
    assert_eq!(run.has("a", "failed").work("a", "draft"), "half");
}

#[test]
fn an_agent_that_runs_out_of_turns_says_so() {
    let world = World::new();
    let task = world.agent("a", vec![bash("echo again >> log"); 3]).with("limits.max_turns = 3");

    let run = world.run(task).exits(1).has("a", "failed");

    assert_contains(&run.task("a")["reason"], "max_turns");
    assert_eq!(run.work("a", "log"), "again\n".repeat(3));
}

#[test]
fn tasks_that_run_out_of_time_say_so() {
    let world = World::new();
    let shut = world.gate();
    let tasks = [
        world.agent("thinking", [finish("Too late.").behind(&shut)]),
        world.agent("working", [bash(&shut)]),
        command("command", &shut),
    ];

    let run = world.run(plan(tasks).with("limits.timeout = '300ms'")).exits(1);

    for task in items(&run["tasks"]) {
        assert_eq!(task["status"], "failed");
        assert_contains(&task["reason"], "timed out after 300ms");
    }
}

#[test]
fn a_script_rehearses_a_plan_with_no_key_and_no_cost() {
    let mut world = World::new();
    world.unset_env("ANTHROPIC_API_KEY");
    let script = "[[a]]\ncalls = [{ tool = 'Write', file_path = 'a', content = 'rehearsed' }]\n\
                  [[a]]\ncalls = [{ tool = 'Finish', ok = true, summary = 'Done.' }]\n";
    world.repo.commit(&[("replies.toml", script)]);

    let run = world.run_with(world.agent("a", []), &["--model", "script/replies.toml", "--json"]);

    assert_eq!(run["usage"]["output_tokens"], 0);
    assert_eq!(run.exits(0).landed("a"), "rehearsed");
}
