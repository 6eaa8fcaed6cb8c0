//! Rules about files, where it is a check or a command that would get round them.

use crate::kit::*;

#[test]
fn a_check_sees_a_denied_file_but_its_output_does_not_bring_it_to_the_agent() {
    for is_own in [false, true] {
        let world = World::new();
        world.repo.commit(&[("vault/rates.txt", "rate-canary\n")]);
        let check = "cat vault/rates.txt && echo mend-it && test ! -e broken";
        let agent = world.agent(
            "a",
            [
                bash("touch broken a"),
                finish("Done."),
                bash("rm broken; cat v*/*"),
                finish("Mended."),
            ],
        );
        let plan = match is_own {
            true => plan([agent.with(&format!("check = '{check}'"))]),
            false => plan([agent]).check(check),
        };

        let run = world.run(plan.with("permissions.deny = ['Read(./vault/**)']")).exits(0);

        assert_eq!(run.task("a")["files"], json!(["a"]));
        assert_contains(world.model.told("a", 2), "mend-it");
        assert_lacks(world.model.everything_from("a"), "rate-canary");
    }
}

#[test]
fn a_change_to_a_file_that_may_not_be_edited_is_sent_back() {
    let world = World::new();
    world.repo.commit(&[("gen/client", "v1\n")]);
    let script = [
        bash("touch a; cp README.md gen/client"),
        finish("Done."),
        bash("git checkout gen"),
        finish("Undone."),
    ];

    let run =
        world.run(plan([world.agent("a", script)]).with("permissions.deny = ['Edit(./gen/**)']"));

    assert_eq!(run.exits(0).landed("gen/client"), "v1\n");
    assert_contains(world.model.told("a", 2), "Edit(./gen/**)");
}
