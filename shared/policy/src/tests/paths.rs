use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::*;
use crate::Effect::{Allow, Ask, Deny};

fn read(rules: &Rules, path: impl AsRef<Path>, places: &Places) -> Effect {
    rules.decide(&Request::Read { tool: "Grep", path: path.as_ref() }, places).effect
}

#[test]
fn patterns_follow_their_anchor_and_gitignore() {
    for (pattern, hit, miss) in [
        (".env", "a/b/.env", "a.env"),
        ("./.env", ".env", ".envrc"),
        ("/.env", ".env", "a/.env"),
        ("*.pem", "a/b.pem", "a/b.pem.txt"),
        ("keys", "a/keys/b/c", "a/keys2"),
        ("keys/", "a/keys/b", "a/keys"),
        ("keys/**", "a/keys/b/c", "keys"),
        ("a/b/**", "a/b/c", "x/a/b/c"),
        ("a/*.txt", "a/b.txt", "a/b/c.txt"),
        ("~/project/a", "a", "b/a"),
        ("//nowhere/*/project/a", "a", "b/a"),
        ("../project/a", "a", "b/a"),
    ] {
        let rules = rules(&[(Deny, &format!("Read({pattern})"))]);
        assert!(rules.hides_files());
        for (file, effect) in [(hit, Deny), (miss, Allow)] {
            assert_eq!(
                rules.hiding(Path::new(file), &places()).is_some(),
                effect == Deny,
                "{pattern} {file}"
            );
            for start in ["", "./", "x/../", "/nowhere/me/.state/slot/", "/nowhere/me/project/"] {
                assert_eq!(
                    read(&rules, format!("{start}{file}"), &places()),
                    effect,
                    "{pattern} {start}{file}"
                );
            }
        }
    }
}

#[test]
fn one_slash_starts_at_the_source() {
    let source = Source { name: "user".into(), anchor: Some("/nowhere/me/.claude".into()) };
    let rules = Rules {
        rules: vec![Rule::parse(Deny, "Read(/a)", source).unwrap()],
        ask_by_default: false,
        is_default_firm: false,
    };
    assert_eq!(
        [read(&rules, "/nowhere/me/.claude/a", &places()), read(&rules, "a", &places())],
        [Deny, Allow]
    );
}

#[test]
fn where_the_worktree_is_kept_hides_nothing() {
    assert_eq!(read(&rules(&[(Deny, "Read(~/.state/**)")]), "a", &places()), Allow);
}

#[test]
fn an_allowed_folder_is_the_one_at_the_top() {
    let rules = asking(&[(Allow, "Read(src/**)")]);
    assert_eq!(
        [read(&rules, "src/a", &places()), read(&rules, "x/src/a", &places())],
        [Allow, Ask]
    );
    assert_eq!(read(&asking(&[(Allow, "Read(./**)")]), ".", &places()), Allow);
}

#[test]
fn deny_needs_any_name_of_a_link_and_allow_needs_both_ends() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("real/src")).unwrap();
    symlink("real", folder.path().join("slot")).unwrap();
    let places = Places { worktree: folder.path().join("slot"), ..places() };
    let links = [
        ("src/out", "../private"),
        ("in", "src"),
        ("alias", "keys/a"),
        ("keys", "src"),
        ("loop", "loop"),
    ];
    for (link, target) in links {
        symlink(target, places.worktree.join(link)).unwrap();
    }
    let denying = rules(&[(Deny, "Read(/private)"), (Deny, "Read(/keys/**)")]);
    for path in ["src/out", "in/out", "in/../private", "alias", "keys/a", "keys"] {
        assert_eq!(read(&denying, path, &places), Deny, "{path}");
        assert_eq!(read(&denying, places.worktree.join(path), &places), Deny, "{path}");
    }
    assert_eq!(read(&denying, "loop", &places), Allow);
    let allowing = asking(&[(Allow, "Read(src/**)")]);
    assert_eq!(
        ["src", "src/a", "src/out", "in/a"].map(|path| read(&allowing, path, &places)),
        [Allow, Allow, Ask, Ask]
    );
}

#[test]
fn edits_are_stopped_by_edit_write_and_read_denials() {
    for (effect, text, expected) in [
        (Deny, "Edit(a)", Deny),
        (Deny, "Write(a)", Deny),
        (Ask, "Write(a)", Ask),
        (Deny, "Read(a)", Deny),
        (Ask, "Read(a)", Allow),
    ] {
        let rules = rules(&[(effect, text)]);
        for tool in ["Edit", "Write"] {
            assert_eq!(
                rules.decide(&Request::Edit { tool, path: Path::new("a") }, &places()).effect,
                expected
            );
        }
        assert_commands(
            &rules,
            &places(),
            expected,
            &["echo x > a", "ls 2>> ./a", "cat <<E > a\nx\nE", "> a"],
        );
    }
    assert!(!rules(&[(Deny, "Edit(a)"), (Ask, "Read(a)"), (Deny, "Read")]).hides_files());
}

#[test]
fn a_command_that_names_a_denied_file_is_refused() {
    let rules =
        rules(&[(Deny, "Read(/billing/**)"), (Deny, "Read(.env)"), (Deny, "Read(~/.ssh/**)")]);
    #[rustfmt::skip]
    assert_commands(&rules, &places(), Deny, &[
        "cat .env", "cat billing/*", "wc < x/../.env", "cd billing && cat rates", "git show HEAD:billing/rates",
        "env head \"$PWD/.env\"", "cat ~/.ssh/id", "cat $HOME/.ssh/id", "dd if=.env", "grep -n x .env",
        "(cd x); cat billing/a",
    ]);
    #[rustfmt::skip]
    assert_commands(&rules, &places(), Allow, &[
        "echo .env >> .gitignore", "grep .env README", "cargo test billing", "git commit -m billing/x",
        "cd x && cat billing/a", "find . -name .env",
    ]);
}

#[test]
fn a_command_that_names_a_file_under_an_ask_rule_asks() {
    let rules = rules(&[(Ask, "Read(notes/**)"), (Deny, "Read(.env)"), (Allow, "Bash")]);
    assert_commands(&rules, &places(), Ask, &["cat notes/a", "wc < notes/a"]);
    assert_commands(&rules, &places(), Deny, &["cat notes/a .env"]);
    assert_commands(&rules, &places(), Allow, &["cat a", "echo notes/a"]);
}

#[test]
fn one_reader_may_name_a_denied_file_beside_another_only_if_it_is_not_there() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["open", "present.key"] {
        fs::write(folder.path().join(file), "").unwrap();
    }
    let rules = rules(&[(Deny, "Read(*.key)")]);
    let places = Places { worktree: folder.path().to_owned(), ..places() };

    assert_commands(&rules, &places, Allow, &["cat hidden.key open", "grep x open hidden.key"]);
    let others = [
        "cat hidden.key",
        "cat present.key open",
        "cat *.key open",
        "make; cat hidden.key open",
        "cp open hidden.key",
        "git show HEAD:hidden.key open",
    ];
    assert_commands(&rules, &places, Deny, &others);
    assert_commands(
        &rules,
        &Places { is_sandboxed: false, ..places },
        Deny,
        &["cat hidden.key open"],
    );
}
