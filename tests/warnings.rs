//! Conflicts that are foreseen.

use crate::kit::*;

const NOTICE: &str = "has also changed";

/// An agent that edits `f`, waits at the gate, edits it twice more, and finishes.
fn editor(world: &World, id: &str, gate: &Gate) -> Task {
    let edit = || bash(format!("echo {id} | tee -a f >> {id}"));
    world.agent(id, [edit(), edit().behind(gate), edit(), finish("Done.")])
}

/// The lines about other tasks' changes in an agent's whole transcript.
fn notices(world: &World, id: &str) -> Vec<String> {
    let told: Vec<_> = world.model.requests(id).iter().map(Request::news).collect();
    let lines = told.iter().flat_map(|news| news.lines());
    lines.filter(|line| line.contains(NOTICE)).map(str::to_owned).collect()
}

fn notice_of(rival: &str) -> String {
    format!("The task `{rival}` {NOTICE} f, in a way that conflicts with your changes.")
}

#[test]
fn agents_that_would_conflict_are_each_told_once_and_so_is_the_user() {
    let world = World::new();
    let gate = world.gate();
    let tasks = ["a", "b"].map(|id| editor(&world, id, &gate));
    let running = world.start(plan(tasks).without_repairs());

    let warning = "`a` and `b` have made changes that conflict, in f";
    until("the user was warned", || running.stderr().contains(warning));
    gate.wait_for(2).open();

    let run = running.wait().exits(1);
    assert_eq!(notices(&world, "a"), [notice_of("b")]);
    assert_eq!(notices(&world, "b"), [notice_of("a")]);
    assert_eq!(string(&run["warnings"]).matches(warning).count(), 1);
}

#[test]
fn an_agent_is_told_of_a_conflict_with_work_that_has_landed_or_is_held() {
    for (check, status) in [("true", "merged"), ("test ! -e f", "held")] {
        let world = World::new();
        let (start, warned) = (world.gate(), world.gate());
        let script = [
            write("f", "late").behind(&start),
            write("other", "").behind(&warned),
            finish("Done."),
        ];
        let tasks = [command("early", "echo early > f"), world.agent("late", script)];
        let running = world.start(plan(tasks).check(check).without_repairs());
        world.wait_for_task("early", status);
        start.open();
        until("the user was warned", || running.stderr().contains("changes that conflict"));
        warned.open();

        running.wait().exits(1);
        assert_eq!(notices(&world, "late"), [notice_of("early")]);
    }
}

#[test]
fn changes_to_one_file_that_merge_cause_no_warning() {
    let world = World::new();
    world.repo.commit(&[("f", "1\n2\n3\n4\n5\n")]);
    let gate = world.gate();
    let tasks = [("one", 1), ("five", 5)].map(|(id, line)| {
        let edit = bash(format!("sed s/{line}/{id}/ f > new; mv new f"));
        world.agent(id, [edit, write(id, "").behind(&gate), finish("Done.")])
    });
    let running = world.start(plan(tasks).check("true"));
    gate.wait_for(2).open();

    let run = running.wait().exits(0);

    assert_eq!(run["warnings"], json!([]));
    assert_eq!([notices(&world, "one"), notices(&world, "five")].concat(), [""; 0]);
}

#[test]
fn tasks_that_cannot_run_together_may_have_the_same_writes() {
    let task = |id| command(id, "true").with("writes = ['api/**']");

    let run = World::new().run(plan([task("a"), task("b").after("a")]).check("true")).exits(0);

    assert_eq!(run["warnings"], json!([]));
}
