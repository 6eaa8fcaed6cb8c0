use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::Scope;

fn scope(patterns: &str) -> Scope {
    Scope::new(patterns.split_whitespace().map(str::to_owned).collect()).unwrap()
}

#[test]
fn patterns_allow_what_their_writer_means() {
    for (patterns, allowed, refused) in [
        ("", "", "a a/b"),
        ("**", "a .env a/b", ""),
        (".", "a a/b", ""),
        ("./", "a a/b", ""),
        ("api", "api api/a/b web/api/a", "apis/a"),
        ("api/", "api/a web/api/a", "api"),
        ("/api", "api/a", "web/api/a"),
        ("./api", "api/a", "web/api/a"),
        ("./api/**", "api/a ./api/a/b api//a api/a.", "api web/api/a API/a"),
        ("*.md", "a.md docs/导出.md", "a.mdx"),
        ("src/*.{ts,tsx}", "src/a.ts src/a.tsx", "src/a/b.ts"),
        ("a/**/b", "a/b a/x/y/b/c", "a/x"),
        (r"app/\[id\] #notes \!x", "app/[id]/page #notes !x", "app/i"),
        ("api/ !api/keys.py", "api/a", "api/keys.py"),
        ("api/** !./api/gen/ api/gen/keep", "api/a api/gen/keep", "api/gen/a api/gen/a/b"),
        ("** !*.lock", "a/b", "a/Cargo.lock"),
    ] {
        let scope = scope(patterns);
        for (files, expected) in [(allowed, true), (refused, false)] {
            for file in files.split_whitespace() {
                assert_eq!(scope.allows(Path::new(file)), expected, "{patterns} on {file}");
            }
        }
    }
}

#[test]
fn only_paths_inside_the_worktree_are_allowed() {
    let everything = scope("**");
    for path in ["", ".", "/", "/etc/hosts", "..", "a/../../b", &"a/".repeat(100_000)] {
        assert!(!everything.allows(Path::new(path)), "{path}");
    }
    assert!(scope("api/*.py").allows(Path::new(OsStr::from_bytes(b"api/\xff\n.py"))));
}

#[test]
fn the_largest_legal_scope_still_matches() {
    let nested = format!("{}a{}", "{b,".repeat(16), "}".repeat(16));
    let scope = Scope::new(vec!["*x".repeat(16_000), nested]).unwrap();
    assert!(scope.allows(Path::new("a")));
    for patterns in [
        vec!["a".repeat(40_000)],
        vec!["a".to_owned(); 1001],
        vec!["{".repeat(17) + &"}".repeat(17)],
    ] {
        assert!(Scope::new(patterns).is_err());
    }
}
