//! `withy pr` and `run --pr`, with a remote that is no forge. `tests/outside` has the forges.

use crate::changes::run_goal;
use crate::kit::*;

fn with_origin() -> World {
    let world = World::new();
    world.home.sh("git init -q --bare --initial-branch=main origin.git");
    world.repo.git(&format!("remote add origin {}/origin.git", world.home.path.display()));
    world.repo.git("push -q origin main");
    world
}

fn hook(world: &World, name: &str, script: &str) {
    world.repo.write(&format!(".git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
    world.repo.sh(&format!("chmod +x .git/hooks/{name}"));
}

fn at_origin(world: &World, arguments: &str) -> String {
    world.home.sh(&format!("git -C origin.git {arguments}"))
}

fn assert_unpushed(world: &World) {
    assert_eq!(at_origin(world, "for-each-ref --format='%(refname)'"), "refs/heads/main");
}

#[test]
fn a_result_goes_through_the_users_hooks_and_signer_once() {
    let world = with_origin();
    let run = world.run(command("a", "touch a")).exits(0);
    hook(&world, "commit-msg", "echo 'Ticket: 7' >> \"$1\"");
    world.home.write("sign", "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2\nprintf -- '-----BEGIN PGP SIGNATURE-----\\nsigned\\n-----END PGP SIGNATURE-----\\n'\n");
    world.repo.sh("chmod +x ~/sign; git config gpg.program ~/sign; git config commit.gpgSign true");

    assert_contains(world.withy("pr").exits(0), "Pushed withy/");
    let pushed = at_origin(&world, &format!("cat-file commit {}", run.branch()));
    assert_contains(&pushed, "gpgsig");
    assert_contains(&pushed, "Ticket: 7");

    world.withy("pr").exits(0);
    assert_eq!(at_origin(&world, &format!("cat-file commit {}", run.branch())), pushed);
}

#[test]
fn a_hook_that_objects_or_a_push_that_fails_loses_nothing() {
    let world = with_origin();
    let run = world.run(command("a", "echo x > a")).exits(0);
    hook(
        &world,
        "pre-commit",
        "git diff --cached --name-only | sed 's/^/staged: /'; exit 1 # no lfs here",
    );
    assert_contains(world.withy("pr").exits(1), "staged: a");
    world.home.sh(
        "cd origin.git/hooks; printf '#!/bin/sh\\necho frozen; exit 1' > update; chmod +x update",
    );
    assert_contains(world.withy("pr --no-verify").exits(1), "frozen");
    assert_unpushed(&world);

    world.home.sh("rm origin.git/hooks/update");
    world.withy("pr --no-verify").exits(0);
    assert_eq!(at_origin(&world, &format!("show {}:a", run.branch())), "x");
}

#[test]
#[cfg(target_os = "linux")]
fn where_nobody_has_seen_the_result_a_hook_is_in_the_sandbox() {
    let world = with_origin();
    let outside = world.home.path.join("escaped");
    hook(
        &world,
        "pre-push",
        &format!("touch {} || {{ echo confined; exit 1; }}", outside.display()),
    );
    assert_contains(run_goal(&world, "a", &["Add a", "--pr"]).exits(1), "confined");
    assert!(!outside.exists());
    assert_unpushed(&world);

    world.withy("pr").exits(0);
    assert!(outside.exists());
}

#[test]
fn cis_definitions_are_pushed_only_on_a_persons_word() {
    let world = with_origin();
    let edit = command("ci", "mkdir -p .github/workflows; echo x > .github/workflows/ci.yml");
    let run = world
        .run_with(edit.with("writes = ['.github/workflows/ci.yml']"), &["--pr", "--json"])
        .exits(1);
    assert_contains(&run, ".github/workflows/ci.yml");
    assert_unpushed(&world);

    world.withy("pr").exits(0);
    assert_eq!(at_origin(&world, &format!("show {}:.github/workflows/ci.yml", run.branch())), "x");
}

/// Runs a script in a colleague's clone of `branch`, and pushes by force.
fn as_colleague(world: &World, branch: &str, script: &str) {
    world.home.sh(&format!(
        "rm -rf theirs; git clone -q -b {branch} origin.git theirs; cd theirs; git config user.name Bo; git config user.email bo@example.com
         {script}; git add -A; git diff --cached --quiet || git commit -qm Theirs; git push -qf"
    ));
}

#[test]
fn a_result_goes_on_top_of_a_colleagues_push_if_the_whole_passes_the_check() {
    let world = with_origin();
    let branch = run_goal(&world, "a", &["Add a", "--pr", "--check", "! test -e b -a -e clash"])
        .exits(0)
        .branch();
    run_goal(&world, "b", &["Add b", "--continue", "last"]).exits(0);
    as_colleague(&world, &branch, "touch clash");

    assert_contains(world.withy("pr").exits(1), "check");
    as_colleague(&world, &branch, "mv clash theirs");
    let theirs = at_origin(&world, &format!("rev-parse {branch}"));
    world.withy("pr").exits(0);

    assert_eq!(at_origin(&world, &format!("diff --name-only main {branch}")), "a\nb\ntheirs");
    at_origin(&world, &format!("merge-base --is-ancestor {theirs} {branch}"));
}

#[test]
fn feedback_starts_from_the_remotes_branch_and_what_was_taken_off_it_stays_off() {
    let world = with_origin();
    let branch = run_goal(&world, "a", &["Add a", "--pr"]).exits(0).branch();
    let files = || at_origin(&world, &format!("diff --name-only main {branch}"));
    run_goal(&world, "junk", &["Add junk", "--continue", "last", "--pr"]).exits(0);
    as_colleague(&world, &branch, "git reset -q --hard HEAD~; echo x > key");
    world.withy("pr").exits(0);
    assert_eq!(files(), "a\nkey");

    let next = run_goal(&world, "b", &["Add b", "--continue", "last"]).exits(0);
    assert_eq!(world.repo.git(&format!("diff --name-only main {}", next.branch())), "a\nb\nkey");
    as_colleague(&world, &branch, "git reset -q --hard HEAD~");
    world.repo.git(&format!("switch -q {branch}"));
    world.repo.commit(&[("mine", "x")]);
    world.withy("pr").exits(0);
    assert_eq!(files(), "a\nb\nmine");
}

#[test]
fn a_commit_that_was_amended_after_its_push_is_not_passed_over() {
    let world = with_origin();
    let branch = run_goal(&world, "a", &["Add a", "--pr"]).exits(0).branch();
    world.repo.sh(&format!("git switch -q {branch}; echo y > a; git commit -qa --amend --no-edit"));
    assert_contains(world.withy("pr").exits(1), "--force-with-lease");
}

#[test]
fn commits_of_the_users_that_the_remote_lacks_are_not_published_unasked() {
    let world = with_origin();
    world.repo.commit(&[("private", "x")]);
    world.run_with(command("a", "touch a"), &["--pr"]).refuses(&["would publish", "--base"]);
    assert_unpushed(&world);
}

#[test]
fn a_branch_of_the_same_name_that_is_someone_elses_is_left_alone() {
    let world = with_origin();
    world.repo.sh("git switch -qc theirs; git commit -q --allow-empty -m Theirs; git push -q origin theirs:notes; git switch -q main");
    let theirs = at_origin(&world, "rev-parse notes");
    world.run_with(command("a", "touch a"), &["--branch", "notes", "--pr"]).exits(1);
    assert_eq!(at_origin(&world, "rev-parse notes"), theirs);
}

#[test]
fn a_result_with_no_way_out_is_refused_before_it_is_paid_for() {
    World::new()
        .run_with(command("a", "touch a"), &["--pr"])
        .refuses(&["no remote", "git remote add"]);
}
