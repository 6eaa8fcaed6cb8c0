//! Nothing that one run's work wrote reaches another run's job.

use crate::kit::*;

#[test]
fn a_run_finds_nothing_of_the_last_one_on_its_worker() {
    for strength in ["namespaces", "landlock"] {
        let mut world = World::without_coordinator();
        let mut team = Team::plan(&world);
        team.env.push(("WITHY_SANDBOX", strength.into()));
        team.open(&mut world);
        team.add_worker("only", "");
        world.repo.commit(&[(".gitignore", "target\n"), ("requirements.txt", "")]);
        let places =
            "target/left $HOME/left $PIP_CACHE_DIR/left $TMPDIR/left /dev/shm/withy-test-left";
        let run = |word: &str| {
            // `setup` runs on the base too, where what it fetches becomes the checks' seed.
            let setup = format!(
                "setup = 'mkdir -p target $PIP_CACHE_DIR; for f in {places}; do echo {word} >> $f; done'"
            );
            let script = format!("cat {places} | sort -u");
            let plan = plan([command("a", format!("{script} > seen"))]).with(&setup);
            world.run(plan.check(format!("test \"$({script})\" = {word}"))).exits(0).landed("seen")
        };

        assert_eq!([run("first"), run("second")], ["first\n", "second\n"]);
    }
}
