//! `succeeded` takes evidence, and all that an agent did lands.

use serde_json::json;

use crate::kit::*;

fn finish_naming(file: &str) -> Step {
    call("Finish", json!({"ok": true, "summary": "Done.", "files": [file]}))
}

#[test]
fn a_run_that_leaves_the_base_red_has_failed() {
    let world = World::new();
    for idle in [world.agent("a", [finish("All tests pass.")]), command("a", "true")] {
        let run = world.run(plan([idle]).check("exit 4")).exits(1).has("a", "unchanged");
        assert_eq!(run["status"], "failed");
        assert_contains(&run["reason"], "already fails on the base");
        assert_contains(&run["reason"], "withy run --continue");
    }

    let green = world.run(plan([command("a", "true")]).check("true")).exits(0);
    assert_eq!(green["check"], "passed");
}

#[test]
fn undoing_the_work_is_no_repair_and_the_work_stays_on_its_ref() {
    for (keys, status) in
        [("writes = ['b']", "out_of_scope"), ("check = 'test ! -e a'", "check_failed")]
    {
        let world = World::new();
        let script = [bash("echo mine > a"), finish("Done."), bash("rm a"), finish("Mended.")];

        let run = world.run(world.agent("a", script).with(keys)).exits(1).has("a", status);

        assert_contains(&run.task("a")["reason"], "withy retry");
        assert_eq!(run.work("a", "a"), "mine\n");
    }
}

#[test]
fn a_read_only_task_may_name_the_files_that_it_read() {
    let world = World::new();
    let audit = world.agent("a", [finish_naming("README.md")]).with("writes = []");
    world.run(audit).exits(0).has("a", "unchanged");
}

#[test]
fn what_an_agent_told_git_is_what_lands() {
    let world = World::new();
    world.repo.commit(&[
        (".gitignore", "lib/\n*.log\n"),
        ("dates.js", "day\n"),
        ("local.ini", "mine\n"),
    ]);
    let told = "mkdir lib; git mv dates.js lib; git commit -qm Move; touch sample.log junk.log
        git add -f sample.log; echo local.ini >> .gitignore; git rm -q --cached local.ini";
    // A repair begins in a new git directory, which must not forget it.
    let script = [bash(told), finish("Done."), bash("touch mended"), finish("Mended.")];

    let run =
        world.run(plan([world.agent("a", script)]).check("test ! -e sample.log -o -e mended"));

    assert_eq!(
        run.exits(0).files(),
        [".gitignore", "README.md", "lib/dates.js", "mended", "sample.log"]
    );
}

#[test]
fn a_named_file_that_git_ignores_sends_the_task_back_to_that_file() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", "reports/\n")]);
    let done = || finish_naming("reports/audit.md");
    let script = [write("reports/audit.md", "found"), done(), bash("git add -f reports"), done()];

    let run = world.run(world.agent("a", script)).exits(0);

    assert_contains(world.model.told("a", 2), "Repair");
    assert_contains(world.model.told("a", 2), "reports/audit.md");
    assert_eq!(run.landed("reports/audit.md"), "found");
}

#[test]
fn a_commit_has_its_agents_subject_or_one_in_the_style_of_the_log() {
    let world = World::new();
    world.repo.sh("for n in 1 2; do git commit -q --allow-empty -m \"feat(api): route $n\"; done");
    let done = call(
        "Finish",
        json!({"ok": true, "summary": "Done.", "subject": "fix(api): quote\ncommas"}),
    );
    let script = [write("a", "1"), done, bash("touch mended"), finish("Mended.")];
    let tasks = [
        world.agent("a", script).with("check = 'test -e mended'"),
        command("b", "touch b").after("a"),
    ];

    let run = world.run(plan(tasks)).exits(0);

    assert_contains(world.model.told("a", 0), "> feat(api): route 2");
    let log = world.repo.git(&format!("log --format=%s main..{}", run.branch()));
    assert_eq!(log.trim_end(), "chore(b): run `touch b`\nfix(api): quote commas");
}

#[test]
fn an_agent_that_branches_from_main_undoes_nobodys_work() {
    let world = World::new();
    let stray = bash("git checkout -qb fix main; touch mine; git add mine; git commit -qm Mine");
    let agent =
        world.agent("a", [stray, finish("Done."), finish("Looked it over.")]).after("first");

    let run = world.run(plan([command("first", "touch first"), agent])).exits(0);

    assert_contains(world.model.told("a", 2), "moved HEAD");
    assert_eq!(run.files(), ["README.md", "first", "mine"]);
    let amend = command("amend", "touch more; git add more; git commit -q --amend --no-edit");
    world.repo.commit(&[("second", "2")]);
    assert_eq!(world.run(amend).exits(0).files(), ["README.md", "more", "second"]);
}

#[test]
fn a_product_that_would_not_land_is_found_by_any_name() {
    for name in ["reports/*.log", "reports/", "lock"] {
        let world = World::new();
        world.repo.commit(&[(".gitignore", "*.log\n"), ("reports/README", ""), ("lock", "stale")]);
        let agent = world.agent("a", [bash("touch other reports/audit.log"), finish_naming(name)]);

        let run =
            world.run(plan([agent]).set("setup", "echo fresh > lock").without_repairs()).exits(1);

        assert_contains(&run.task("a")["reason"], "would not land");
    }
}

#[test]
fn a_move_under_an_ignored_name_is_no_deletion_but_a_builds_copy_is_no_move() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", "lib/\n"), ("moved", "1"), ("built", "2")]);
    let moves = bash("mkdir lib; cp -p built lib; rm built; mv moved lib");
    let script = [moves, finish("Done."), bash("git add -f lib/moved"), finish("Added.")];

    let run = world.run(world.agent("a", script)).exits(0);

    assert_contains(world.model.told("a", 2), "deletions: lib/moved;");
    assert_eq!(run.files(), [".gitignore", "README.md", "lib/moved"]);
}

#[test]
fn a_lock_file_lands_though_setup_had_refreshed_it_first() {
    let world = World::new();
    world.repo.commit(&[("manifest", "2\n"), ("deps.lock", "1\n")]);
    let refresh = "cmp -s manifest deps.lock || cp manifest deps.lock";
    let tasks = [
        command("lock", refresh),
        command("other", format!("{refresh}; touch b")).with("writes = ['b']"),
    ];

    let run = world.run(plan(tasks).set("setup", refresh)).exits(0).has("lock", "merged");

    assert_eq!(run.landed("deps.lock"), "2\n");
}
