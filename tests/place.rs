//! What agents and the supervisor are told of where they work, and what they can do there.

use crate::kit::*;

fn writer(world: &World, id: &str) -> serde_json::Value {
    world.proposal(id, json!({}), [write(id, "canary-line"), finish("Done.")])
}

#[test]
fn an_agent_is_told_of_its_place_and_warned_once_before_its_turns_run_out() {
    let world = World::new();
    let replies = (0..9).map(|n| write(&format!("f{n}"), "x")).chain([finish("Done.")]);

    world
        .run(
            plan([world.agent("a", replies)])
                .with("setup = 'mkdir made; touch made/f'\nlimits.max_turns = 10"),
        )
        .exits(0);

    for part in
        ["`mkdir made; touch made/f`", "made/", "network", "$WITHY_PORT", "10 turns and 30 minutes"]
    {
        assert_contains(world.model.told("a", 0), part);
    }
    assert_contains(world.model.told("a", 8), "You have 2 turns left.");
    assert_lacks(world.model.told("a", 9), "left.");
}

#[test]
fn an_agent_is_warned_before_its_time_runs_out() {
    let world = World::new();
    let poll = || {
        Step::with(|request| {
            if request.news().contains("left.") {
                finish("Half done.")
            } else {
                bash(format!("sleep 0.3; echo {} > f", request.turn()))
            }
        })
    };

    let run = world
        .run(plan([world.agent("a", (0..80).map(|_| poll()))]).with("limits.timeout = '12s'"))
        .exits(0);

    assert_eq!(run.task("a")["summary"], "Half done.");
}

#[test]
fn the_supervisor_has_a_map_and_commands_and_setup_runs_only_before_its_first() {
    let world = World::new();
    world.repo.commit(&[
        ("billing/invoices/tax.py", ""),
        (".withy/config.toml", "setup = 'echo made > by-setup'"),
    ]);
    let question = call("AskUser", json!({"question": "CSV or JSON?"}));
    let replies = [
        read("by-setup").and(question),
        bash("cat by-setup; touch sly"),
        submit([writer(&world, "a")]),
    ];
    world.model.learn(SUPERVISOR, replies);

    let run = world.withy("run Export --yes --json").exits(0);

    assert_contains(world.model.told(SUPERVISOR, 0), "./billing/invoices: tax.py");
    assert_contains(world.model.told(SUPERVISOR, 1), "does not exist");
    assert_contains(world.model.told(SUPERVISOR, 1), "No answer came");
    assert_contains(world.model.told(SUPERVISOR, 2), "made\n");
    assert!(!run.files().contains(&"sly".to_owned()));
}

#[test]
fn feedback_comes_with_the_diff_so_far_and_with_no_tables_of_costs() {
    let world = World::new();
    world.model.learn(SUPERVISOR, [submit([writer(&world, "a")])]);
    let first = world.withy("run Export --yes --json").exits(0);
    world.model.learn(SUPERVISOR, [submit([writer(&world, "b")])]);

    world.withy(&format!("run More --continue {} --yes --json", first.id())).exits(0);

    let brief = world.model.requests(SUPERVISOR).last().unwrap().news();
    assert_contains(&brief, "> +canary-line");
    assert_lacks(&brief, "cache read");
}

#[test]
fn a_plan_that_is_answered_in_words_is_made_again() {
    let world = World::new();
    let plans = ["first", "second", "third"].map(|id| submit([writer(&world, id)]));
    world.model.learn(SUPERVISOR, plans);
    let terminal = Terminal::open();

    world.withy("run Export").exits(3);
    world.withy_with(&["steer", "last", "supervisor", "Use one task."]).exits(0);
    let running = world.start_withy_on(&terminal, "resume");
    terminal.answer("Run it?", 1, "Call it Third");
    terminal.answer("Run it?", 2, "y");

    running.wait().exits(0);
    assert_eq!(world.withy("status --json").ids("tasks"), ["third"]);
    assert_contains(world.model.told(SUPERVISOR, 1), "Use one task.");
    assert_contains(world.model.told(SUPERVISOR, 2), "Call it Third");
}

#[test]
fn pictures_are_attached_to_the_report_and_never_land_or_follow_a_link() {
    let world = World::new();
    let save = r"mkdir .git/pictures; printf '\211PNG' | tee secret > '.git/pictures/my page.png'; ln -s ../../secret .git/pictures/link.png";

    let run = world.run(world.agent("a", [bash(save), finish("Done.")])).exits(0);
    let folder = world.state().join("saved");
    world.withy(&format!("report --pictures {}", folder.display())).exits(0);

    assert_eq!(run.task("a")["pictures"], json!(["my-page.png"]));
    assert_eq!(std::fs::read(folder.join("a-my-page.png")).unwrap(), b"\x89PNG");
    assert_eq!(run.files(), ["README.md", "secret"]);
}

#[test]
fn reads_go_on_after_a_red_command_and_a_parameter_is_taken_or_refused_by_name() {
    let world = World::new();
    world.repo.commit(&[("a.py", "above\nneedle\nbelow\n"), ("b.po", "needle\nneedle\n")]);
    let grep = |mut input: serde_json::Value| {
        input["pattern"] = "needle".into();
        call("Grep", input)
    };
    let cases = [
        (json!({"glob": "*.py", "-B": 1}), "a.py-1-above\na.py:2:needle"),
        (json!({"type": "py", "-A": 1, "-n": false}), "a.py:needle\na.py-below"),
        (json!({"output_mode": "count"}), "a.py:1\nb.po:2"),
        (json!({"output_mode": "files_with_matches", "glob": "!*.py"}), "b.po"),
        (json!({"offset": 1, "head_limit": 1}), "b.po:1:needle\n[Cut after 1"),
        (json!({"-o": true}), "Bad arguments: it takes no `-o`"),
    ];
    let red = call("Bash", json!({"command": "make test", "description": "Run the tests"}))
        .and(read("README.md"))
        .and(write("f", "x"));
    let replies = cases.iter().map(|(input, _)| grep(input.clone())).chain([red, finish("Done.")]);

    world.run(world.agent("a", replies)).exits(0).has("a", "unchanged");

    for (turn, (_, found)) in (1..).zip(&cases) {
        assert!(world.model.told("a", turn).starts_with(found), "{}", world.model.told("a", turn));
    }
    assert_contains(world.model.told("a", cases.len() + 1), "A sample.");
}
