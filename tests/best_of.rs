//! Several tries at one goal, and how one is chosen.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::kit::suite::{checked, world};
use crate::kit::*;

/// An agent that runs the next of `scripts` in each try.
fn taking_turns(world: &World, scripts: &'static [&'static str]) -> Task {
    let next = AtomicUsize::new(0);
    world.agent(
        "a",
        [Step::with(move |_| bash(scripts[next.fetch_add(1, Ordering::Relaxed)])), finish("Done.")],
    )
}

#[test]
fn the_check_and_then_the_other_tries_tests_choose_and_another_can_be_taken() {
    let world = world(&[]);
    let task = taking_turns(
        &world,
        &[
            "echo 'N=1' > lib.sh; echo '. ./lib.sh; test $N = 1' > tests/test_n.sh",
            "echo 'N=1; M=2' > lib.sh; echo '. ./lib.sh; test $M = 2' > tests/test_m.sh",
            "echo SUM=0 > app.sh",
        ],
    );

    let run =
        world.run_with(checked([task]).without_repairs(), &["--json", "--best-of", "3"]).exits(0);

    let tries = items(&run["tries"]);
    let column = |key: &str| Vec::from_iter(tries.iter().map(|it| it[key].clone()));
    assert_eq!(column("chosen"), [false, true, false]);
    assert_eq!(column("status"), ["succeeded", "succeeded", "failed"]);
    assert_eq!(run["usage"]["input_tokens"], 6 * INPUT_TOKENS);
    assert_eq!(world.withy("status --json").id(), run.id());
    assert_contains(world.withy("report").stdout, "## Tries");
    world.withy(&format!("apply {}", string(&tries[0]["run"]))).exits(0);
    assert_eq!(world.repo.show("HEAD", "lib.sh").trim(), "N=1");
}

#[test]
fn a_test_of_a_trys_own_names_does_not_beat_another_try() {
    let world = world(&[]);
    let selfish = "echo 'OWN=1' > lib.sh; echo '. ./lib.sh; test $OWN = 1' > tests/test_own.sh";
    let task = taking_turns(&world, ["echo right > f", selfish].to_vec().leak());
    world.model.answer_unmarked([Step::with(|request| {
        assert_contains(&request.raw, "It fails the tests of");
        finish(request.raw.split("# The try ").nth(1).unwrap().split(' ').next().unwrap())
    })]);
    let run = world
        .run_with(checked([task]).set("goal", "Write f"), &["--json", "--best-of", "2"])
        .exits(0);
    assert_eq!(run.landed("f"), "right\n");
}

#[test]
fn a_reviewer_chooses_among_equals() {
    let world = world(&[]);
    let task = taking_turns(&world, &["echo one > f", "printf 'two\\nlines\\n' > f"]);
    let name_last = Step::with(|request| {
        finish(request.raw.rsplit("# The try ").next().unwrap().split(' ').next().unwrap())
    });
    world.model.answer_unmarked([name_last]);

    let run = world
        .run_with(checked([task]).set("goal", "Write f"), &["--json", "--best-of", "2"])
        .exits(0);

    assert_eq!(run.landed("f"), "two\nlines\n");
}

#[test]
fn the_tries_share_one_budget_and_go_on_after_a_pause() {
    let world = world(&[]);
    let task = taking_turns(&world, &["echo same > f"; 2]);

    let paused = world
        .run_with(checked([task]), &["--json", "--best-of", "2", "--max-tokens", "5500"])
        .exits(3);
    assert_eq!(items(&paused["tries"]).len(), 1);

    let run = world.withy("resume --max-tokens 100000 --json").exits(0);
    assert_eq!((items(&run["tries"]).len(), world.model.turns("a").len()), (2, 4));
}

#[test]
fn several_models_need_several_tries() {
    World::new().withy("run Work --model a/b --model a/c").refuses(&["--best-of 2"]);
}
