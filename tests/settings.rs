//! The settings of the sandbox, the rules and the hooks: where they come from, what needs trust, and `doctor`.

use crate::kit::*;

const SETTINGS: &str = ".claude/settings.json";
const SCRIPT: &str = ".claude/hooks/stop.sh";

/// A world whose repository has a deny rule, as many allow rules as real ones do, and a hook.
fn team() -> World {
    let world = World::new();
    let allow: Vec<_> = (0..150).map(|number| format!("Bash(tool-{number} *)")).collect();
    let hook =
        json!({"type": "command", "command": format!("sh \"$CLAUDE_PROJECT_DIR\"/{SCRIPT}")});
    let settings = json!({
        "permissions": {"deny": ["Bash(terraform *)"], "allow": allow},
        "hooks": {"Stop": [{"hooks": [hook]}]},
    });
    world.repo.commit(&[(SETTINGS, &settings.to_string()), (SCRIPT, "exit 0\n")]);
    world
}

/// How many rules and trusted hooks `doctor` finds in force.
fn in_force(world: &World) -> (usize, usize) {
    let doctor = world.withy("doctor --quick --json").exits(0);
    let trusted = items(&doctor["hooks"]).iter().filter(|hook| hook["can_only_object"] == false);
    (items(&doctor["permissions"]["rules"]).len(), trusted.count())
}

#[test]
fn an_untrusted_project_only_narrows_and_the_warning_is_one_line() {
    let world = team();

    let shown = world.run_with(command("a", "true"), &["--dry-run"]).exits(0);

    assert_contains(&shown.stdout, "Bash(terraform *)");
    assert_lacks(&shown, "tool-1");
    assert_contains(
        &shown.stderr,
        "ignored permissions.allow in .claude/settings.json, and its hooks",
    );
    assert_eq!(shown.stderr.lines().count(), 1);
}

#[test]
fn trust_ends_when_a_hooks_script_changes() {
    let world = team();
    assert_eq!(in_force(&world), (1, 0));

    world.run_with(command("a", "true"), &["--trust"]).exits(0);
    assert_eq!(in_force(&world), (151, 1));
    assert_contains(world.withy("doctor --quick"), ".claude/settings.json (trusted)");

    world.repo.write(SCRIPT, "exit 2\n");
    assert_eq!(in_force(&world), (1, 0));
}

#[test]
fn a_terminal_is_asked_even_about_many_rules() {
    let world = team();
    let terminal = Terminal::open();

    let run = world.start_on(&terminal, command("a", "true"));
    terminal.wait_for_line(&["and 140 more"]);
    terminal.wait_for_line(&["[y/N]"]);
    terminal.type_line("y");

    run.wait().exits(0);
    assert_eq!(in_force(&world), (151, 1));
}

#[test]
fn a_run_does_not_go_on_with_a_script_that_nobody_agreed_to() {
    let world = team();
    let task = world.agent("a", [write("a.txt", "a"), finish("Done."), finish("Done.")]);
    world.run_with(task, &["--trust", "--max-tokens", "1"]).exits(3);
    world.repo.write(SCRIPT, "true\n");

    world.withy("resume --max-tokens 1000000").refuses(&["hooks", "--trust"]);

    world.withy("resume --max-tokens 1000000 --trust").exits(0);
}

#[test]
fn broken_settings_stop_a_run_and_fail_the_doctor() {
    let world = World::new();
    world.repo.write(SETTINGS, "{\n\"permissions\": {\"deny\": [\"Edit\",]}}");

    world.run(command("a", "true")).refuses(&["settings.json:2:", "invalid JSON"]);

    assert_contains(world.withy("doctor --quick").exits(1).stdout, "settings.json:2:");
}

#[test]
fn the_sandbox_is_off_only_by_the_users_word_and_a_warning_says_so() {
    let world = World::new();
    world.repo.commit(&[(".withy/config.toml", "sandbox.enabled = false")]);
    world.home.write("private", "canary\n");
    let private = world.home.path.join("private");
    let peek = || command("a", format!("cat {private:?} > seen || true"));

    let confined = world.run(peek()).exits(0);
    assert_eq!(confined.landed("seen"), "");
    assert_contains(&confined["warnings"], "ignored sandbox.enabled in .withy/config.toml");

    let free = world.run_with(peek(), &["--json", "--no-sandbox"]).exits(0);
    assert_eq!(free.landed("seen"), "canary\n");
    assert_contains(&free["warnings"], "the sandbox is off");
}

#[test]
fn the_scripted_demo_needs_no_approval_without_a_sandbox() {
    let world = World::new();

    let demo = world.withy("demo --no-sandbox --json").exits(0);

    let warnings = items(&demo["tasks"]).iter().flat_map(|task| items(&task["warnings"]));
    warnings.for_each(|warning| assert_lacks(warning, "denied"));
    assert_contains(&demo["warnings"], "the sandbox is off");
}
