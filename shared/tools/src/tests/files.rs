use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn read_numbers_lines_and_says_how_to_go_on() {
    let tree = Worktree::new().await;
    tree.put("a", b"\xEF\xBB\xBFone\r\n\ttwo\xFF\n\nfour");
    let page =
        |offset: u64, limit: u64| json!({"file_path": "a", "offset": offset, "limit": limit});
    assert_eq!(tree.ok("Read", page(0, 0)).await, "1\tone\n2\t\ttwo\u{FFFD}\n3\t\n4\tfour");
    assert_eq!(tree.ok("Read", page(3, 1)).await, "3\t\n[More follows: Read with offset 4.]");
    assert_eq!(tree.ok("Read", page(4, 1)).await, "4\tfour");
    for offset in [5, u64::MAX] {
        assert_has(&tree.error("Read", page(offset, u64::MAX)).await, "has 4 lines");
    }
}

#[tokio::test]
async fn following_the_pages_gives_every_line_once() {
    let tree = Worktree::new().await;
    let lines: Vec<_> = (0..3_000).map(|n| "語🌿".repeat(n % 40)).collect();
    tree.put("a", lines.join("\n"));
    let (mut seen, mut offset) = (Vec::new(), Some(1));
    while let Some(first) = offset.take() {
        let page =
            tree.ok("Read", json!({"file_path": "a", "offset": first, "limit": 9_999})).await;
        for line in page.lines() {
            match line.strip_prefix("[More follows: Read with offset ") {
                Some(rest) => offset = Some(rest.trim_end_matches(".]").parse().unwrap()),
                None => seen.push(line.split_once('\t').unwrap().1.to_owned()),
            }
        }
    }
    assert!(seen == lines);
}

#[tokio::test]
async fn read_cuts_a_long_line_between_characters() {
    let tree = Worktree::new().await;
    for start in ["", "a", "ab", "abc"] {
        tree.put("a", format!("{start}{}\nnext", "🌿".repeat(50_000)));
        let shown = format!("1\t{start}{} [line cut]\n2\tnext", "🌿".repeat(2_000 - start.len()));
        assert!(tree.ok("Read", json!({"file_path": "a"})).await == shown);
    }
}

#[tokio::test]
async fn what_cannot_be_shown_or_changed_is_explained() {
    let tree = Worktree::new().await;
    tree.put("folder/empty", "");
    fs::File::create(tree.root.join("huge")).unwrap().set_len(1 << 33).unwrap();
    let file =
        |path| json!({"file_path": path, "content": "", "old_string": "a", "new_string": "b"});
    assert_eq!(
        tree.ok("Read", tree.fit("Read", file("folder/empty"))).await,
        "[The file is empty.]"
    );
    for (tool, path, explanation) in [
        ("Read", "huge", "binary (8589934592 bytes)"),
        ("Edit", "huge", "up to 16 MiB"),
        ("Read", "folder", "is a folder"),
        ("Write", "folder", "is a folder"),
        ("Write", "new/", "is a folder"),
        ("Write", "folder/empty/below", "Not a directory"),
        ("Read", "missing", "does not exist"),
        ("Edit", "missing", "does not exist"),
    ] {
        assert_has(&tree.error(tool, tree.fit(tool, file(path))).await, explanation);
    }
}

#[tokio::test]
async fn write_and_edit_keep_the_mode_and_spare_hard_links() {
    let tree = Worktree::new().await;
    let write = |content| json!({"file_path": "a/b/run", "content": content});
    assert_eq!(tree.ok("Write", write("first")).await, "Created `a/b/run` (5 bytes).");
    tree.sh("chmod 751 a/b/run; ln a/b/run ../store").await;
    assert_eq!(tree.ok("Write", write("x\r\nx")).await, "Replaced `a/b/run` (4 bytes).");
    let mut edit = json!({"file_path": "a/b/run", "old_string": "x", "new_string": "y"});
    assert_has(&tree.error("Edit", edit.clone()).await, "set replace_all");
    edit["replace_all"] = json!(true);
    assert_eq!(tree.ok("Edit", edit).await, "Edited `a/b/run` at 2 places (lines 1, 2).");
    assert_eq!((tree.get("a/b/run"), tree.get("../store")), ("y\r\ny".into(), "first".into()));
    assert_eq!(tree.root.join("a/b/run").metadata().unwrap().permissions().mode() & 0o777, 0o751);
    assert_eq!(fs::read_dir(tree.root.join("a/b")).unwrap().count(), 1);
}

#[tokio::test]
async fn an_edit_with_spaces_for_a_tab_is_told_so() {
    let tree = Worktree::new().await;
    tree.put("Makefile", "all:\n\tcc main.c\n");
    let edit = json!({"file_path": "Makefile", "old_string": "    cc main.c", "new_string": "x"});
    let error = tree.error("Edit", edit).await;
    assert_has(&error, "Only whitespace differs");
    assert_has(&error, "\n2\t\tcc main.c");
    assert_eq!(tree.get("Makefile"), "all:\n\tcc main.c\n");
}

#[tokio::test]
async fn writing_an_ignored_file_says_that_it_will_not_land() {
    let tree = Worktree::new().await;
    tree.put(".gitignore", "*.log\n");
    tree.put("../git/info/exclude", "private/\n");
    tree.sh("touch tracked.log; git add -f tracked.log").await;
    for (path, ignored) in [
        ("a.log", true),
        ("private/a", true),
        (":(top)-$(touch ran) '\"\n.log", true),
        ("tracked.log", false),
        ("a.txt", false),
    ] {
        let arguments =
            json!({"file_path": path, "content": "a", "old_string": "a", "new_string": ""});
        for tool in ["Write", "Edit"] {
            let output = tree.ok(tool, tree.fit(tool, arguments.clone())).await;
            assert_eq!(output.contains("won't land"), ignored, "{output}");
        }
    }
    assert!(!tree.root.join("ran").exists());
}
