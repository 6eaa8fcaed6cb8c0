//! A patch adds and removes as many lines as it says, and turns its own old side into its new side.
//!
//! An input is a file, a line `==`, and the hunks of an `apply_patch` call.
#![no_main]

use libfuzzer_sys::fuzz_target;
use withy_tools::fuzz::apply_patch;

fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(input: &str) {
    let (old, patch) = input.split_once("\n==\n").unwrap_or(("", input));
    if let Ok(new) = apply_patch(old.as_bytes(), patch) {
        let new = String::from_utf8(new).expect("text stays text");
        let marked = |mark: char| patch.lines().filter(|line| line.starts_with(mark)).count();
        assert_eq!(new.lines().count() + marked('-'), old.lines().count() + marked('+'), "{new:?}");
    }

    let patch = patch.replace('\r', "");
    let hunk: Vec<&str> = patch.lines().filter(|line| line.starts_with([' ', '-', '+'])).collect();
    if !hunk.is_empty() {
        let new = apply_patch(side(&hunk, '-').as_bytes(), &hunk.join("\n"));
        assert_eq!(new, Ok(side(&hunk, '+').into_bytes()));
    }
}

/// The lines that stay, and those with this mark.
fn side(hunk: &[&str], mark: char) -> String {
    let lines = hunk.iter().filter_map(|line| line.strip_prefix([' ', mark]));
    lines.flat_map(|line| [line, "\n"]).collect()
}
