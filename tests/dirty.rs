//! `--include-dirty`: a run that starts from the user's uncommitted edits.

use crate::kit::*;

/// Runs a plan from the edits, and asserts that only objects and refs were added to the repository.
#[track_caller]
fn run_dirty(world: &World, plan: impl std::fmt::Display) -> Outcome {
    let theirs = || {
        let mut files = world.repo.contents();
        files.retain(|path, _| {
            !path.starts_with(".git/objects") && !path.iter().any(|name| name == "withy")
        });
        files
    };
    let before = theirs();
    let run = world.run_with(plan, &["--json", "--include-dirty"]).exits(0);
    assert_eq!(theirs(), before);
    run
}

fn touch() -> Task {
    command("a", "touch a")
}

#[test]
fn an_agent_sees_every_kind_of_edit_and_the_checkout_stays_as_it_was() {
    let world = World::new();
    let head = world.repo.commit(&[(".gitignore", "*.log\n"), ("gone", ""), ("swap", "")]);
    world.repo.sh(
        "echo old >> README.md; git stash -q
         echo staged > both; git add both; echo edited > both; echo meant > intent; git add -N intent
         rm gone swap; mkdir swap; touch swap/inner debug.log 'né w'; echo 'def unsaved()' >> README.md",
    );

    let run = run_dirty(&world, world.agent("a", [read("README.md"), finish("Read it.")]));

    assert_contains(world.model.told("a", 1), "def unsaved()");
    assert_eq!(run.files(), [".gitignore", "README.md", "both", "intent", "né w", "swap/inner"]);
    assert_eq!([run.landed("both"), run.landed("intent")], ["edited\n", "meant\n"]);
    let made = world.repo.git(&format!("log -1 --format=%P,%an {}", string(&run["base"])));
    assert_eq!(made, format!("{head},Ada Tester"));
    assert_lacks(&run["warnings"], "will not see");
}

#[test]
fn without_the_flag_the_warning_suggests_it() {
    let world = World::new();
    world.repo.write("notes", "");

    assert_contains(&world.run(touch()).exits(0)["warnings"], "--include-dirty");
    world.run_with(touch(), &["--include-dirty", "--base", "main"]).refuses(&["--base"]);
}

#[test]
fn an_untracked_plan_and_its_script_leave_the_checkout_clean() {
    let world = World::new();
    world
        .repo
        .write("plans/p.toml", "[[task]]\nid = 'a'\nprompt = 'Look.'\nmodel = 'script/s.toml'");
    let reply = "[[a]]\ncalls = [{ tool = 'Finish', ok = true, summary = 'Looked.' }]";
    world.repo.write("plans/s.toml", reply);

    let run = world.withy("run plans/p.toml --json --include-dirty").exits(0);

    assert_eq!(run["base"], world.repo.head());
}

#[test]
fn a_dry_run_commits_nothing() {
    let world = World::new();
    world.repo.write("notes", "unsaved");
    let before = world.repo.contents();

    let shown = world.run_with(touch(), &["--include-dirty", "--dry-run"]).exits(0);

    assert_contains(&shown.stdout, "with your uncommitted changes");
    assert_eq!(world.repo.contents(), before);
}

#[test]
fn a_split_index_gets_no_new_part() {
    let world = World::new();
    world.repo.sh("git config core.splitIndex true; git update-index --split-index; touch b c d");

    assert_eq!(run_dirty(&world, touch()).files(), ["README.md", "a", "b", "c", "d"]);
}

#[test]
fn a_sparse_checkout_loses_no_file() {
    let world = World::new();
    world.repo.commit(&[("near/x", ""), ("far/y", "")]);
    world
        .repo
        .sh("git sparse-checkout set --sparse-index near; echo 1 > near/x; mkdir far; touch far/z");

    let run = run_dirty(&world, touch());

    assert_eq!(run.files(), ["README.md", "a", "far/y", "far/z", "near/x"]);
    assert_eq!(run.landed("near/x"), "1\n");
}

#[test]
fn an_unfinished_merge_is_taken_as_it_is_and_named() {
    let world = World::new();
    world.repo.git("switch -qc side");
    world.repo.commit(&[("README.md", "theirs\n")]);
    world.repo.git("switch -q main");
    world.repo.commit(&[("README.md", "ours\n")]);
    world.repo.sh("git merge side || true");

    let run = run_dirty(&world, touch());

    assert_contains(&run["warnings"], "unresolved conflicts in README.md");
    assert_eq!(run.landed("README.md"), world.repo.sh("cat README.md") + "\n");
}

#[test]
fn other_repositories_in_the_checkout_stay_out_and_are_named() {
    let world = World::new();
    world.repo.sh(
        "git clone -q . ../origin; git -c protocol.file.allow=always submodule add -q ../origin module
         git commit -qm 'Add a module'; echo edit >> module/README.md; git clone -q . copy; git init -q empty",
    );

    let run = run_dirty(&world, touch());

    assert_eq!(run["base"], world.repo.head());
    assert_contains(&run["warnings"], "module, copy/, empty/");
}

#[test]
fn a_large_checkout_is_told_of_its_edits_though_the_run_does_not_wait_for_that() {
    let world = World::new();
    // Long names make its index as large as that of many more files.
    let folder = ["x".repeat(250).as_str(); 3].join("/");
    world.repo.sh(&format!("mkdir -p {folder}; (cd {folder}; seq 2700 | xargs touch); git add ."));
    world.repo.commit(&[("edited", "old")]);
    world.repo.write("edited", "new");

    let run = world.run(command("a", "touch a")).exits(0);

    assert_contains(&run.stderr, "uncommitted changes to edited");
    assert_lacks(&run["warnings"], "uncommitted");
}
