//! Every kind of conflict, and what is tried before an agent is troubled with one.

use crate::kit::*;

/// Scripts for the base, for the task that lands first and for the agent that comes second.
#[derive(Clone, Copy)]
struct Clash<'a> {
    base: &'a str,
    head: &'a str,
    own: &'a str,
}

const TEXT: Clash = Clash { base: "echo base > f", head: "echo head > f", own: "echo own > f" };
const BINARY: Clash = Clash {
    base: r"printf 'base\0' > f",
    head: r"printf 'head\0' > f",
    own: r"printf 'own\0' > f",
};

/// Two tasks that each add a package, and a lockfile that lists them all.
const LOCKFILE: Clash = Clash {
    base: "mkdir deps; touch deps/base; ls deps > lock",
    head: "touch deps/head; ls deps > lock",
    own: "touch deps/own; ls deps > lock",
};
/// The head's new line stands elsewhere in the file already.
const FLAGS: Clash = Clash {
    base: "printf 'on\\noff\\noff\\n' > f",
    head: "printf 'on\\non\\noff\\n' > f",
    own: "printf 'on\\nauto\\noff\\n' > f",
};
const REGENERATE: &str = "merge.regenerate = { lock = 'ls deps > lock' }";

impl Clash<'_> {
    /// Runs a plan with these `keys`, in which the agent `own` has `repair` to say if it is sent back.
    fn run(self, world: &World, keys: &str, repair: &[Step]) -> Outcome {
        world.repo.sh(&format!("{}; git add -A; git commit -qm Base --allow-empty", self.base));
        let gate = world.gate();
        let script = [&[bash(self.own), finish("Done.").behind(&gate)], repair].concat();
        let tasks = [command("head", self.head), world.agent("own", script)];
        let running = world.start(plan(tasks).with(keys));
        world.wait_for_task("head", "merged");
        gate.open();
        running.wait()
    }

    /// Asserts that both sides land with no repair, and that `proof` holds of the result.
    #[track_caller]
    fn merges_for_free(self, world: &World, keys: &str, proof: &str) {
        let run = self.run(world, &format!("limits.repairs = 0\n{keys}"), &[]).exits(0);
        prove(world, &run.branch(), proof);
    }

    /// Asserts that `cure` lands as it is, and that nothing lands of an agent that does nothing about the conflict.
    #[track_caller]
    fn needs_its_agent(self, cure: &str) {
        let world = World::new();
        let run = self.run(&world, "", &[bash(cure), finish("Resolved.")]).exits(0);
        assert_contains(world.model.told("own", 2), "CONFLICT");
        assert_made_by(&world, &run.branch(), &format!("{}; {cure}", self.head));

        self.is_left_unresolved_by(finish("Looks fine to me."));
    }

    /// Asserts that each side is kept as its task made it: one on the branch, and the other on its ref.
    #[track_caller]
    fn is_left_unresolved_by(self, repair: Step) {
        let world = World::new();
        let run = self.run(&world, "limits.repairs = 1", &[repair]).exits(1).has("own", "conflict");
        assert_eq!(world.model.turns("own"), [0, 1, 2]);
        assert_made_by(&world, &run.branch(), self.head);
        assert_made_by(&world, &string(&run.task("own")["ref"]), self.own);
    }
}

#[track_caller]
fn prove(world: &World, revision: &str, proof: &str) {
    world.repo.sh(&format!("git checkout -q --detach {revision}; set -x; {proof}"));
}

/// Asserts that a revision has exactly the files, modes and links that a script makes of the base.
#[track_caller]
fn assert_made_by(world: &World, revision: &str, script: &str) {
    let compare = format!("git add -A; git diff --cached {revision}; git reset -q --hard");
    assert_eq!(world.repo.sh(&format!("{script}; {compare}")), "");
}

#[test]
fn edit_against_edit() {
    TEXT.needs_its_agent("echo both > f");
}

#[test]
fn an_edit_follows_a_rename_unless_the_lines_clash() {
    let (base, rename, edit) = ("seq 20 > f", "mv f g", "echo edit >> f");
    for (head, own) in [(rename, edit), (edit, rename)] {
        let proof = "test ! -e f; grep edit g";
        Clash { base, head, own }.merges_for_free(&World::new(), "", proof);
    }
    Clash { base, head: "mv f g; echo head >> g", own: edit }.needs_its_agent("seq 22 > g");
}

