//! An agent takes in the work that other tasks have finished.

use crate::kit::*;

fn integrate() -> Step {
    call("Integrate", json!({}))
}

#[test]
fn an_agent_is_told_of_finished_work_and_gets_that_alone_under_its_own_changes() {
    let world = World::new();
    let (api, web, draft) = (world.gate(), world.gate(), world.gate());
    let replies = [
        bash(format!("echo 1 > web; {web}")),
        integrate().and(bash("touch skipped")),
        bash("ls; git status --short; cp api web"),
        integrate(),
        finish("Done."),
    ];
    let tasks = [
        command("api", format!("{api}; echo 2 > api")),
        world.agent("draft", [write("unfinished", "x"), bash(&draft), finish("Done.")]),
        world.agent("web", replies).with("writes = ['web']"),
    ];

    let running = world.start(plan(tasks).check("test ! -e api || cmp api web").without_repairs());
    web.wait_for(1);
    draft.wait_for(1);
    api.open();
    world.wait_for_task("api", "held");
    web.open();
    world.wait_for_task("web", "merged");
    draft.open();
    let run = running.wait().exits(0);

    assert_contains(world.model.told("web", 1), "call Integrate");
    assert_contains(world.model.told("web", 2), "- api: api");
    assert_contains(world.model.told("web", 3), "README.md\napi\nweb\n?? web\n");
    assert_contains(world.model.told("web", 4), "No other task has finished");
    assert_eq!(run.task("web")["files"], json!(["web"]));
}

#[test]
fn work_that_took_in_a_part_which_never_lands_goes_back_to_its_agent_for_free() {
    for repairs in [0, 2] {
        let world = World::new();
        let gate = world.gate();
        let replies =
            [bash(&gate), integrate(), write("web", "x"), finish("1"), finish("2"), finish("3")];
        let tasks = [command("api", "touch bad"), world.agent("web", replies)];

        let running =
            world.start(plan(tasks).check("! ls bad").with(&format!("limits.repairs = {repairs}")));
        world.wait_for_task("api", "held");
        gate.open();
        let run = running.wait().exits(1).has("api", "check_failed");

        assert_contains(
            world.model.everything_from("web"),
            "it merged in the work of `api`, which did not land",
        );
        assert_eq!(run.files(), ["README.md", "web"]);
    }
}

#[test]
fn a_conflict_with_the_work_that_was_taken_in_is_the_agents_to_resolve() {
    let world = World::new();
    let (first, second) = (world.gate(), world.gate());
    let replies = [
        bash(format!("echo web > f; {second}")),
        integrate(),
        finish("1"),
        bash("printf 'api\\nweb\\n' > f"),
        finish("2"),
    ];

    let running = world.start(plan([
        command("api", format!("{first}; echo api > f")),
        world.agent("web", replies),
    ]));
    second.wait_for(1);
    first.open();
    world.wait_for_task("api", "merged");
    second.open();

    assert_eq!(running.wait().exits(0).landed("f"), "api\nweb\n");
    assert_contains(world.model.told("web", 2), "Git's account of the conflicts");
    assert_contains(world.model.told("web", 3), "Repair 1");
}

#[test]
fn an_outside_agent_gets_the_others_work_when_it_first_finishes() {
    let world = World::new();
    let (first, second) = (world.gate(), world.gate());
    let script = format!("{second}; cat > brief; cat api > web || echo none > web");
    let tasks = [
        command("api", format!("{first}; echo 2 > api")),
        Task::prompt("web", "Do it.").with("agent = 'mine'"),
    ];

    let running = world
        .start(plan(tasks).with(&format!("agents.mine.command = {}", json!(["sh", "-c", script]))));
    second.wait_for(1);
    first.open();
    world.wait_for_task("api", "merged");
    second.open();
    let run = running.wait().exits(0);

    assert_eq!((run.landed("web"), &run.task("web")["attempts"]), ("2\n".to_owned(), &json!(2)));
    assert_contains(run.landed("brief"), "# The other tasks' work");
}

#[test]
fn nothing_is_taken_in_while_a_file_would_be_lost_by_it() {
    let world = World::new();
    let (first, second) = (world.gate(), world.gate());
    let replies = [
        bash(format!("head -c 2000000 /dev/zero > large; {second}")),
        integrate(),
        bash("rm large; touch web"),
        finish("1"),
    ];
    let tasks = [command("api", format!("{first}; touch api")), world.agent("web", replies)];

    let running = world.start(plan(tasks).with("limits.max_file_mib = 1"));
    second.wait_for(1);
    first.open();
    world.wait_for_task("api", "merged");
    second.open();
    running.wait().exits(0);

    assert_contains(world.model.everything_from("web"), "over `limits.max_file_mib`: large");
}
