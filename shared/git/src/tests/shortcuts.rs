//! The shortcuts that avoid running git must give the same results as git.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use fastrand::Rng;
use flate2::Compression;
use flate2::read::ZlibEncoder;

use super::*;
use crate::objects::small;

/// Enough files for the index to count as large.
const MANY_FILES: &str = "for d in $(seq 120); do mkdir d$d; (cd d$d; touch $(seq -f 'file-with-a-long-name-%g' 25)); done";

/// Names, modes and contents of all that is in a worktree.
const LISTING: &str = "ls -lnAR . | awk 'NF > 8 { print $1, $9; next } !/^total/'; cat top d1/* d2/*; git status --short";

#[tokio::test]
async fn a_small_snapshot_needs_no_file_and_a_large_one_is_whole_too() {
    for init in ["", "--object-format=sha256"] {
        let site = Site::with_init(init, "mkdir d; echo 1 > d/f; echo 1 > gone").await;
        let mut worktree = site.worktree("job").await;
        let steps = [
            ("echo 2 > d/f; rm gone; mkdir -p e/f; ln -s ../d e/f/link", true),
            ("chmod +x d/f; rm -r e; touch e", true),
            ("head -c 300000 /dev/urandom > large", false),
            ("seq 70 | while read n; do echo $n > d/$n; done", false),
            ("echo 3 > 'naïve'", false),
            ("rm -r large d", true),
        ];
        for (script, is_small) in steps {
            let tree = sh(worktree.root(), &format!("{script}; git add -A; git write-tree"));
            let (commit, pack) = worktree.snapshot().await.unwrap().unwrap();
            assert_eq!(pack.in_memory().is_some(), is_small, "{script}");
            site.store.receive(&pack).await.unwrap();
            assert_eq!(site.store.tree_of(&commit).await.unwrap().as_str(), tree.trim());
            sh(
                &site.store.path,
                &format!("GIT_ALTERNATE_OBJECT_DIRECTORIES=lender git fsck --strict {commit}"),
            );
            worktree.mark_stored(commit);
            assert!(worktree.snapshot().await.unwrap().is_none());
        }
    }
}

#[tokio::test]
async fn a_repository_in_a_tracked_files_place_is_kept_as_files() {
    let site = Site::new("echo 1 > top").await;
    let script = "rm top; git init -q top; cd top; echo 2 > f; git add f; git commit -qm Inner";
    assert_eq!(site.show(&site.work(script).await, "top/f"), "2\n");
}

#[tokio::test]
async fn only_what_git_would_take_is_received_in_process() {
    const NAMES: [&str; 14] = [
        "a",
        "a",
        "a.b",
        "b",
        "c",
        "d",
        ".git",
        ".GIT ",
        "git~1",
        "..",
        "",
        "a/b",
        ".g\u{200c}it",
        ".gitmodules",
    ];
    const MODES: [&str; 7] = ["100644", "100644", "120000", "40000", "40000", "040000", "100600"];
    const SOUND: &str = "A <a@example.com> 1 +0000";
    const SIGNATURES: [&str; 6] =
        [SOUND, SOUND, SOUND, "A <a> 01 +0000", "A<a> 1 +0000", "A <a> 1 0"];
    let site = Site::new("touch f").await;
    let (mut random, mut verdicts) = (Rng::with_seed(7), [0; 2]);
    for case in 0..150 {
        let blob = (3, format!("[submodule \"../{case}\"]\npath = x\n").into_bytes());
        let inner = (2, [&b"100644 f\0"[..], &raw_id(&blob)].concat());
        let mut tree = Vec::new();
        for _ in 0..random.usize(1..3) {
            // Half of the entries are sound, so that one fault is often all that is wrong.
            let (names, modes) = if random.bool() { (6, 5) } else { (NAMES.len(), MODES.len()) };
            let (name, mode) = (NAMES[random.usize(..names)], MODES[random.usize(..modes)]);
            let is_folder = mode.ends_with("40000") != (random.u8(..10) == 0);
            tree.extend(format!("{mode} {name}\0").bytes());
            tree.extend(raw_id(if is_folder { &inner } else { &blob }));
        }
        let (tree, author) = ((2, tree), random.choice(SIGNATURES).unwrap());
        let (id, base) = (hex::encode(raw_id(&tree)), &site.base);
        let commit =
            format!("tree {id}\nparent {base}\nauthor {author}\ncommitter {SOUND}\n\nText\n");
        let mut objects = vec![(1, commit.into_bytes()), tree, inner, blob];
        objects.truncate(if random.u8(..8) == 0 { 3 } else { 4 });

        let bytes = pack_of(&site, &objects);
        let (quick, strict) = (site.new_store("quick").await, site.new_store("strict").await);
        let spool = Spool::holding(&strict.path, bytes.clone());
        let is_received = quick.objects.with(move |it| small::receive(it, &bytes)).await.unwrap();
        verdicts[usize::from(is_received)] += 1;
        if is_received {
            let by_git = pack::receive(&strict.git, &spool, &["--strict"]).await;
            assert!(by_git.is_ok(), "case {case}: {by_git:?}");
            sh(
                &quick.path,
                &format!(
                    "GIT_ALTERNATE_OBJECT_DIRECTORIES=lender git fsck --strict {}",
                    hex::encode(raw_id(&objects[0]))
                ),
            );
        } else {
            assert_eq!(sh(&quick.path, "git count-objects"), "0 objects, 0 kilobytes\n");
        }
    }
    assert!(verdicts.iter().all(|count| *count >= 20), "{verdicts:?}");
}

