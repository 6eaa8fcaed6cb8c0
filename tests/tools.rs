//! The tools as a model meets them. Their edge cases are tested in their own crate.

use crate::kit::*;

#[test]
fn an_agent_finds_reads_and_edits_a_file_and_its_line_endings_stay() {
    let world = World::new();
    world.repo.commit(&[("src/win.txt", "one\r\ntwo\r\nthree\r\n")]);
    let file = "src/win.txt";
    let script = [
        call("Glob", json!({"pattern": "**/*.txt"})),
        call("Grep", json!({"pattern": "thr.e"})),
        call("Read", json!({"file_path": file, "offset": 2, "limit": 1})),
        call("Edit", json!({"file_path": file, "old_string": "one\ntwo", "new_string": "1\n2"})),
        finish("Done."),
    ];

    let run = world.run(world.agent("a", script)).exits(0);

    assert_contains(world.model.told("a", 1), file);
    assert_contains(world.model.told("a", 2), "three");
    assert_contains(world.model.told("a", 3), "two");
    assert_lacks(world.model.told("a", 3), "three");
    assert_eq!(run.landed(file), "1\r\n2\r\nthree\r\n");
}

#[test]
fn the_calls_of_one_turn_are_answered_in_order() {
    let world = World::new();
    let turn = write("a", "alpha").and(read("README.md")).and(read("a")).and(bash("rm a"));

    world.run(world.agent("a", [turn, finish("Done.")])).exits(0).has("a", "unchanged");

    let results = world.model.told("a", 1);
    assert!(results.find("A sample.").unwrap() < results.find("alpha").unwrap(), "{results}");
}

#[test]
fn a_bad_call_goes_back_as_an_error_that_the_model_can_act_on() {
    let world = World::new();
    let script = [
        call("Nonsense", json!({})),
        call("Write", json!({"content": "no path"})),
        read("missing.txt"),
        bash("echo complaint >&2; exit 3"),
        write("a", "a"),
        finish("Done."),
    ];

    world.run(world.agent("a", script)).exits(0).has("a", "merged");

    for (turn, hint) in [(1, "Read"), (2, "file_path"), (3, "not exist"), (4, "complaint")] {
        assert_contains(world.model.told("a", turn), hint);
    }
    assert_contains(world.model.told("a", 4), "code 3");
}

#[test]
fn file_tools_refuse_what_is_outside_the_worktree_or_the_tasks_writes() {
    let world = World::new();
    let in_checkout = world.repo.path.join("api/planted");
    let script = [
        write(in_checkout.to_str().unwrap(), "x"),
        write("web/stray", "x"),
        write("api/route", "x"),
        finish("Done."),
    ];

    let run = world.run(world.agent("a", script).with("writes = ['api/**']")).exits(0);

    assert_contains(world.model.told("a", 1), "outside your worktree");
    assert_contains(world.model.told("a", 2), "may not write");
    assert!(!in_checkout.exists());
    assert_eq!(run.files(), ["README.md", "api/route"]);
}

#[test]
fn writing_an_ignored_file_says_that_it_will_not_land() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", "*.log\n")]);

    world.run(world.agent("a", [write("a.log", "x"), finish("Done.")])).has("a", "unchanged");

    assert_contains(world.model.told("a", 1), "won't land");
}

#[test]
fn a_command_has_closed_input_and_bounded_output() {
    let world = World::new();
    let flood = "cat; echo first; yes filler | head -n 500000; echo last";

    world.run(world.agent("a", [bash(flood), finish("Done.")])).exits(0);

    let output = world.model.told("a", 1);
    assert!(output.len() < 100_000, "{} bytes", output.len());
    assert_contains(&output, "first");
    assert_contains(&output, "last");
}

#[test]
fn no_text_causes_a_panic() {
    let world = World::new();
    let odd = "\0\u{1b}[2J\u{202e}e\u{301}👩‍👩‍👧\r\n".repeat(40);
    let script = [
        say(&odd).and(bash(r"printf '\377\376\000\033[31m' | tee odd")),
        read("odd").and(read(&odd)).and(call(&odd, json!([odd]))).and(bash(&odd)),
        finish(&odd),
    ];

    world.run_with(world.agent("a", script), &[]).exits(0);

    for command in ["status", "logs last a", "report last", "trace last"] {
        assert_lacks(world.withy(command).exits(0), "\u{1b}");
    }
}
