//! What is refused before anything starts: exit code 2, the cause and the remedy.

use crate::kit::*;

#[test]
fn a_bad_plan_refuses_with_its_cause() {
    let world = World::new();
    let task = |id| command(id, "true");
    let plans: [(Plan, &[&str]); 6] = [
        (plan([task("a").with("afer = ['b']")]), &["plan.toml:4", "afer = ['b']", "`after`"]),
        (plan([task("a").with("writes = [")]), &["plan.toml:4"]),
        (plan([task("twin"), task("TWIN")]), &["TWIN"]),
        (plan([task("hen").after("egg"), task("egg").after("hen")]), &["hen", "egg"]),
        (plan([task("a").after("ghost")]), &["ghost"]),
        (plan([task("../up")]), &["../up"]),
    ];

    for (plan, cause) in plans {
        world.run_with(plan, &[]).refuses(cause);
    }
    world.withy("run missing.toml").refuses(&["missing.toml"]);
    world.withy("run plans/today").refuses(&["plans/today"]);
    assert_eq!(world.repo.refs(), ["refs/heads/main"]);
}

#[test]
fn a_plan_that_is_too_large_refuses() {
    let world = World::new();
    let many = (0..10_001).map(|n| command(&format!("t{n}"), ":"));

    world.run(plan(many)).refuses(&["10,000"]);
    world.run(command("a", "#".repeat(1 << 20))).refuses(&["1 MiB"]);
}

#[test]
fn a_run_needs_a_repository_with_a_commit() {
    let mut world = World::new();
    world.enter("new");
    world.run(command("a", "true")).refuses(&["not in a git repository", "git init"]);

    world.repo.git("init");
    world.run(command("a", "true")).refuses(&["no commit"]);
}

#[test]
fn an_agent_needs_a_key_but_a_command_does_not() {
    let mut world = World::new();
    world.unset_env("ANTHROPIC_API_KEY");
    world.unset_env("OPENAI_API_KEY");

    world.run(world.agent("a", [])).refuses(&["ANTHROPIC_API_KEY", "OPENAI_API_KEY"]);
    assert_eq!(world.repo.refs(), ["refs/heads/main"]);
    world.run(command("a", "touch a")).exits(0);
}

#[test]
fn a_git_that_is_too_old_is_named_with_the_version_needed() {
    let mut world = World::new();
    world.install("git", "echo 'git version 2.30.2'");

    world.run(command("a", "true")).refuses(&["2.30.2", "2.39"]);
}

#[test]
fn a_branch_that_exists_or_a_base_that_does_not_refuses() {
    let world = World::new();
    world.repo.git("branch taken");
    let run = |flags: [&str; 2]| world.run_with(command("a", "touch a"), &flags);

    run(["--branch", "taken"]).refuses(&["taken", "exists"]);
    run(["--branch", "taken/below"]).refuses(&["taken"]);
    run(["--branch", "two..dots"]).refuses(&["two..dots"]);
    run(["--base", "nowhere"]).refuses(&["nowhere"]);
    assert_eq!(world.repo.refs(), ["refs/heads/main", "refs/heads/taken"]);
}

#[test]
fn a_run_or_a_task_that_does_not_exist_is_named() {
    let world = World::new();
    world.withy("status").refuses(&["no run"]);
    world.run(command("a", "true")).exits(0);

    world.withy("status no-such-run").refuses(&["no-such-run"]);
    world.withy("logs last ghost").refuses(&["ghost"]);
    world.withy("diff last ghost").refuses(&["ghost"]);
}
