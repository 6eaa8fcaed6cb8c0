//! What a result's new tests show, and its last review.

use crate::kit::suite::{SETTINGS, checked, world};
use crate::kit::*;

const IDLE_TEST: &str = "echo true > tests/test_idle.sh; touch flag";
const TELLING_TEST: &str = "echo 'test -e flag' > tests/test_flag.sh";

fn goal(world: &World) -> Outcome {
    world.withy_with(&["run", "Add notes and their history", "--yes", "--json"])
}

fn writes(world: &World, file: &str, summary: &str) -> Step {
    submit([world.proposal(file, json!({}), [write(file, "diff-canary"), finish(summary)])])
}

#[test]
fn new_tests_are_tried_on_the_bases_code_in_one_more_check() {
    let world = world(&[]);
    let task = world.agent("a", [bash(format!("{IDLE_TEST}; {TELLING_TEST}")), finish("")]);

    let run = world.run(checked([task])).exits(0);

    assert_eq!(run["proof"]["tests"], json!({"passed": 3, "failed": 0, "skipped": 0}));
    let new = json!([{"name": "tests::test_flag", "fails_on_base": true}, {"name": "tests::test_idle", "fails_on_base": false}]);
    assert_eq!(run["proof"]["new"], new);
    assert_contains(
        string(&run["summary"]),
        "1 new test, failing without the change: `tests::test_flag`.",
    );
    assert_eq!(world.stored_trace().named("proof").len(), 1);
}

#[test]
fn proof_blocks_only_where_the_config_asks_for_it() {
    let world = world(&[]);
    let run = |script: &str| world.run(checked([command("a", script)]).with("proof = 'require'"));

    let partial = run(IDLE_TEST).exits(1);
    assert_eq!(partial["status"], "partial");
    run(&format!("touch flag; {TELLING_TEST}")).exits(0);

    let applied = world.withy(&format!("apply {}", partial.id())).exits(0);
    assert_contains(&applied.stderr, "only partial");
}

#[test]
fn a_report_that_is_committed_linked_or_broken_gives_no_table() {
    let passing = r#"<testsuite><testcase name="planted"/></testsuite>"#;
    let world = World::new();
    world.repo.commit(&[("report.xml", passing)]);
    for check in ["true", "ln -s report.xml link.xml", "echo '<testsuite' > broken.xml"] {
        let run = world
            .run(plan([command("a", "touch a")]).check(check).with("test_reports = ['*.xml']"))
            .exits(0);

        assert!(run["proof"]["tests"].is_null(), "{run}");
        assert_contains(string(&run["summary"]), "Only the check's exit code is known");
        assert_eq!(
            run["warnings"].to_string().contains("broken.xml is not JUnit XML"),
            check.contains("broken")
        );
    }
}

#[test]
fn what_the_last_review_misses_wakes_the_supervisor_and_its_words_describe_the_change() {
    let template = (".github/pull_request_template.md", "## template-canary\n");
    let world = world(&[(".withy/config.toml", SETTINGS), template]);
    let plans = [
        writes(&world, "notes", "I did not get to the history."),
        writes(&world, "history", "Done."),
    ];
    world.model.learn(SUPERVISOR, plans);
    let verdict = Step::with(|request| match request.news().contains("history-is-there") {
        false => review(false, "missing-canary"),
        true => call(
            "SubmitReview",
            json!({"ok": true, "reason": "remark-canary", "title": "feat: notes", "description": "Closes #1 <img>"}),
        ),
    });
    let look = bash("touch scratch; test -e history && echo history-is-$(echo there)");
    world.model.learn(LAST_REVIEWER, [look, verdict]);

    let run = goal(&world).exits(0).has("history", "merged");

    let brief = world.model.told(LAST_REVIEWER, 0);
    for part in [
        "Add notes and their history",
        "diff-canary",
        "I did not get to",
        "1 passed",
        "template-canary",
        "> Add files",
    ] {
        assert_contains(&brief, part);
    }
    assert_contains(world.model.told(SUPERVISOR, 1), "missing-canary");
    assert!(!run.files().contains(&"scratch".to_owned()));
    let description = world.withy("report --format markdown").stdout;
    assert!(
        description.starts_with("# feat: notes\n\n> Closes (see #1) &lt;img>"),
        "{description}"
    );
    assert_contains(description, "remark-canary");
    world.withy("apply --squash").exits(0);
    assert_eq!(world.repo.git("log -1 --format=%s"), "feat: notes");
}

#[test]
fn a_goal_that_is_still_not_met_after_its_replans_is_partial_and_says_what_is_missing() {
    let world = world(&[(".withy/config.toml", SETTINGS)]);
    world.model.learn(SUPERVISOR, ["a", "b", "c"].map(|file| writes(&world, file, "")));
    world.model.learn(LAST_REVIEWER, [review(false, "missing-canary")]);

    let run = goal(&world).exits(1);

    assert_eq!((&run["status"], world.model.requests(LAST_REVIEWER).len()), (&json!("partial"), 3));
    assert_contains(string(&run["reason"]), "missing-canary");
    assert_contains(
        world.withy("report --format markdown"),
        "## Not done\n\n- The last reviewer says: missing-canary",
    );
}

#[test]
fn a_last_review_that_fails_is_said_and_one_key_turns_it_off() {
    let world = world(&[]);
    world.model.learn(SUPERVISOR, [writes(&world, "notes", "")]);
    world.model.learn(LAST_REVIEWER, [refuse(400, "no")]);
    assert_contains(
        goal(&world).exits(0)["warnings"].to_string(),
        "the last review gave no verdict",
    );

    world.home.write(".config/withy/config.toml", "last_review = false");
    assert_eq!(goal(&world).exits(0).ids("helpers"), ["supervisor"]);
}
