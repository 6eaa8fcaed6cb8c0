//! Who owns which objects, and which of them a job can read.

use super::*;

#[tokio::test]
async fn the_users_gc_takes_nothing_from_the_store() {
    let site = Site::new("echo 1 > f").await;
    // The user happens to have what the job is about to make, in objects that no ref reaches.
    let work = "mkdir d; echo same > d/new";
    sh(site.repo(), &format!("{work}; git add -A; git write-tree; git reset -q --hard"));
    let snapshot = site.work(work).await;
    site.store.secure(&snapshot).await.unwrap();

    sh(site.repo(), "git gc -q --prune=now");

    assert_eq!(site.show(&snapshot, "d/new"), "same\n");
}

#[tokio::test]
async fn a_job_has_a_clones_refs_and_nothing_else_of_the_users() {
    let site = Site::with_init(
        "-b main",
        "echo 1 > f; git add f; git commit -qm First; git tag -am First v1
        git checkout -qb private; echo canary > g; git add g; git commit -qm Private; git tag hidden
        git checkout -qb topic main; echo canary-stash > f; git stash -q; echo 2 > f",
    )
    .await;
    let worktree = site.worktree("job").await;

    fs::rename(site.repo(), site.folder.path().join("moved")).unwrap();

    let seen = sh(
        worktree.root(),
        "git for-each-ref --format='%(refname)'; git diff --name-only origin/main...HEAD
        git describe --abbrev=0; git cat-file --batch-all-objects --batch | grep -ac canary || true",
    );
    let branches = "refs/heads/main\nrefs/heads/result\nrefs/heads/topic\n";
    let origin = "refs/remotes/origin/HEAD\nrefs/remotes/origin/main\nrefs/remotes/origin/topic\n";
    assert_eq!(seen, format!("{branches}{origin}refs/tags/v1\nf\nv1\n0\n"));
}
