//! Encodings, images, several edits at once, and files that change under the agent.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};

use super::*;

impl Worktree {
    async fn read(&self, file: &str) -> String {
        self.ok("Read", json!({"file_path": file})).await
    }

    fn bytes(&self, file: &str) -> Vec<u8> {
        fs::read(self.root.join(file)).unwrap()
    }
}

fn edit(old: &str, new: &str) -> Value {
    json!({"file_path": "f", "old_string": old, "new_string": new})
}

#[tokio::test]
async fn a_file_is_read_edited_and_rewritten_in_its_own_encoding() {
    type Encode = fn(&str) -> Vec<u8>;
    let cases: [(Encode, &str, &str); 6] = [
        (|text| WINDOWS_1252.encode(text).0.into(), "Le café est très bon", "déjà"),
        (|text| WINDOWS_1251.encode(text).0.into(), "Это обычный русский текст", "слово"),
        (|text| SHIFT_JIS.encode(text).0.into(), "これは日本語のテキストです", "単語"),
        (|text| format!("\u{feff}{text}").into(), "naïve", "☃"),
        (
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "naïve",
            "😀",
        ),
        (
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
            "naïve",
            "😀",
        ),
    ];
    for (encode, line, word) in cases {
        let tree = Worktree::new().await;
        tree.put("f", encode(&format!("{line}\r\nold\r\n")));
        assert!(tree.read("f").await.starts_with(&format!("1\t{line}\n2\told")), "{line}");
        tree.ok("Edit", edit("old", word)).await;
        assert_eq!(tree.bytes("f"), encode(&format!("{line}\r\n{word}\r\n")));
        tree.ok("Write", json!({"file_path": "f", "content": line})).await;
        assert_eq!(tree.bytes("f"), encode(line));
    }
}

#[tokio::test]
async fn an_edit_changes_only_its_own_bytes_whatever_the_encoding_is_taken_for() {
    let tree = Worktree::new().await;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let invalid: Vec<u8> = (0..random.usize(1..12)).map(|_| random.u8(128..)).collect();
        let file = |word: &str| ["naïve ☃ ".as_bytes(), &invalid, b"\n", word.as_bytes()].concat();
        tree.put("f", file("old"));
        tree.ok("Edit", edit("old", "new")).await;
        assert_eq!(tree.bytes("f"), file("new"));
    }
}

#[tokio::test]
async fn utf16_without_a_mark_and_utf32_are_binary() {
    let tree = Worktree::new().await;
    for bytes in [&b"t\0e\0x\0t\0"[..], b"\xff\xfe\0\0t\0\0\0"] {
        tree.put("f", bytes);
        assert_has(&tree.error("Read", json!({"file_path": "f"})).await, "binary");
    }
}

#[tokio::test]
async fn a_character_that_the_encoding_lacks_is_never_lost() {
    let tree = Worktree::new().await;
    tree.put("f", b"caf\xe9 cr\xe8me\n");
    assert_has(&tree.error("Edit", edit("café", "☃")).await, "which has no `☃`");
    assert_eq!(tree.bytes("f"), b"caf\xe9 cr\xe8me\n");
    assert_has(
        &tree.ok("Write", json!({"file_path": "f", "content": "☃"})).await,
        "is now in UTF-8",
    );
    assert_eq!(tree.get("f"), "☃");
}

#[tokio::test]
async fn a_file_that_changed_since_it_was_read_is_not_overwritten_and_not_shown_stale() {
    let tree = Worktree::new().await;
    let write = || json!({"file_path": "f", "content": "mine"});
    tree.put("f", "one two");
    tree.read("f").await;
    tree.ok("Edit", edit("one", "1")).await;
    tree.ok("Write", write()).await;

    tree.sh("cp -p f was; printf 'ours' > f; touch -r was f").await;
    assert_has(&tree.error("Write", write()).await, "has changed since you read it");
    tree.ok("Edit", edit("ou", "you")).await;
    assert_has(&tree.error("Write", write()).await, "has changed since you read it");
    assert_eq!(tree.read("f").await, "1\tyours");
    tree.ok("Write", write()).await;
}

#[tokio::test]
async fn several_edits_are_made_in_turn_or_not_at_all() {
    let tree = Worktree::new().await;
    let edits = |last| json!({"file_path": "f", "edits": [{"old_string": "alpha", "new_string": "beta"}, {"old_string": last, "new_string": "done"}]});
    tree.put("f", "alpha gamma\n");
    let miss = tree.error("MultiEdit", edits("beta gama")).await;
    assert_has(&miss, "Edit 2 failed");
    assert_has(&miss, "beta gamma");
    assert_eq!(tree.get("f"), "alpha gamma\n");
    tree.ok("MultiEdit", edits("beta gamma")).await;
    assert_eq!(tree.get("f"), "done\n");
    tree.desk.add(Effect::Deny, "Edit(f)");
    assert_has(&tree.error("MultiEdit", edits("x")).await, "denied");
}

#[tokio::test]
async fn an_image_is_scaled_to_fit_and_a_damaged_one_is_never_sent() {
    let (tree, mut png) = (Worktree::new().await, Cursor::new(Vec::new()));
    image::GrayImage::new(3136, 200).write_to(&mut png, image::ImageFormat::Png).unwrap();
    tree.put("wide.png", png.get_ref());
    tree.put("cut.png", &png.get_ref()[..60]);

    let outcome = tree.call("Read", json!({"file_path": "wide.png"})).await;

    assert_eq!(outcome.output, "[An image of 3136 by 200 pixels, shown at 1568 by 100.]");
    let shown =
        image::load_from_memory(&BASE64_STANDARD.decode(&outcome.pictures[0].base64).unwrap());
    assert_eq!(shown.unwrap().width(), 1568);
    assert_has(&tree.error("Read", json!({"file_path": "cut.png"})).await, "damaged");
}