#[tokio::test]
async fn a_merge_in_process_is_the_one_that_git_makes() {
    const PATHS: [&str; 12] =
        ["a", "a/1", "a/2", "a/b", "a/b/1", "a/b/new", "a/new", "a.b", "c", "c/1", "new", "top"];
    let files = "mkdir -p a/b c; for f in a/1 a/2 a/b/1 a.b c/1 top; do seq -f $f%g 9 > $f; done";
    let (site, mut random) = (Site::new(files).await, Rng::with_seed(11));
    let mut commits = Vec::new();
    while commits.len() < 20 {
        let mut script = format!("git checkout -qf {}; set +e\n", site.base);
        for _ in 0..random.usize(1..3) {
            let [path, other] = [(); 2].map(|()| PATHS[random.usize(..PATHS.len())]);
            script += &match random.u8(..7) {
                0 | 1 => format!("echo {} >> {path}\n", commits.len()),
                2 | 3 => format!("mv {path} {other}\n"),
                4 => format!("rm -r {path}\n"),
                5 => format!("rm -r {path}; ln -s {other} {path}\n"),
                _ => format!("chmod +x {path}\n"),
            };
        }
        script += "git add -A; git commit -qm Work > /dev/null && git rev-parse HEAD; true";
        commits.extend(sh(site.repo(), &script).trim().parse::<ObjectId>());
    }

    let mut verdicts = [0; 2];
    for (onto, work) in commits.iter().flat_map(|onto| commits.iter().map(move |it| (onto, it))) {
        let quick = site.store.merge_disjoint(onto, &site.base, work).await;
        verdicts[usize::from(quick.is_some())] += 1;
        if let Some(tree) = quick {
            let by_git = site.store.merge_by_git(onto, &site.base, work).await.unwrap();
            assert_eq!(Merge::Clean(tree), by_git, "{work} onto {onto}");
        }
    }
    assert!(verdicts.iter().all(|count| *count >= 50), "{verdicts:?}");
}

#[tokio::test]
async fn a_large_recycled_slot_is_like_a_new_one() {
    let site = Site::new(&format!("{MANY_FILES}; echo 1 > top; echo '*.log' > .gitignore")).await;
    let outside = site.folder.path().join("outside");
    let expected = sh(site.worktree("first").await.root(), LISTING);
    let scripts = [
        "true",
        "echo 2 > top; echo 2 > d1/new; rm d2/*-7; touch x.log d3/y.log; mkdir -p e/f; touch e/f/g",
        "rm top; mkdir top; touch top/f; rm -r d2; echo 2 > d2",
        "chmod +x top; chmod 444 d1/*-1; mkfifo d2/pipe; git init -q d3",
        "echo '* text eol=crlf' > .gitattributes; echo 2 > top",
        "rm -r d1 d2 d3 d4",
        "mv d1 ../../../../outside; ln -s ../../../../outside d1; mkfifo d1/pipe",
    ];
    for (script, is_staged) in scripts.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        git_dir::remove(&outside).unwrap();
        let mut used = site.worktree("used").await;
        sh(used.root(), script);
        if is_staged {
            used.snapshot().await.unwrap();
            sh(used.root(), "rm -f e/f/g");
        }
        let untouched = fs::File::open(used.root().join("d99")).unwrap();
        drop(used);

        let mut next = site.worktree("next").await;
        assert_eq!(sh(next.root(), LISTING), expected, "{script}");
        assert!(next.snapshot().await.unwrap().is_none(), "{script}");
        if outside.exists() {
            assert_eq!(fs::read_dir(&outside).unwrap().count(), 26);
        } else {
            let inodes = [untouched.metadata(), fs::metadata(next.root().join("d99"))];
            let [old, new] = inodes.map(|folder| folder.unwrap().ino());
            assert_eq!(old, new, "the slot was made anew after `{script}`");
        }
    }
}

