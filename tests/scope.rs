//! A write outside `writes` is a request, and an agent that waits for an answer gives up its worker.

use crate::kit::*;

const WAIT: &str = "permissions.wait = true";

fn request(world: &World) -> String {
    until("a request", || !items(world.withy("inbox --json").json()).is_empty());
    string(&world.withy("inbox --json").json()[0]["id"])
}

#[test]
fn a_yes_widens_the_task_whether_a_tool_or_a_command_has_made_the_change() {
    for change in
        [write("locale/a [1].pot", "x"), bash("mkdir locale; printf x > 'locale/a [1].pot'")]
    {
        let world = World::new();
        let task = world.agent("a", [change, finish("Done.")]).with("writes = ['web/**']");

        let running = world.start(plan([task]).with(WAIT));
        world.withy(&format!("approve {}", request(&world))).exits(0);
        let run = running.wait().exits(0);

        assert_eq!(
            (run.landed("locale/a [1].pot"), world.model.turns("a").len()),
            ("x".to_owned(), 2)
        );
        assert_contains(&run.task("a")["warnings"], "let it change files outside its `writes`");
    }
}

#[test]
fn an_agent_that_waits_has_no_worker_and_its_call_is_made_once_after_a_restart_and_a_yes() {
    let mut world = World::new();
    let task = world.agent("a", [bash("echo once | tee -a f"), finish("Done.")]);
    let plan = plan([task, command("b", "touch b")])
        .with("parallel = 1\npermissions.ask = ['Bash(tee *)']");

    let running = world.start(plan.with(WAIT));
    world.wait_for_task("b", "merged");
    world.wait_for_task("a", "pending");
    until("its worker has gone", || {
        !world.processes().iter().any(|it| it.contains("serve worker"))
    });
    world.stop_coordinator(Signal::KILL);
    running.wait();
    world.start_coordinator();
    let resumed = world.start_withy("resume --json");
    let id = request(&world);
    world.wait_for_task("a", "pending");
    world.withy(&format!("approve {id}")).exits(0);

    assert_eq!(resumed.wait().exits(0).landed("f"), "once\n");
    assert_eq!(world.model.turns("a"), [0, 1]);
}

#[test]
fn with_nobody_there_the_supervisor_decides_for_its_own_plan_but_not_on_ci_or_settings() {
    let world = World::new();
    let replies = [
        write("docs/a", "x"),
        write(".github/workflows/ci.yml", "x"),
        write(".withy/config.toml", ""),
        bash("touch lock"),
        finish("Done."),
    ];
    world
        .model
        .learn(SUPERVISOR, [submit([world.proposal("a", json!({"writes": ["web/**"]}), replies)])]);

    let run = world.withy("run Export --yes --json").exits(0);

    assert_eq!(run.files(), ["README.md", "docs/a", "lock"]);
    assert_eq!(run.ids("helpers"), [SUPERVISOR, "a-scope-1", "a-scope-2", "last-review-1"]);
    assert_contains(&run.task("a")["warnings"], "the supervisor let it change");
}

#[test]
fn a_no_reaches_the_agent_with_its_reason_and_the_users_own_plan_stands() {
    let world = World::new();
    world.model.learn(TEST_REVIEWER, [review(false, "That is the docs task's.")]);
    let replies = || [write("docs/a", "x"), write("web/a", "x"), finish("Done.")];
    world.model.learn(
        SUPERVISOR,
        [submit([world.proposal("a", json!({"writes": ["web/**"]}), replies())])],
    );

    let of_goal = world.withy("run Export --yes --json").exits(0);
    let of_plan = world
        .run(
            plan([world.agent("b", replies()).with("writes = ['web/**']")])
                .with("limits.replans = 1"),
        )
        .exits(0);

    assert_contains(world.model.told("a", 1), "That is the docs task's.");
    assert_eq!([of_goal.files(), of_plan.files()], [["README.md", "web/a"]; 2]);
    assert!(of_plan.ids("helpers").is_empty());
}
