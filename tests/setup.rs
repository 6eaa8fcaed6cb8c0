//! What makes a worktree ready for its job, and stays out of the job's work.

use crate::kit::*;

#[test]
fn setup_runs_before_any_model_call_and_what_it_changes_never_lands() {
    let world = World::new();
    let installing = world.gate();
    let script = [bash("cat installed > a; echo mine >> template"), finish("Done.")];
    let setup = format!("{installing}; echo ready | tee installed template >> README.md");
    let running = world.start(plan([world.agent("a", script)]).set("setup", setup));
    installing.wait_for(1);
    assert!(world.model.requests("a").is_empty());
    installing.open();

    let run = running.wait().exits(0);

    assert_eq!(run.files(), ["README.md", "a", "template"]);
    assert_eq!([run.landed("a"), run.landed("README.md")], ["ready\n", "A sample.\n"]);
}

#[test]
fn a_setup_that_fails_or_hangs_stops_its_task_before_any_model_call() {
    let world = World::new();
    for (end, limit, cause) in
        [("echo offline-$((6*7)); false", "1m", "offline-42"), ("sleep 100", "1s", "timed out")]
    {
        let plan = plan([world.agent("a", []), command("b", "touch b")])
            .set("setup", format!("touch half; {end}"))
            .set("check_timeout", limit);

        let run = world.run(plan).exits(1).has("a", "failed").has("b", "failed");

        assert_contains(&run.task("a")["reason"], cause);
        assert!(world.model.requests("a").is_empty());
        assert_eq!(run.task("b")["files"], json!([]));
    }
}

#[test]
fn jobs_that_run_together_each_have_the_included_files_and_ports_and_a_folder_of_their_own() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", ".env\n"), (".worktreeinclude", ".env\n")]);
    world.repo.write(".env", "TOKEN=1\n");
    let (together, log) = (world.gate(), world.log());
    let job = format!(
        "grep -q TOKEN .env && mkdir \"$TMPDIR/server.lock\" && {together} \
         && echo $WITHY_PORT $WITHY_JOB $TMPDIR >> {log}"
    );
    let tasks = ["a", "b"].map(|id| world.agent(id, [bash(&job), finish("Done.")]));
    let running = world.start_with(plan(tasks).check(&job), &["--trust", "--json"]);
    together.wait_for(3).open();

    running.wait().exits(0).has("a", "unchanged").has("b", "unchanged");

    let lines = log.lines();
    let jobs: Vec<Vec<_>> = lines.iter().map(|line| line.splitn(3, ' ').collect()).collect();
    for (one, other) in [(0, 1), (0, 2), (1, 2)].map(|(one, other)| (&jobs[one], &jobs[other])) {
        let port = |job: &[&str]| job[0].parse::<u16>().unwrap();
        assert!(port(one).abs_diff(port(other)) >= 10, "{jobs:?}");
        assert!(one[1] != other[1] && one[2] != other[2], "{jobs:?}");
    }
}

#[test]
fn a_temporary_folder_is_empty_for_the_next_job() {
    let world = World::new();
    world.run(command("first", "touch \"$TMPDIR/left\"")).exits(0);
    world.wait_until_idle();

    let run = world.run(command("second", "ls -A \"$TMPDIR\" > found")).exits(0);

    assert_eq!(run.landed("found"), "");
}

#[test]
fn a_link_to_shared_dependencies_never_lands_and_nothing_is_deleted_through_it() {
    let world = World::new();
    // The pattern matches only a folder, so git does not ignore the link.
    world.repo.commit(&[(".gitignore", "deps/\n")]);
    world.home.write("deps/library", "shared\n");
    let script = [bash("cp deps/library a; git add -A; git commit -qm wip"), finish("Done.")];
    let tasks = [world.agent("a", script), command("b", "cp deps/library b").after("a")];
    let shared = world.home.path.join("deps");
    let plan = plan(tasks)
        .with(&format!("sandbox.write = [{shared:?}]"))
        .set("setup", format!("ln -s '{}' deps", shared.display()))
        .set("fix", "touch fixed")
        .check("test -e deps/library");

    let run = world.run(plan).exits(0);

    assert_eq!(run.files(), [".gitignore", "README.md", "a", "b", "fixed"]);
    assert_eq!(run.landed("b"), "shared\n");
    assert_eq!(world.home.sh("cat deps/library"), "shared");
}
