//! What the CLI takes and prints.

use crate::kit::*;

/// A run in which `api` lands and `web` fails with work on its ref.
fn partial_run(world: &World) -> Outcome {
    let api = [bash("echo route-$((6*7)) | tee api.txt"), finish("Mind the new index.")];
    let tasks = [world.agent("api", api), command("web", "echo draft > web.txt; exit 3")];
    world.run(plan(tasks).with("goal = 'Export notes'").check("true")).exits(1)
}

#[test]
fn the_result_has_the_documented_shape_and_status_repeats_it() {
    let world = World::new();

    let run = partial_run(&world);

    assert_eq!(run["schema_version"], 1);
    assert_eq!(run["base"], world.repo.head());
    assert_eq!(run["warnings"], json!([]));
    assert_eq!(string(&run["trace_id"]).len(), 32);
    assert_contains(&run["reason"], "web");
    let api = json!({
        "id": "api", "status": "merged", "reason": null, "summary": "Mind the new index.",
        "files": ["api.txt"], "attempts": 1, "warnings": [], "usage": run["usage"],
    });
    for (key, value) in api.as_object().unwrap() {
        assert_eq!(run.task("api").get(key), Some(value), "{key}");
    }
    assert_eq!(run.work("api", "api.txt"), "route-42\n");
    assert_eq!(world.withy("status --json").exits(0).json(), run.json());
}

#[test]
fn in_a_pipe_progress_is_plain_lines_and_the_end_says_what_to_type_next() {
    let world = World::new();
    let gate = world.gate();
    let running = world.start_with(command("backend", format!("{gate}; touch a")), &[]);
    until("progress was printed", || running.stderr().contains("backend"));
    gate.open();

    let printed = running.wait().exits(0);

    let run = world.withy("status --json");
    for part in ["backend", "merged", &run.branch(), "withy diff"] {
        assert_contains(&printed.stdout, part);
    }
    assert_lacks(&printed, "\u{1b}");
    assert_lacks(&printed, "\r");
}

#[test]
fn on_a_terminal_each_task_has_a_live_line() {
    let world = World::new();
    let (terminal, gate) = (Terminal::open(), world.gate());
    let backend = world.agent("backend", [bash(&gate), finish("Done.")]);
    let running = world.start_on(&terminal, plan([backend, command("web", ":").after("backend")]));

    terminal.wait_for_line(&["backend", "running", "Bash", "turn 1"]);
    terminal.wait_for_line(&["web", "pending"]);
    gate.open();

    running.wait().exits(0);
    terminal.wait_for_line(&["backend", "unchanged"]);
}

#[test]
fn report_says_what_landed_what_did_not_and_the_cost_with_no_model_call() {
    let world = World::new();
    let run = partial_run(&world);

    let report = world.withy("report last").exits(0).stdout;

    assert_eq!(report.trim(), string(&run["summary"]).trim());
    for part in ["Export notes", "api.txt", "Mind the new index.", "web", "code 3", "tokens"] {
        assert_contains(&report, part);
    }
    assert_eq!(world.model.turns("api"), [0, 1]);
}

#[test]
fn logs_show_an_agents_transcript() {
    let world = World::new();
    partial_run(&world);

    let logs = world.withy("logs last api").exits(0).stdout;

    for part in ["Do the work.", "tee api.txt", "route-42", "Mind the new index."] {
        assert_contains(&logs, part);
    }
}

#[test]
fn diff_gives_a_patch_that_git_applies() {
    let world = World::new();
    partial_run(&world);

    for (command, added) in [("diff last", "A  api.txt"), ("diff last web", "A  web.txt")] {
        world.home.write("patch", world.withy(command).exits(0).stdout);
        let status = world.repo.sh("git reset -q --hard; git apply --index ~/patch; git status -s");
        assert_eq!(status, added);
    }
}

