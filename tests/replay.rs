//! A run is played again from its recorded replies, and compared with itself.

use crate::kit::*;

#[test]
fn a_replay_needs_no_key_calls_no_provider_and_is_the_same() {
    let mut world = World::new();
    let sample = format!("token = ghp_{}\n\"'''\\é\u{1b}", "aB3dE5gH7jK9".repeat(3));
    let script = [
        think("Hm.", "signed").and(write("sample", &sample)),
        call("Read", json!({"file_path": null, "tool": 1})),
        bash("pwd; echo $WITHY_RUN $TRACEPARENT; date +%T"),
        finish("Done."),
    ];
    let tasks = [world.agent("a", script), command("b", "cp sample copy").after("a")];
    let run = world.run(plan(tasks).check("test -e sample")).exits(0);
    world.repo.commit(&[("sample", "Since then.")]);
    world.unset_env("ANTHROPIC_API_KEY");
    world.unset_env("OPENAI_API_KEY");

    let replay = world.withy(&format!("replay {} --json", run.id())).exits(0);

    assert_eq!((&replay["same"], &replay["difference"]), (&json!(true), &json!(null)));
    assert_eq!(world.model.turns("a"), [0, 1, 2, 3]);
    let new = world.withy(&format!("status {} --json", string(&replay["replay"])));
    assert_ne!(new.id(), run.id());
    assert_eq!(new.landed("copy"), run.landed("copy"));
    assert_eq!(new["usage"]["output_tokens"], 0);
}

#[test]
fn the_first_tool_call_whose_result_differs_is_named() {
    let world = World::new();
    let log = world.log();
    let count = counter(&log);
    let script = [write("a", ""), bash(format!("{count} | tee n")), finish("Done.")];
    let run = world.run(world.agent("a", script)).exits(0);

    let replay = world.withy(&format!("replay {}", run.id())).exits(1);

    assert_contains(&replay.stdout, "tool call 2 (Bash) of task a");
    assert_contains(&replay.stdout, "recorded: 1\n  replayed: 2");
}

#[test]
fn a_status_or_the_tree_differs_where_no_call_does() {
    let world = World::new();
    world.run(command("once", format!("test $({}) = 1", counter(&world.log())))).exits(0);
    assert_eq!(
        world.withy("replay --json").exits(1)["difference"],
        json!({"kind": "status", "task": "once", "recorded": "unchanged", "replayed": "failed"})
    );

    world.run(command("count", format!("touch a; {} > n", counter(&world.log())))).exits(0);
    assert_eq!(
        world.withy("replay --json").exits(1)["difference"],
        json!({"kind": "tree", "file": "n", "recorded": "+1", "replayed": "+2"})
    );
}

#[test]
fn a_run_that_has_not_ended_is_not_replayed() {
    let world = World::new();
    let gate = world.gate();
    let running = world.start(command("a", &gate));
    gate.wait_for(1);

    world.withy("replay").refuses(&["has not ended"]);

    gate.open();
    running.wait().exits(0);
}

/// A command that prints how often it has been run.
fn counter(log: &Log) -> String {
    format!("echo >> {log}; grep -c '' {log}")
}
