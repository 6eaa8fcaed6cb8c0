//! A change outlives its first run, and a goal need not be typed.

use crate::kit::*;

/// Runs a goal whose plan is one task, which writes the file `id`.
pub fn run_goal(world: &World, id: &str, arguments: &[&str]) -> Outcome {
    let task = world.proposal(id, json!({}), [write(id, "x"), finish("Done.")]);
    world.model.learn(SUPERVISOR, [submit([task])]);
    world.withy_with(&[&["run", "--yes", "--json"], arguments].concat())
}

#[test]
fn feedback_goes_on_from_the_branch_as_it_is_and_the_report_covers_all_of_it() {
    let world = World::new();
    let first = run_goal(&world, "notes", &["TICKET-7: add notes"]).exits(0);
    world.repo.git(&format!("switch -q {}", first.branch()));
    world.repo.commit(&[("mine", "x")]);
    world.repo.git("switch -q main");

    let second = run_goal(&world, "typo", &["Mend the typo", "--continue", "last"]).exits(0);

    assert_eq!(["notes", "mine", "typo"].map(|file| second.landed(file)), ["x"; 3]);
    assert_eq!(world.repo.show(&first.branch(), "typo"), "x");
    let report = world.withy("report --format markdown").exits(0);
    for part in ["TICKET-7", "Mend the typo", &first.id()] {
        assert_contains(&report, part);
    }
}

#[test]
fn a_goal_comes_from_a_file_as_an_editor_saves_it() {
    let world = World::new();
    world.home.write("ticket.md", "\u{feff}Add notes\r\n\r\nWith a title.\r\n");
    let file = world.home.path.join("ticket.md");
    let run = run_goal(&world, "notes", &["--goal-file", file.to_str().unwrap()]).exits(0);
    assert_eq!(run["goal"], "Add notes\n\nWith a title.");
    world.withy("run - --yes").refuses(&["goal"]);
}