#[test]
fn rename_against_rename() {
    Clash { base: "seq 20 > f", head: "mv f g", own: "mv f h" }
        .needs_its_agent("rm -f h; echo own >> g");
}

#[test]
fn delete_against_edit() {
    Clash { head: "rm f", ..TEXT }.needs_its_agent("rm -f f; echo own > elsewhere");
    Clash { own: "rm f", ..TEXT }.needs_its_agent("mv f kept");
}

#[test]
fn taking_one_side_whole_is_no_resolution() {
    for (clash, side, cause) in [
        (TEXT, TEXT.own, "discards the change of head"),
        (Clash { own: "rm f", ..TEXT }, "rm f", "discards the change of head"),
        (TEXT, "echo own > f; echo '# resolved' >> f", "discards the change of head"),
        (FLAGS, FLAGS.own, "discards the change of head"),
        (TEXT, TEXT.head, "its repair removed all of its changes"),
    ] {
        let (world, repair) = (World::new(), [bash(side), finish("Resolved.")]);
        let run = clash.run(&world, "limits.repairs = 1", &repair).exits(1).has("own", "conflict");
        assert_contains(&run.task("own")["reason"], cause);
        assert_contains(&run.task("own")["reason"], "withy retry");
        assert_made_by(&world, &run.branch(), clash.head);
        assert_made_by(&world, &string(&run.task("own")["ref"]), clash.own);
    }
}

#[test]
fn add_against_add() {
    Clash { base: "true", ..TEXT }.needs_its_agent("echo both > f");
}

#[test]
fn file_against_folder() {
    let (file, folder) = ("echo file > f", "mkdir f; echo inner > f/inner");
    let cure = "rm -rf f f~*; mkdir f; echo inner > f/inner; echo file > f/moved";
    Clash { base: "true", head: file, own: folder }.needs_its_agent(cure);
    Clash { base: "true", head: folder, own: file }.needs_its_agent(cure);
}

#[test]
fn a_mode_merges_with_an_edit_but_not_with_another_mode() {
    Clash { head: "chmod +x f", ..TEXT }.merges_for_free(
        &World::new(),
        "",
        "test -x f; grep own f",
    );
    Clash { base: "true", head: "echo same > f", own: "echo same > f; chmod +x f" }
        .needs_its_agent("chmod +x f");
}

#[test]
fn symlink_against_symlink_and_against_file() {
    let links = Clash { base: "ln -s base f", head: "ln -sf head f", own: "ln -sf own f" };
    links.needs_its_agent("ln -sf both f");
    Clash { head: links.head, ..TEXT }.needs_its_agent("rm -f f~*; echo own > head");
}

#[test]
fn binary_against_binary() {
    BINARY.needs_its_agent(r"printf 'both\0' > f");
}

#[test]
fn a_file_with_no_markers_is_kept_as_it_is_by_naming_it() {
    let world = World::new();
    let clash = Clash { head: "rm f", ..TEXT };

    let run = clash.run(&world, "", &[finish_naming("f")]).exits(0);

    assert_eq!(run.landed("f"), "own\n");
}

fn finish_naming(file: &str) -> Step {
    call("Finish", json!({"ok": true, "summary": "Resolved.", "files": [file]}))
}

#[test]
fn markers_never_land_whatever_the_agent_does_with_them() {
    TEXT.is_left_unresolved_by(finish_naming("f"));
    for half_cure in ["echo more >> f", "mv f g", "grep -v '^[<>]' f > g; mv g f"] {
        let world = World::new();

        let run = TEXT.run(&world, "limits.repairs = 1", &[bash(half_cure), finish("Resolved.")]);

        assert_made_by(&world, &run.exits(1).has("own", "conflict").branch(), TEXT.head);
    }
}

#[test]
fn the_conflict_is_marked_in_the_file_and_an_agent_that_missed_it_gets_another_go() {
    let world = World::new();
    let repair = [finish("Fine."), bash("cat f; echo both > f"), finish("Resolved.")];

    let run = TEXT.run(&world, "", &repair).exits(0);

    assert_contains(world.model.told("own", 3), "Repair 2 of 2");
    let marked = "<<<<<<< withy-head\nhead\n=======\nown\n>>>>>>> withy-yours";
    assert_contains(world.model.told("own", 4), marked);
    assert_eq!(run.landed("f"), "both\n");
}

