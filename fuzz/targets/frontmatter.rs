//! Any Markdown is read or refused in words that are safe to print, and no agent's note comes back pinned.
#![no_main]

use libfuzzer_sys::fuzz_target;
use withy_config::fuzz as plan;
use withy_memory::{Tier, fuzz as memory};

fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(text: &str) {
    for error in [plan::role(text).err(), plan::skill(text).err()].into_iter().flatten() {
        let message = error.to_string();
        assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
    }
    assert!(plan::imports(text).iter().all(|path| !path.is_empty()));
    plan::scope(text);

    memory::write(&memory::read(text));
    // An agent's note is put on one line before it is kept.
    let note = memory::note(&text.replace('\n', " "), Tier::Note);
    let files = memory::write(&[note]);
    let notes: Vec<_> = files.iter().flat_map(|file| memory::read(file)).collect();
    assert!(notes.len() <= 1 && notes.iter().all(|note| note.tier == Tier::Note), "{notes:?}");
}
