//! The files of `examples/` work as they are.

use std::path::Path;

use crate::kit::*;

const WORKFLOW: &str = include_str!("../examples/github-actions/withy.yml");

fn example(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name))
        .unwrap()
}

#[test]
fn the_plans_are_valid_and_draw_no_warning() {
    let world = World::new();
    for name in ["full-stack.toml", "migration.toml"] {
        let shown = world.run_with(example(name), &["--dry-run", "--json"]).exits(0);
        assert!(
            items(&shown["tasks"]).len() > 3 && items(&shown["warnings"]).is_empty(),
            "{shown}"
        );
    }
}

#[test]
fn the_loops_are_valid_once_they_are_trusted() {
    let world = World::new();
    for name in ["nightly-loop.toml", "fix-until-green.toml"] {
        world.repo.write(".withy/config.toml", example(name));
        let shown = world.run_with(command("a", "true"), &["--dry-run"]).exits(0);
        assert_contains(shown, "ignored loop");
    }
}

#[test]
fn the_workflows_commands_take_their_flags() {
    let world = World::new();
    let commands = WORKFLOW.lines().filter_map(|line| line.trim().strip_prefix("run: withy "));
    let commands = Vec::from_iter(commands);
    assert_eq!(commands.len(), 2);
    for line in commands {
        let line = line.replace("\"$URL\"", "https://example.com/acme/shop/issues/1");
        world.withy(&line).refuses(&["not an issue or pull request on a configured forge"]);
    }
}