#[tokio::test]
async fn a_folder_that_has_settled_keeps_nothing_of_a_later_job() {
    let nested = "for d in d??; do mkdir -p $d/in/most; echo $d > $d/in/most/f; done";
    let mut site = Site::new(&format!("{MANY_FILES}; {nested}; echo 1 > top")).await;
    let expected = sh(site.worktree("first").await.root(), LISTING);
    // A folder settles only once it has been left alone for this long.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let scripts = [
        "touch $A/in/new; mkfifo $B/in/most/pipe; git init -q $B",
        "chmod 444 $A/in/most/f; chmod 555 $B/in",
        "touch -r $A/in/most/f time; echo d00 > $A/in/most/f; touch -r time $A/in/most/f; rm time",
        "touch -r $A/in time; touch $A/in/new; touch -r time $A/in; rm time",
        "touch $B/in/new; mv $A x; mv $B $A; mv x $B",
    ];
    let cases = scripts.into_iter().flat_map(|it| [(it, false), (it, true)]);
    for (number, (script, is_staged)) in (10..).zip(cases) {
        let mut used = site.worktree("used").await;
        let marks = fs::metadata(used.root().join("../../settled")).unwrap().len() / 8;
        assert!(marks > 200, "only {marks} folders had settled");
        sh(used.root(), &format!("A=d{number} B=d{}; {script}", number + 50));
        if is_staged {
            used.snapshot().await.unwrap();
        }
        drop(used);

        let mut next = site.worktree("next").await;
        assert_eq!(sh(next.root(), LISTING), expected, "{script}");
        assert!(next.snapshot().await.unwrap().is_none(), "{script}");
    }

    // Once this has landed, no file that differs leads to the folder.
    let mut used = site.worktree("used").await;
    sh(used.root(), "rm d40/in/most/f; mkfifo d40/in/most/pipe");
    site.base = site.store_snapshot(&mut used).await;
    drop(used);
    assert!(!site.worktree("next").await.root().join("d40/in").exists());
}

#[tokio::test]
async fn a_recycled_slot_loses_an_edit_that_git_would_normalise() {
    for files in ["true", MANY_FILES] {
        let site = Site::new(&format!("{files}; echo '* text' > .gitattributes; echo 1 > f")).await;
        let mut used = site.worktree("used").await;
        sh(used.root(), r"printf '1\r\n' > f; touch -t 200001010000 f new");
        used.snapshot().await.unwrap();
        drop(used);
        assert_eq!(sh(site.worktree("next").await.root(), "cat f"), "1\n");
    }
}

impl Site {
    async fn new_store(&self, name: &str) -> Bare {
        let store = Bare::at(self.folder.path().join(name), self.user.lend().unwrap());
        git_dir::remove(&store.path).unwrap();
        store.create().await.unwrap();
        store
    }
}

/// An object's kind, as a pack numbers it, and its content.
type Raw = (u8, Vec<u8>);

fn raw_id((kind, content): &Raw) -> Vec<u8> {
    let kinds = [git2::ObjectType::Commit, git2::ObjectType::Tree, git2::ObjectType::Blob];
    git2::Oid::hash_object(kinds[usize::from(kind - 1)], content).unwrap().as_bytes().to_vec()
}

/// Builds a pack by hand, since git would refuse to pack some of these objects.
fn pack_of(site: &Site, objects: &[Raw]) -> Vec<u8> {
    let mut pack = [&b"PACK\0\0\0\x02\0\0\0"[..], &[objects.len() as u8]].concat();
    for (kind, content) in objects {
        pack.extend([0x80 | kind << 4 | content.len() as u8 & 0xf, (content.len() >> 4) as u8]);
        ZlibEncoder::new(&content[..], Compression::fast()).read_to_end(&mut pack).unwrap();
    }
    fs::write(site.folder.path().join("body"), &pack).unwrap();
    let sum = sh(site.folder.path(), "sha1sum body 2>/dev/null || shasum body");
    [pack, hex::decode(sum.split(' ').next().unwrap()).unwrap()].concat()
}