#[test]
fn the_repositorys_merge_attributes_apply() {
    let union = Clash { base: "echo base > f; echo 'f merge=union' > .gitattributes", ..TEXT };
    union.merges_for_free(&World::new(), "", r#"test "$(echo $(cat f))" = 'head own'"#);

    let base = "seq 9 > f; echo 'f binary' > .gitattributes";
    Clash { base, head: "seq 0 9 > f", own: "seq 10 > f" }.needs_its_agent("seq 0 10 > f");
}

#[test]
fn the_users_merge_driver_is_tried_before_the_agent() {
    let clash = Clash { base: "echo base > f; echo 'f merge=mine' > .gitattributes", ..TEXT };
    let with_driver = |driver| {
        let world = World::new();
        world.repo.sh(&format!("git config merge.mine.driver '{driver}'"));
        world
    };

    let proof = r#"test "$(echo $(cat f))" = 'head base own'"#;
    clash.merges_for_free(&with_driver("echo merging; cat %O %B >> %A"), "", proof);

    let world = with_driver("false");
    let run = clash.run(&world, "", &[bash("echo both > f"), finish("Resolved.")]);
    assert_eq!(run.exits(0).landed("f"), "both\n");
}

#[test]
fn mergiraf_is_tried_before_the_agent_if_it_is_installed() {
    let with_mergiraf = |script| {
        let mut world = World::new();
        world.install("mergiraf", script);
        world
    };

    let solves = r#"test "$1 $2 $6 $7" = 'merge --git -p f' && cat "$3" "$5" >> "$4""#;
    TEXT.merges_for_free(
        &with_mergiraf(solves),
        "",
        r#"test "$(echo $(cat f))" = 'head base own'"#,
    );

    let world = with_mergiraf(r#"echo garbage > "$4"; exit 1"#);
    TEXT.run(&world, "", &[bash("cat f; echo both > f"), finish("Resolved.")]).exits(0);
    assert_contains(world.model.told("own", 3), "head\n=======\nown");
}

#[test]
fn a_lockfile_is_rebuilt_with_no_agent() {
    let proof = r#"test "$(echo $(cat lock))" = 'base head own'"#;
    LOCKFILE.merges_for_free(&World::new(), REGENERATE, proof);
    // An installer that rewrites the lockfile does not make it any less the task's.
    let keys = format!("{REGENERATE}\nsetup = 'ls deps > lock'");
    LOCKFILE.merges_for_free(&World::new(), &keys, proof);
}

#[test]
fn a_lockfile_beside_a_real_conflict_is_rebuilt_when_the_agent_finishes() {
    let world = World::new();
    let head = format!("{}; {}", LOCKFILE.head, TEXT.head);
    let own = format!("{}; {}", LOCKFILE.own, TEXT.own);
    let repair = [bash("cat lock; echo both > f; touch deps/repair"), finish("Resolved.")];

    let run =
        Clash { head: &head, own: &own, ..LOCKFILE }.run(&world, REGENERATE, &repair).exits(0);

    assert_contains(world.model.told("own", 2), "\"lock\" is rebuilt when you finish");
    assert_lacks(world.model.told("own", 3), "<<<<<<<");
    assert_eq!([run.landed("f"), run.landed("lock")], ["both\n", "base\nhead\nown\nrepair\n"]);
}

#[test]
fn a_lockfile_that_cannot_be_rebuilt_does_not_land() {
    let world = World::new();
    let keys = "merge.regenerate = { lock = 'echo half > lock; echo offline-$((6*7)); false' }";

    let run = LOCKFILE.run(&world, keys, &[finish("Fine."), finish("Fine.")]).exits(1);

    let run = run.has("own", "conflict");
    assert_contains(world.model.told("own", 2), "\"lock\" is rebuilt when you finish");
    assert_contains(world.model.told("own", 3), "offline-42");
    assert_contains(&run.task("own")["reason"], "offline-42");
    assert_made_by(&world, &run.branch(), LOCKFILE.head);
    assert_made_by(&world, &string(&run.task("own")["ref"]), LOCKFILE.own);
}

#[test]
fn a_lockfile_is_rebuilt_once_the_agent_has_mended_what_stopped_that() {
    let world = World::new();
    let keys = "merge.regenerate = { lock = 'test ! -e deps/own && ls deps > lock' }";
    let repair = [finish("Fine."), bash("mv deps/own deps/newer"), finish("Upgraded it.")];

    let run = LOCKFILE.run(&world, keys, &repair).exits(0);

    assert_eq!(run.landed("lock"), "base\nhead\nnewer\n");
}
