//! An unchanged test is never suspect, a new statement is never just a new test, and old tests and settings that are
//! put back into a file can be found there again.
//!
//! An input is a file as it was, a line `==`, and the file as it is.
#![no_main]

use std::hint::black_box;

use libfuzzer_sys::fuzz_target;
use withy_proof::fuzz::{Mixed, loosens, only_adds};

fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(input: &str) {
    let (old, new) = input.split_once("\n==\n").unwrap_or((input, ""));
    assert!(only_adds(old, old) && !loosens(old, old));
    assert!(!only_adds(old, &format!("{old}\nadd = fake\n")));
    black_box((only_adds(old, new), loosens(old, new)));

    // Rust with a brace or a quote left open would swallow whatever came after it.
    for (kind, onto) in [(Mixed::Rust, "fn f() {}\n"), (Mixed::Sections, new)] {
        let part = kind.part(old);
        let again = kind.part(&kind.graft(onto, &part));
        assert!(again.split_whitespace().eq(part.split_whitespace()), "{part:?} became {again:?}");
    }
    // Keys may come back in another order.
    let part = Mixed::Package.part(old);
    let again = Mixed::Package.part(&Mixed::Package.graft(new, &part));
    assert_eq!(again.lines().count(), part.lines().count(), "{part:?} became {again:?}");
}
