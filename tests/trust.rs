//! A repository's own `[services]` and `.worktreeinclude`, and the trust that they need.

use crate::kit::*;

const SERVICES: &str = "[services]\nup = 'echo DATABASE=from-the-project'\n";

/// A world whose repository asks for a service and for an ignored file.
fn asking() -> World {
    let world = World::new();
    world.repo.commit(&[
        (".withy/config.toml", SERVICES),
        (".gitignore", ".env\nlocal/\n"),
        (".worktreeinclude", ".env\n"),
    ]);
    world.repo.write(".env", "from-the-file\n");
    world
}

fn probe() -> Task {
    command("a", "{ echo $DATABASE; cat .env; } > seen || true")
}

const BOTH: &str = "from-the-project\nfrom-the-file\n";
const NEITHER: &str = "\n";

#[test]
fn without_trust_the_settings_are_ignored_and_named() {
    let world = asking();

    let run = world.run(probe()).exits(0);

    assert_eq!(run.landed("seen"), NEITHER);
    for part in [".withy/config.toml", ".worktreeinclude", "--trust"] {
        assert_contains(&run["warnings"], part);
    }
    assert_lacks(&run, "[y/N]");
}

#[test]
fn trust_is_remembered_for_one_repository_until_its_settings_change() {
    let mut world = asking();
    let seen = |world: &World| world.run(probe()).exits(0).landed("seen");
    assert_eq!(world.run_with(probe(), &["--json", "--trust"]).exits(0).landed("seen"), BOTH);

    world.repo.write(".withy/config.toml", format!("parallel = 2\n{SERVICES}"));
    assert_eq!(seen(&world), BOTH);
    world.repo.write(".worktreeinclude", ".env\n*.pem\n");
    assert_eq!(seen(&world), NEITHER);
    world.repo.git("clone -q . ../clone");
    world.enter("clone");
    assert_eq!(seen(&world), NEITHER);
}

#[test]
fn the_users_own_services_need_no_trust() {
    let world = World::new();
    world.home.write(".config/withy/config.toml", "services.up = 'echo DATABASE=mine'");

    let run = world.run(probe()).exits(0);

    assert_eq!(run.landed("seen"), "mine\n");
    assert_lacks(run, "--trust");
}

#[test]
fn a_terminal_is_asked_and_the_default_is_no() {
    let world = asking();
    for (answer, seen) in [("", NEITHER), ("y", BOTH)] {
        let terminal = Terminal::open();
        let run = world.start_on(&terminal, probe());
        terminal.wait_for_line(&["echo DATABASE=from-the-project"]);
        terminal.wait_for_line(&["[y/N]"]);
        terminal.type_line(answer);
        run.wait().exits(0);
        assert_eq!(world.withy("status --json").landed("seen"), seen);
    }

    world.start_on(&Terminal::open(), probe()).wait().exits(0);
    assert_eq!(world.withy("status --json").landed("seen"), BOTH);
}

#[test]
fn a_dry_run_shows_what_would_run_and_remembers_nothing() {
    let world = asking();
    let plan = plan([probe().with("check = 'own-check'")]).with("setup = 'prepare'\nfix = 'tidy'");

    let shown = world.run_with(plan, &["--dry-run", "--trust"]).exits(0);

    for part in ["from-the-project", ".env", "prepare", "tidy", "own-check"] {
        assert_contains(&shown.stdout, part);
    }
    assert_eq!(world.run(probe()).exits(0).landed("seen"), NEITHER);
}

#[test]
fn only_files_that_are_both_listed_and_ignored_are_copied() {
    let world = asking();
    world.repo.write(".worktreeinclude", "\u{feff}.env\r\nlocal/\r\n!*.log\r\nnotes\r\n");
    world.repo.sh("mkdir -p local/deep new; touch notes new/draft local/big.log; echo 2 > new/.env
         echo 'echo ran' > local/deep/tool; chmod +x local/deep/tool; mkfifo local/pipe
         ln -s ../README.md local/link; ln -s .. local/up; ln -s gone local/dangling");
    let script = "find . -name .git -prune -o -type f -print | LC_ALL=C sort | grep -v -e '^./[.R]' -e seen > seen
                  local/deep/tool >> seen; cat local/link >> seen";

    let run = world.run_with(command("a", script), &["--json", "--trust"]).exits(0);

    assert_eq!(run.landed("seen"), "./local/deep/tool\n./local/link\n./new/.env\nran\nA sample.\n");
    assert_eq!(run.task("a")["files"], json!(["seen"]));
}

#[test]
fn resume_reads_the_files_again() {
    let world = asking();
    let gate = world.gate();
    let tasks = [command("first", &gate), probe().after("first")];
    let running = world.start(plan(tasks));
    gate.wait_for(1);
    running.stop(Signal::INT).exits(130);
    gate.open();

    let run = world.withy("resume --json --trust").exits(0);

    assert_eq!(run.landed("seen"), "\nfrom-the-file\n");
}

#[test]
fn a_list_that_names_too_much_is_refused() {
    let world = asking();
    world.repo.write(".worktreeinclude", "local/\n");
    world.repo.write("local/huge", "");
    let huge = std::fs::File::create(world.repo.path.join("local/huge")).unwrap();
    huge.set_len(65 << 20).unwrap();
    world.run_with(probe(), &["--trust"]).refuses(&[".worktreeinclude", "local/huge", "`setup`"]);

    huge.set_len(0).unwrap();
    (0..10_000).for_each(|n| world.repo.write(&format!("local/{n}"), ""));
    world.run(probe()).refuses(&["10,000 files", "`setup`"]);
}

#[test]
fn what_init_writes_counts_at_once_though_the_repositorys_other_files_do_not() {
    let world = World::new();
    world.repo.commit(&[("Cargo.toml", ""), (".claude/agents/a.md", "---\nmodel: opus\n---\n")]);
    let warnings = || world.run_with(command("a", "true"), &["--dry-run"]).exits(0).stderr;

    world.withy("init").exits(0);

    assert_contains(world.repo.sh("cat .withy/config.toml"), "\nsandbox.hosts");
    assert_contains(warnings(), "ignored model in .claude/agents");
    assert_lacks(warnings(), "sandbox.hosts");
    world.repo.sh("echo 'parallel = 9' >> .withy/config.toml");
    assert_contains(warnings(), "ignored sandbox.hosts, parallel");
}
