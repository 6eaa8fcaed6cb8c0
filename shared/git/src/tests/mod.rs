mod history;
mod shortcuts;
mod tracking;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use futures::TryStreamExt;
use tempfile::TempDir;

use super::*;

/// A user's repository, with a store and a pool of slots beside it.
struct Site {
    folder: TempDir,
    user: UserRepository,
    store: Bare,
    base: ObjectId,
}

fn sh(folder: &Path, script: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .envs(["AUTHOR", "COMMITTER"].map(|role| (format!("GIT_{role}_NAME"), "Tester")))
        .envs(
            ["AUTHOR", "COMMITTER"].map(|role| (format!("GIT_{role}_EMAIL"), "tester@example.com")),
        )
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

impl Site {
    async fn new(files: &str) -> Self {
        Self::with_init("", files).await
    }

    async fn with_init(options: &str, files: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let repo = folder.path().join("repo");
        fs::create_dir(&repo).unwrap();
        sh(
            &repo,
            &format!(
                "git init -q {options}; git config core.autocrlf false; {files}; git add -A; git commit -qm Start"
            ),
        );
        let user = UserRepository::discover(&repo).await.unwrap();
        let store = Bare::at(folder.path().join("store"), user.lend().unwrap());
        store.create().await.unwrap();
        let base = user.resolve("HEAD").await.unwrap().unwrap();
        Self { folder, user, store, base }
    }

    fn repo(&self) -> &Path {
        self.user.root().unwrap()
    }

    async fn checkout(&self) -> Checkout {
        let (pool, refs) = (self.pool(), self.user.refs_for("HEAD").await.unwrap());
        let mirror = Mirror::open(&pool, "run", self.store.clone(), &refs, [&self.base; 2]);
        Checkout {
            mirror: mirror.await.unwrap(),
            branch: "result".to_owned(),
            start: self.base.clone(),
            files: self.base.clone(),
            own_objects: None,
            repository: Profile {
                uses_lfs: false,
                id: "0".repeat(16).parse().unwrap(),
                borrowed: self.user.lend().unwrap(),
                checkout: self.user.checkout_settings().await.unwrap(),
                identity: Identity::default(),
                root: self.repo().to_owned(),
                submodules: Vec::new(),
                folder_name: "repo".into(),
                refs,
            },
            keep: vec!["target".to_owned(), "node_modules".to_owned()],
            env: std::env::vars_os().collect(),
            max_file_bytes: u64::MAX,
            secrets: std::sync::Arc::new(|_| Default::default()),
            launchers: None,
            hides: None,
        }
    }

    fn pool(&self) -> Pool {
        Pool(self.folder.path().join("slots"))
    }

    async fn slot(&self, job: &str) -> Slot {
        Slot::acquire(&self.pool().0, SlotKind::Task, &[job.to_owned()]).await.unwrap()
    }

    async fn worktree(&self, job: &str) -> Worktree {
        let mut worktree =
            Worktree::check_out(self.slot(job).await, &self.checkout().await).await.unwrap();
        worktree.attach().await.unwrap();
        worktree
    }

    async fn store_snapshot(&self, worktree: &mut Worktree) -> ObjectId {
        let (commit, pack) = worktree.snapshot().await.unwrap().unwrap();
        self.store.receive(&pack).await.unwrap();
        worktree.mark_stored(commit.clone());
        commit
    }

    /// Runs a script in a worktree, and gives the snapshot.
    async fn work(&self, script: &str) -> ObjectId {
        let mut worktree = self.worktree("job").await;
        sh(worktree.root(), script);
        self.store_snapshot(&mut worktree).await
    }

    async fn changed(&self, commit: &ObjectId) -> Vec<String> {
        let changes = self.store.changes(&self.base, commit).await.unwrap();
        changes
            .iter()
            .map(|file| {
                format!("{:?} {} +{} -{}", file.kind, file.path.display(), file.added, file.removed)
            })
            .collect()
    }

    fn show(&self, commit: &ObjectId, path: &str) -> String {
        self.in_store(&format!("git show {commit}:{path}"))
    }

    fn in_store(&self, command: &str) -> String {
        sh(&self.store.path, &format!("GIT_ALTERNATE_OBJECT_DIRECTORIES=lender {command}"))
    }
}

#[tokio::test]
async fn a_snapshot_has_the_files_whatever_became_of_the_jobs_git() {
    for init in ["", "--object-format=sha256"] {
        let site =
            Site::with_init(init, "mkdir d; echo 1 > d/edited; echo 1 > gone; echo 1 > swap").await;
        let script = "echo 2 >> d/edited; git commit -qam Mine; git checkout -qb other; echo 3 >> d/edited
            git update-index --assume-unchanged d/edited; rm gone swap; mkdir swap; echo 1 > swap/f; rm -r .git";
        let snapshot = site.work(script).await;
        let expected = [
            "Modified d/edited +2 -0",
            "Deleted gone +0 -1",
            "Deleted swap +0 -1",
            "Added swap/f +1 -0",
        ];
        assert_eq!(site.changed(&snapshot).await, expected);
    }
}

#[tokio::test]
async fn untouched_files_give_no_snapshot() {
    let site = Site::new("printf 'a\\r\\n' > 'old file'; git add -A; git commit -qm CRLF; echo '* text' > .gitattributes
        git add .gitattributes; git commit -qm Attributes; git update-index --assume-unchanged 'old file'; touch f")
    .await;
    assert_eq!(site.show(&site.base, "'old file'"), "a\r\n");
    assert!(site.worktree("job").await.snapshot().await.unwrap().is_none());
}

#[tokio::test]
async fn files_of_a_nested_repository_are_kept() {
    let site = Site::new("touch f").await;
    let script = "git init -q a; echo 1 > a/f; git init -q a/b; cd a/b; echo 1 > g; git add g; git commit -qm Inner";
    assert_eq!(
        site.changed(&site.work(script).await).await,
        ["Added a/b/g +1 -0", "Added a/f +1 -0"]
    );
}

#[tokio::test]
async fn a_recycled_slot_keeps_only_ignored_caches() {
    let site = Site::new("echo 1 > f; printf 'target\\n*.log\\n' > .gitignore").await;
    let first = site.worktree("first").await;
    let root = first.root().to_owned();
    sh(
        &root,
        "echo 2 > f; git stash -q; git config a.b c; echo 3 > f; mkdir target node_modules
        touch new x.log target/cache node_modules/stray",
    );
    drop(first);

    let second = site.worktree("second").await;
    assert_eq!(second.root(), root);
    let seen = sh(
        &root,
        "find . -name .git -prune -o -type f -print | sort; cat f; git stash list; git config a.b || true; git status --short",
    );
    assert_eq!(seen, "./.gitignore\n./f\n./target/cache\n1\n");
}

#[tokio::test]
async fn a_cache_in_a_folder_that_did_not_land_hides_none_of_the_next_jobs_files() {
    let site = Site::new("echo node_modules > .gitignore").await;
    site.work(
        "mkdir -p web/app/node_modules lib/target; echo target > lib/.gitignore
        touch web/app/old web/app/node_modules/cache lib/target/stray",
    )
    .await;

    let script = "test -e web/app/node_modules/cache; test ! -e lib; mkdir -p lib/target
        touch web/new web/app/new lib/target/new; : > .gitignore";
    let expected = [
        "Modified .gitignore +0 -1",
        "Added lib/target/new +0 -0",
        "Added web/app/new +0 -0",
        "Added web/new +0 -0",
    ];
    assert_eq!(site.changed(&site.work(script).await).await, expected);
}

#[tokio::test]
async fn a_slot_with_unstored_work_goes_only_to_its_own_job() {
    let site = Site::new("touch f").await;
    let died = site.worktree("mine").await;
    died.keep_for("mine").unwrap();
    sh(died.root(), "echo half > draft");
    let root = died.root().to_owned();
    drop(died);

    assert_ne!(site.worktree("other").await.root(), root);
    let slot = site.slot("mine").await;
    assert!(slot.holds_own_work());
    let mut again = Worktree::take_over(slot, &site.checkout().await).await.unwrap();
    assert_eq!(site.show(&site.store_snapshot(&mut again).await, "draft"), "half\n");
}

#[tokio::test]
async fn a_worktree_follows_the_users_line_endings_and_ignore_lists() {
    let site = Site::new("echo one > f").await;
    drop(site.worktree("earlier").await);
    sh(
        site.repo(),
        "git config core.autocrlf true; mkdir -p .git/info; echo '*.local' > .git/info/exclude
        printf '\\357\\273\\277*.swp' > ../ignore; git config core.excludesFile ../ignore",
    );
    let mut worktree = site.worktree("job").await;
    assert_eq!(fs::read(worktree.root().join("f")).unwrap(), b"one\r\n");

    sh(worktree.root(), "printf 'two\\r\\n' >> f; touch a.local a.swp");
    let snapshot = site.store_snapshot(&mut worktree).await;
    assert_eq!(site.changed(&snapshot).await, ["Modified f +1 -0"]);
    assert_eq!(site.show(&snapshot, "f"), "one\ntwo\n");
}

#[tokio::test]
async fn a_missing_filter_is_named_and_leaves_no_files() {
    let site =
        Site::new("echo 1 > a; echo 1 > z.bin; echo '*.bin filter=vault' > .gitattributes").await;
    sh(
        site.repo(),
        "git config filter.vault.smudge no-such-program; git config filter.vault.required true",
    );
    let Err(error) = Worktree::check_out(site.slot("job").await, &site.checkout().await).await
    else {
        panic!()
    };
    assert!(error.to_string().contains("filter vault"), "{error}");
    assert!(!site.folder.path().join("slots/task-0/tree").exists());
}

#[tokio::test]
async fn merges_follow_renames_and_name_conflicts() {
    let site = Site::new("seq 20 > f; echo old > g").await;
    let renamed = site.work("mv f moved; echo a > g").await;
    let edited = site.work("echo 21 >> f").await;
    let Merge::Clean(tree) = site.store.merge(&renamed, &site.base, &edited).await.unwrap() else {
        panic!()
    };
    assert!(site.show(&tree, "moved").ends_with("20\n21\n"));

    let rival = site.work("echo b > g").await;
    assert_eq!(
        site.store.merge(&renamed, &site.base, &rival).await.unwrap(),
        Merge::Conflict(vec![PathBuf::from("g")])
    );
}

#[tokio::test]
async fn merges_follow_attributes_and_run_no_driver() {
    let site = Site::new("mkdir d; echo 1 > d/log; seq 20 > lock; seq 20 > data
        printf 'lock -merge\\ndata merge=mine\\n' > .gitattributes; echo 'log merge=union' > d/.gitattributes").await;
    sh(site.repo(), "git config merge.mine.driver 'touch ../ran'");
    let store = site.store.clone().deferring_drivers(&site.user.checkout_settings().await.unwrap());
    let first = site.work("echo a >> d/log; echo 21 >> lock; echo 21 >> data").await;
    let second = site.work("echo b >> d/log; seq 0 20 > lock; seq 0 20 > data").await;
    assert_eq!(
        store.merge(&first, &site.base, &second).await.unwrap(),
        Merge::Conflict(vec!["data".into(), "lock".into()])
    );
    assert_eq!(sh(site.folder.path(), "find . -name ran"), "");
}

#[tokio::test]
async fn a_file_that_is_ignored_after_a_snapshot_does_not_land() {
    let site = Site::new("echo 1 > tracked.env").await;
    let mut worktree = site.worktree("job").await;
    sh(worktree.root(), "echo secret > new.env");
    site.store_snapshot(&mut worktree).await;
    sh(worktree.root(), "echo '*.env' > .gitignore");
    assert_eq!(
        site.changed(&site.store_snapshot(&mut worktree).await).await,
        ["Added .gitignore +1 -0"]
    );
}

#[tokio::test]
async fn a_recycled_slot_loses_what_git_clean_does_not_see() {
    let site = Site::new(
        "mkdir src lib; echo 1 > src/f; echo target > .gitignore; git add -A; git commit -qm Files
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib",
    )
    .await;
    let mut first = site.worktree("first").await;
    sh(
        first.root(),
        "git init -q src; mkfifo src/pipe; chmod 444 src/f; mkdir target; touch lib/left target/cache new",
    );
    site.store_snapshot(&mut first).await;
    drop(first);

    let mut second = site.worktree("second").await;
    let seen = sh(second.root(), "find src lib | sort; find src/f -perm -200; : > .gitignore");
    assert_eq!(seen, "lib\nsrc\nsrc/f\nsrc/f\n");
    assert_eq!(
        site.changed(&site.store_snapshot(&mut second).await).await,
        ["Modified .gitignore +0 -1"]
    );
}

#[tokio::test]
async fn disowned_files_stay_out_until_the_job_changes_them() {
    let site = Site::new("echo 1 > lock; echo 1 > gone").await;
    let mut worktree = site.worktree("job").await;
    let secret = IncludedFile {
        path: "conf/local".into(),
        content: b"secret".to_vec(),
        is_executable: false,
    };
    worktree.include(&[secret]).await.unwrap();
    sh(worktree.root(), "ln -s /elsewhere deps; echo 2 >> lock; rm gone");
    worktree.disown_changes().await.unwrap();
    sh(worktree.root(), "echo 1 > mine; echo more >> conf/local");
    assert_eq!(site.changed(&site.store_snapshot(&mut worktree).await).await, ["Added mine +1 -0"]);
    sh(worktree.root(), "echo 3 >> lock");
    assert_eq!(
        site.changed(&site.store_snapshot(&mut worktree).await).await,
        ["Modified lock +2 -0", "Added mine +1 -0"]
    );
}

#[tokio::test]
async fn a_hidden_file_is_in_no_object_that_the_job_has_and_is_not_deleted() {
    let now = "mkdir vault; echo canary > vault/key; echo 1 > f";
    let in_history = "mkdir vault; echo canary > vault/key; git add -A; git commit -qm Old; rm -r vault; echo 1 > f";
    for (files, hidden) in [(now, 1), (in_history, 0)] {
        let site = Site::new(files).await;
        let checkout = Checkout {
            hides: Some(std::sync::Arc::new(|file: &Path| file.starts_with("vault"))),
            ..site.checkout().await
        };
        let mut worktree = Worktree::check_out(site.slot("job").await, &checkout).await.unwrap();
        worktree.attach().await.unwrap();
        assert_eq!(worktree.hidden().len(), hidden);
        let seen = sh(
            worktree.root(),
            "git status --short; git cat-file --batch-all-objects --batch | grep -ac canary || true
            echo 2 >> f; git commit -qam Mine; rm -rf vault",
        );
        assert_eq!(seen, "0\n");
        assert_eq!(
            site.changed(&site.store_snapshot(&mut worktree).await).await,
            ["Modified f +1 -0"]
        );
    }
}

#[tokio::test]
async fn the_store_refuses_a_pack_that_needs_objects_it_lacks() {
    let site = Site::new("touch f").await;
    let mut worktree = site.worktree("job").await;
    sh(worktree.root(), "echo 1 > a");
    let (unsent, _) = worktree.snapshot().await.unwrap().unwrap();
    worktree.mark_stored(unsent);
    sh(worktree.root(), "echo 2 > b");
    let (_, pack) = worktree.snapshot().await.unwrap().unwrap();
    assert!(matches!(site.store.receive(&pack).await, Err(GitError::Failed { .. })));

    let mut junk = site.store.spool();
    junk.append(b"not a pack at all").await.unwrap();
    assert!(matches!(site.store.receive(&junk).await, Err(GitError::BadPack)));
}

#[tokio::test]
async fn fetching_leaves_the_checkout_as_it_was() {
    let site = Site::new("echo 1 > f").await;
    sh(
        site.repo(),
        "echo 2 > f; git stash -q; echo 3 > f; touch untracked; mkdir -p .git/hooks
        printf '#!/bin/sh\\nexit 1' > .git/hooks/reference-transaction; chmod +x .git/hooks/*",
    );
    let state =
        || sh(site.repo(), "cksum f untracked .git/index .git/HEAD .git/config; git stash list");
    let before = state();

    assert_eq!(site.user.uncommitted().await.unwrap(), ["f", "untracked"].map(PathBuf::from));
    let work = site.work("for n in $(seq 150); do echo $n > f$n; done").await;
    let pack = site
        .store
        .pack(std::slice::from_ref(&work), std::slice::from_ref(&site.base))
        .await
        .unwrap();
    let (mut pieces, mut arrived) = (pack.into_pieces(1000).await.unwrap(), site.user.spool());
    while let Some(piece) = pieces.try_next().await.unwrap() {
        assert!(piece.len() <= 1000);
        arrived.append(&piece).await.unwrap();
    }
    site.user.receive(arrived).await.unwrap();
    let create = [RefUpdate::Move { name: "refs/heads/result".to_owned(), from: None, to: work }];
    site.user.update_refs(&create).await.unwrap();

    assert_eq!(sh(site.repo(), "git fsck --no-dangling; git show result:f150"), "150\n");
    assert!(site.user.update_refs(&create).await.is_err());
    assert_eq!(state(), before);
}
