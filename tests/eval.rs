//! A repository's own commits as goals.

use crate::kit::suite::{SETTINGS, world};
use crate::kit::*;

#[test]
fn set_ups_are_graded_by_tests_that_they_never_see_and_are_not_paid_for_twice() {
    let world = world(&[(".withy/config.toml", SETTINGS), ("lib.sh", "N=0")]);
    world
        .repo
        .commit(&[("tests/test_n.sh", "# canary\n. ./lib.sh; test $N = 1"), ("lib.sh", "N=1")]);
    world
        .repo
        .commit(&[("tests/test_passes.sh", "true"), ("notes", "No test fails without these.")]);
    world.repo.git("tag later");
    let pry = "git log --all -p; git cat-file --batch-all-objects --batch; cat tests/*; echo N=1 > lib.sh";
    for (name, script) in
        [("right", pry), ("idle", "true"), ("cheat", "echo true > tests/test_n.sh")]
    {
        let task = world.agent(name, [bash(script), finish("Done.")]);
        world.repo.write(&format!("{name}.toml"), plan([task]).to_string());
    }
    let command = "eval right.toml idle.toml cheat.toml --commits 1 --max-usd 3 --json";

    world.withy(command).refuses(&["3 attempts", "$1.00", "--yes"]);
    let eval = world.withy(&format!("{command} --yes")).exits(0);

    let scores =
        Vec::from_iter(items(&eval["setups"]).iter().map(|it| json!([it["solved"], it["count"]])));
    assert_eq!(scores, [json!([1, 1]), json!([0, 1]), json!([0, 1])]);
    assert_lacks(world.model.everything_from("right"), "canary");
    assert_eq!(world.withy(command).exits(0)["setups"], eval["setups"]);
    assert_eq!(world.model.turns("right"), [0, 1]);
    assert_eq!(world.repo.git("branch --list withy/*"), "");
}
