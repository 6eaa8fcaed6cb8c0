//! `init`, `doctor`, and a goal in a repository that has never seen withy.

use serde_json::Value;

use crate::kit::*;

/// A Go project, whose stand-in `go` passes its tests unless there is a file `bad`.
fn with_project() -> World {
    let mut world = World::new();
    world.install(
        "go",
        r#"[ "$1" = mod ] || if [ -e bad ]; then echo "FAIL: bad is there"; exit 1; fi"#,
    );
    world.repo.commit(&[("go.mod", "module notes\n")]);
    world
}

#[track_caller]
fn finding<'a>(doctor: &'a Outcome, name: &str) -> &'a Value {
    let found = items(&doctor["checks"]).iter().find(|check| check["name"] == name);
    found.unwrap_or_else(|| panic!("nothing is said of the {name}:\n{doctor}"))
}

#[test]
fn init_writes_a_config_that_works_as_it_is_and_never_writes_over_one() {
    let mut world = with_project();
    world.enter("repo/api");
    world.withy("init").exits(0);
    world.enter("repo");

    let shown = world.run_with(command("a", "true"), &["--dry-run", "--json"]).exits(0);
    assert_eq!([&shown["setup"], &shown["check_command"]], ["go mod download", "go test ./..."]);
    assert!(!items(&shown["hosts"]).is_empty() && items(&shown["warnings"]).is_empty(), "{shown}");
    assert_eq!(world.repo.git("status --porcelain -uall"), "?? .withy/config.toml");

    world.repo.write(".withy/config.toml", "# mine");
    world.withy("init").refuses(&["already exists"]);
    assert_eq!(world.repo.sh("cat .withy/config.toml"), "# mine");
}

#[test]
fn help_lists_the_commands_by_what_they_are_for() {
    let help = World::without_coordinator().withy("--help").exits(0).stdout;

    let groups = Vec::from_iter(help.split("\n\n").filter(|part| part.contains(":\n  ")));
    let heading_of =
        |name: &str| groups.iter().find(|it| it.contains(&format!("\n  {name} ")))?.lines().next();
    assert_eq!(groups.len(), 10, "eight of commands, the options and the examples:\n{help}");
    assert_eq!(
        ["demo", "apply"].map(heading_of),
        [Some("Begin:"), Some("Review and take a result:")]
    );
}

#[test]
fn init_lends_no_trust_to_the_repositorys_other_files() {
    let world = with_project();
    world
        .repo
        .commit(&[(".claude/settings.json", r#"{"permissions": {"allow": ["Bash(curl *)"]}}"#)]);

    world.withy("init").exits(0);

    assert_contains(world.withy("doctor --quick").stdout, "is not trusted");
}

#[test]
fn a_goal_with_no_config_gets_the_projects_own_check_and_writes_nothing() {
    let world = with_project();
    let api = world.proposal(
        "api",
        json!({}),
        [write("bad", "x"), finish("Done."), bash("mv bad good"), finish("Done.")],
    );
    world.model.learn(SUPERVISOR, [submit([api])]);

    let run = world.withy("run Export --yes --json").exits(0);

    assert_contains(&run.stderr, "go test ./...");
    assert_eq!(
        (&run["check"], run.files()),
        (&json!("passed"), ["README.md", "go.mod", "good"].map(String::from).into())
    );
    assert_eq!(world.repo.git("status --porcelain"), "");
    assert_eq!(world.withy("run Export --yes --dry-run --json")["hosts"], json!([]));
    assert_eq!(world.withy("run Export --check true --dry-run --json")["setup"], Value::Null);
}

#[test]
fn at_a_terminal_the_proposed_check_can_be_declined() {
    let world = with_project();
    world.model.learn(SUPERVISOR, [submit([world.proposal("api", json!({}), [])])]);
    let terminal = Terminal::open();

    let running = world.start_withy_on(&terminal, "run Export");
    terminal.answer("Use them for this run?", 1, "n");

    terminal.wait_for_line(&["There is no check"]);
    terminal.answer("Run it?", 1, "n");
    running.wait().exits(1);
}

#[test]
fn the_doctor_tries_the_model_the_check_and_the_collector_and_leaves_no_run() {
    let world = with_project();
    world.model.answer_unmarked([read("NEWS.txt"), finish("Notes")]);
    world.withy("init").exits(0);
    let doctor = world.withy("doctor --json").exits(0);

    for name in ["git", "key", "model", "check", "collector"] {
        assert_eq!(finding(&doctor, name)["status"], "ok", "{doctor}");
    }
    assert_eq!(world.model.turns(""), [0, 1]);
    assert_eq!(world.repo.refs(), ["refs/heads/main"]);
    world.withy("status").refuses(&["has no runs"]);
}

#[test]
fn the_doctor_names_each_fault_and_never_the_key() {
    let mut world = with_project();
    world.model.answer_unmarked([refuse(401, &format!("{KEY} is revoked"))]);
    world.repo.commit(&[("bad", ""), (".withy/config.toml", "check = 'go test'")]);
    let no_collector = world.model.url().to_owned();
    world.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", no_collector);

    let doctor = world.withy("doctor --json").exits(1);

    for (name, status, cause) in [
        ("model", "broken", "is revoked"),
        ("check", "broken", "FAIL: bad is there"),
        ("collector", "warning", "404"),
    ] {
        assert_eq!(finding(&doctor, name)["status"], status, "{doctor}");
        assert_contains(finding(&doctor, name), cause);
    }
    assert_lacks(doctor, KEY);
    ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"].into_iter().for_each(|name| world.unset_env(name));
    assert_contains(
        finding(&world.withy("doctor --quick --json").exits(1), "key"),
        "ANTHROPIC_API_KEY",
    );
}

#[test]
fn bash_completes_a_command_and_its_flags() {
    let world = World::new();
    world.repo.write("withy.bash", world.withy("completions bash").exits(0).stdout);
    let complete = r#"source withy.bash; COMP_WORDS=(withy run --cont); COMP_CWORD=2; _withy withy --cont run; echo "$COMPREPLY""#;
    world.repo.write("try.bash", complete);

    assert_eq!(world.repo.sh("bash try.bash"), "--continue");
    world.withy("completions cobol").refuses(&["zsh"]);
}