#[test]
fn fetch_brings_back_a_result_that_was_deleted() {
    let world = World::new();
    let run = partial_run(&world);
    world.repo.git(&format!("branch -D {}", run.branch()));
    for task in ["api", "web"] {
        world.repo.git(&format!("update-ref -d {}", string(&run.task(task)["ref"])));
    }
    world.repo.sh("git reflog expire --expire=now --all; git gc -q --prune=now");

    world.withy("fetch last").exits(0);

    assert_eq!(run.landed("api.txt"), "route-42\n");
    assert_eq!(run.work("web", "web.txt"), "draft\n");
}

#[test]
fn a_run_is_found_by_id_by_prefix_or_as_the_last_from_anywhere_in_its_repository() {
    let mut world = World::new();
    let [older, newer] = ["a", "b"].map(|id| world.run(command(id, "true")).exits(0).id());
    let shared = older.chars().zip(newer.chars()).take_while(|(a, b)| a == b).count();
    let prefix: String = older.chars().take(shared + 1).collect();
    world.repo.git("worktree add ../linked");

    for folder in ["repo", "repo/deep/inside", "linked"] {
        world.enter(folder);
        for (name, id) in [(&*older, &older), (&prefix, &older), ("last", &newer)] {
            assert_eq!(&world.withy(&format!("status {name} --json")).id(), id);
        }
        assert_contains(world.withy("report").exits(0).stdout, &newer);
    }
}

#[test]
fn runs_lists_this_repositorys_runs_newest_first() {
    let mut world = World::new();
    let [older, newer] = ["true", "false"].map(|script| world.run(command("a", script)).id());
    world.new_repo("other", "");
    let elsewhere = world.run(command("a", "true")).id();
    world.enter("repo");

    let list = world.withy("runs").exits(0).stdout;

    let row = |id: &str| list.lines().enumerate().find(|(_, line)| line.contains(id)).unwrap();
    assert!(row(&newer).0 < row(&older).0, "{list}");
    assert_contains(row(&newer).1, "failed");
    assert_contains(row(&older).1, "succeeded");
    assert_lacks(&list, &elsewhere);
    assert_contains(world.withy("runs --json").json(), &older);
    assert_eq!(world.withy("status --json").id(), newer);
}

#[test]
fn base_and_branch_choose_where_a_run_starts_and_ends() {
    let world = World::new();
    world.repo.commit(&[("later", "")]);
    let flags = ["--base", "HEAD~", "--branch", "feature/export", "--json"];

    world.run_with(command("a", "touch a"), &flags).exits(0);

    assert_eq!(world.repo.files("feature/export"), ["README.md", "a"]);
}

#[test]
fn a_dry_run_shows_the_plan_and_starts_nothing() {
    let world = World::new();

    let shown = world.run_with(world.agent("backend", []), &["--dry-run"]).exits(0);

    assert_contains(shown.stdout, "backend");
    assert_eq!(world.repo.refs(), ["refs/heads/main"]);
    world.withy("status").exits(2);
}

#[test]
fn flags_beat_the_plan_which_beats_the_project_which_beats_the_user() {
    let world = World::new();
    let plain = plan([command("a", "touch a")]).without_repairs();
    let verdict = |plan: &Plan, flags: &[&str]| string(&world.run_with(plan, flags)["summary"]);

    world.home.write(".config/withy/config.toml", "check = 'exit 11'");
    assert_contains(verdict(&plain, &["--json"]), "code 11");
    world.repo.commit(&[(".withy/config.toml", "check = 'exit 12'")]);
    assert_contains(verdict(&plain, &["--json"]), "code 12");
    let own = plain.check("exit 13");
    assert_contains(verdict(&own, &["--json"]), "code 13");
    assert_contains(verdict(&own, &["--json", "--check", "exit 14"]), "code 14");
}

#[test]
fn a_plan_saved_on_windows_runs() {
    let world = World::new();

    let run = world.run("\u{feff}[[task]]\r\nid = 'a'\r\nrun = '''\r\ntouch a\r\ntouch b'''\r\n");

    assert_eq!(run.exits(0).files(), ["README.md", "a", "b"]);
}
