//! Following a check never leaves the worktree, and making it strict only puts words in.
//!
//! An input is a check, and then its files, each under a line such as `== Makefile`.
#![no_main]

use std::collections::BTreeMap;
use std::path::{Component, Path};

use libfuzzer_sys::fuzz_target;
use withy_policy::strict;

fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(input: &str) {
    let mut parts = input.split("\n== ");
    let script = parts.next().unwrap_or_default();
    let files = parts.filter_map(|part| part.split_once('\n'));
    let files: BTreeMap<&Path, &str> = files.map(|(name, text)| (Path::new(name), text)).collect();

    let found = withy_proof::fuzz::scripts(script, &|path: &Path| {
        assert!(is_inside(path), "{path:?}");
        files.get(path).map(|text| (*text).to_owned())
    });
    assert!(found.files.iter().all(|path| is_inside(path)), "{:?}", found.files);
    assert!(found.programs.is_subset(&found.files), "{:?}", found.programs);
    assert!(found.commands.starts_with(script));

    let hardened = strict(script);
    match hardened.strip_prefix("set -eo pipefail; ") {
        Some(rest) => {
            let mut rest = rest.chars();
            assert!(script.chars().all(|own| rest.any(|it| it == own)), "{hardened:?}");
        }
        None => assert!(hardened.ends_with("exit 2"), "{hardened:?}"),
    }
}

fn is_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}
