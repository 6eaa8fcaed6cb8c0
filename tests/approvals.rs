//! Tool calls that wait for a person, and rules that are listed, explained and added.

use crate::kit::*;

const ASK: &str = "permissions.ask = ['Bash(touch *)']";
const WAIT: &str = "permissions.wait = true";

fn toucher(world: &World, id: &str) -> Task {
    world.agent(id, [bash(format!("touch {id}")), finish("Done.")])
}

/// Waits for a task's request, and gives its id.
fn request_of(world: &World, task: &str) -> String {
    let mut id = None;
    until("a request", || {
        let inbox = world.withy("inbox --json").exits(0);
        let request = items(inbox.json()).iter().find(|request| request["task"] == task);
        id = request.map(|request| string(&request["id"]));
        id.is_some()
    });
    id.unwrap()
}

#[test]
fn with_nobody_to_ask_two_agents_are_denied_at_once_and_it_is_reported() {
    let world = World::new();

    let run = world.run(plan([toucher(&world, "a"), toucher(&world, "b")]).with(ASK)).exits(0);

    for task in ["a", "b"] {
        assert_eq!(run.task(task)["status"], "unchanged");
        assert_contains(&run.task(task)["warnings"], &format!("touch {task}"));
        assert_contains(world.model.told(task, 1), "nobody is there to approve it");
    }
}

#[test]
fn two_requests_wait_by_name_while_another_task_lands() {
    let mut world = World::new();
    world.set_env("LOGNAME", "ada");
    let tasks = [toucher(&world, "a"), toucher(&world, "b"), command("c", "touch c")];
    let running = world.start(plan(tasks).with(ASK).with(WAIT));
    until("a request", || running.stderr().contains("withy approve "));
    let (a, b) = (request_of(&world, "a"), request_of(&world, "b"));
    world.wait_for_task("c", "merged");
    until("the command to type", || running.stderr().contains(&format!("withy approve {b}")));
    assert_contains(world.withy("inbox"), "| touch b");

    world.withy(&format!("approve {a}")).exits(0);
    world.withy(&format!("deny {a}")).refuses(&["no open request"]);
    world.withy(&format!("deny {b} leave it be")).exits(0);

    running.wait().exits(0).has("a", "merged").has("b", "unchanged");
    assert_contains(world.model.told("b", 1), "leave it be");
    let audit = world.withy("audit --decision approved --json").exits(0);
    assert_eq!(audit["entries"][0]["answered_by"], "ada");
}

#[test]
fn an_approval_for_the_run_covers_the_same_call_by_a_later_task() {
    let world = World::new();
    let script = |id| [bash("touch same"), write(id, ""), finish("Done.")];
    let tasks = [world.agent("a", script("a")), world.agent("b", script("b")).after("a")];
    let running = world.start(plan(tasks).with(ASK).with(WAIT));

    world.withy(&format!("approve {} --for-run", request_of(&world, "a"))).exits(0);

    let run = running.wait().exits(0);
    assert_eq!(string(&run["summary"]).matches("1 approved, 0 denied").count(), 2, "{run}");
}

#[test]
fn a_request_that_nobody_answers_expires() {
    let world = World::new();
    let waiting = plan([toucher(&world, "a")]).with(ASK).with(WAIT);

    let run = world.run(waiting.with("permissions.expiry = '1s'")).exits(0).has("a", "unchanged");

    assert_contains(&run.task("a")["warnings"], "expired");
}

#[test]
fn requests_are_answered_at_the_terminal_one_after_another() {
    let (world, terminal) = (World::new(), Terminal::open());
    let script = [bash("touch a # \u{1b}[2K"), bash("touch b"), finish("Done.")];
    let running = world.start_on(&terminal, plan([world.agent("a", script)]).with(ASK));

    terminal.wait_for_line(&[r"| touch a # \u{1b}[2K"]);
    terminal.type_line("y");
    terminal.wait_for_line(&["| touch b"]);
    terminal.type_line("n one is enough");

    running.wait().exits(0);
    assert_contains(world.model.told("a", 2), "one is enough");
    let files = world.withy("status --json").files();
    assert!(files.contains(&"a".to_owned()) && !files.contains(&"b".to_owned()), "{files:?}");
}

#[test]
fn an_added_rule_binds_running_agents_and_later_ones() {
    let world = World::new();
    let gate = world.gate();
    let first = world.agent("a", [bash("true").behind(&gate), bash("touch a"), finish("Done.")]);
    let running = world.start(plan([first, toucher(&world, "b").after("a")]));
    gate.wait_for(1);

    world.withy("rules add deny Bash(touch:*)").exits(0);
    gate.open();

    running.wait().exits(0).has("a", "unchanged").has("b", "unchanged");
    assert_contains(world.withy("rules --run last"), "withy rules add");
    world.withy("rules add deny Bash(rm:*)").refuses(&["is not running"]);
}

#[test]
fn rules_are_listed_with_their_sources_and_explained() {
    let world = World::new();
    world.repo.commit(&[(".withy/config.toml", "permissions.deny = ['Read(./secrets/**)']")]);

    let rules = world.withy("rules --json").exits(0);
    let denied = world.withy("rules explain Read x/../secrets/key").exits(0);

    assert_eq!(rules.json()[0]["rule"], "Read(./secrets/**)");
    assert_contains(&rules.json()[0]["source"], ".withy/config.toml");
    assert!(
        denied.stdout.starts_with("deny: ") && denied.stdout.contains("secrets/**"),
        "{denied}"
    );
    assert_eq!(world.withy("rules explain Bash ls --json")["effect"], "allow");
}
