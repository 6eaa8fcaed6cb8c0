//! A snapshot is what the job would have committed.

use super::*;

const SEEDS: u64 = 40;
const STEPS: usize = 14;
const FILES: [&str; 10] =
    ["a", "A", "b.log", "d", "d/a", "d/e/f", "lib/a", "d/lib/b.log", "local.ini", "s p"];
const PATTERNS: [&str; 7] = ["*.log", "lib/", "!d/lib/", "local.ini", "d/", "/a", "!b.log"];

/// `$F` and `$G` are files, `$P` is a pattern, and `$N` a number. Any of them may fail.
const ACTS: [&str; 22] = [
    r#"mkdir -p "$(dirname "$F")"; echo $N >> "$F""#,
    r#"mkdir -p "$(dirname "$F")"; echo $N >> "$F"; git add -f "$F""#,
    r#"mkdir -p "$(dirname "$G")"; git mv "$F" "$G""#,
    r#"mkdir -p "$(dirname "$G")"; mv "$F" "$G""#,
    r#"rm -rf "$F""#,
    r#"rm -rf "$F"; ln -s target$N "$F""#,
    r#"chmod +x "$F""#,
    r#"git add -f -N "$F""#,
    r#"git rm -rq --cached "$F""#,
    r#"git rm -rqf "$F""#,
    r#"git reset -q -- "$F""#,
    r#"git checkout -q HEAD -- "$F""#,
    r#"echo "$P" >> .gitignore"#,
    r#"echo "$P" >> .git/info/exclude"#,
    r#"echo "$P" > d/.gitignore"#,
    ": > .gitignore",
    "git add -A",
    "git commit -qm Mine",
    "git stash -q",
    "git stash pop -q",
    "git reset -q --hard origin/HEAD",
    "git checkout -qb branch$N; git clean -fdq",
];

const WOULD_COMMIT: &str = "cp -p .git/index .git/trial; export GIT_INDEX_FILE=.git/trial
    git add -A; git ls-tree -r $(git write-tree)";

#[tokio::test]
async fn a_snapshot_is_what_the_job_would_have_committed_after_any_edits_and_git_commands() {
    let site = Site::new(
        "mkdir -p d/e lib; for f in a b.log d/a d/e/f lib/a local.ini; do echo $f > $f; done
        git add -A; printf '*.log\\nlib/\\n' > .gitignore",
    )
    .await;
    for seed in 0..SEEDS {
        let (mut random, mut worktree) =
            (fastrand::Rng::with_seed(seed), site.worktree("job").await);
        let mut story = String::new();
        for step in 1..=STEPS {
            let [f, g] = [(); 2].map(|()| random.choice(FILES).unwrap());
            let (p, act) = (random.choice(PATTERNS).unwrap(), random.choice(ACTS).unwrap());
            let script = format!("F='{f}' G='{g}' P='{p}' N={step}; ({act}) 2>/dev/null || true\n");
            sh(worktree.root(), &script);
            story += &script;
            if step == STEPS {
                worktree.prepare_last_snapshot().await.unwrap();
            } else if random.bool() {
                continue;
            }
            if let Some((commit, pack)) = worktree.snapshot().await.unwrap() {
                site.store.receive(&pack).await.unwrap();
                worktree.mark_stored(commit);
            }
            story += "# a snapshot\n";
            let stored = site.in_store(&format!("git ls-tree -r {}", worktree.stored()));
            assert_eq!(stored, sh(worktree.root(), WOULD_COMMIT), "seed {seed}:\n{story}");
        }
    }
}

#[tokio::test]
async fn a_rename_of_case_lands_where_git_is_told_to_ignore_case() {
    let site = Site::new("echo 1 > readme; git config core.ignoreCase true").await;
    let snapshot = site.work("git mv readme README").await;
    assert_eq!(site.changed(&snapshot).await, ["Added README +1 -0", "Deleted readme +0 -1"]);
}
