//! Classifies how much harm a command can do, for when no rule matches it.

use std::path::Path;

use super::files::is_stream;
use super::part::{FIND_RUNS, Part, is_among};
use super::word::Word;
use crate::Places;
use crate::location::without_dots;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    ReadOnly,
    Changing,
    /// It can't be undone, or it leaves the sandbox. The text says how.
    Destructive(&'static str),
}

const PUBLISHES: &str = "publishes something, which can't be undone";
const DEPLOYS: &str = "changes live infrastructure";

/// Programs, their destructive subcommands, and the harm.
const SUBCOMMANDS: [(&str, &str, &str); 10] = [
    ("cargo", "publish yank", PUBLISHES),
    ("npm pnpm yarn bun", "publish unpublish", PUBLISHES),
    ("uv poetry hatch pdm flit", "publish", PUBLISHES),
    ("twine", "upload", PUBLISHES),
    ("gem", "push yank", PUBLISHES),
    ("docker podman", "push", PUBLISHES),
    ("terraform tofu", "apply destroy", DEPLOYS),
    ("pulumi", "up destroy", DEPLOYS),
    ("kubectl", "apply delete drain", DEPLOYS),
    ("helm", "install upgrade uninstall delete", DEPLOYS),
];

/// No argument makes these write a file or run a program.
const READERS: &str = ": basename cat cd cmp comm cut df diff dirname du echo egrep exit false fgrep grep head id jq \
    ls md5sum nl od popd pushd pwd readlink realpath seq sha1sum sha256sum sleep stat tac tail tr true type uname wc \
    which whoami";
const GIT_READERS: &str = "blame cat-file describe diff grep log ls-files ls-tree merge-base rev-list rev-parse \
    shortlog show show-ref status";

impl Class {
    pub(crate) fn of(part: &Part, places: &Places) -> Class {
        match harm(part, places) {
            Some(harm) => Class::Destructive(harm),
            None if part.is_system_program()
                && part.has_harmless_variables()
                && only_reads(part) =>
            {
                Class::ReadOnly
            }
            None => Class::Changing,
        }
    }
}

fn harm(part: &Part, places: &Places) -> Option<&'static str> {
    let arguments = part.arguments_past_global_flags();
    match part.program() {
        "sudo" | "doas" | "su" => Some("runs as another user"),
        "shutdown" | "reboot" | "halt" | "poweroff" => Some("stops the machine"),
        "git" => (arguments.first()?.text == "push").then_some("changes another repository"),
        "rm" => removes_everything(part, places)
            .then_some("removes the whole worktree, the home folder or more"),
        "dd" => arguments.iter().any(is_output_device).then_some("overwrites a device"),
        program if program.starts_with("mkfs") || is_among(program, "wipefs fdisk parted") => {
            Some("erases a disk")
        }
        _ if arguments.iter().any(|word| is_among(&word.text, "--dry-run --help")) => None,
        program => {
            let (_, subcommands, harm) =
                SUBCOMMANDS.iter().find(|(programs, ..)| is_among(program, programs))?;
            has_subcommand(part, subcommands).then_some(*harm)
        }
    }
}

/// A word after a flag may be the flag's value or the subcommand, so the search goes on past it.
fn has_subcommand(part: &Part, subcommands: &str) -> bool {
    for (before, word) in part.words.iter().zip(part.arguments()) {
        if is_among(&word.text, subcommands) {
            return true;
        }
        let may_be_value = before.is_flag() && !before.text.contains('=');
        if !word.text.starts_with(['-', '+']) && !may_be_value {
            break;
        }
    }
    false
}

fn is_output_device(word: &Word) -> bool {
    let output = word.text.strip_prefix("of=");
    output.is_some_and(|path| {
        path.starts_with("/dev/") && !path.starts_with("/dev/shm/") && !is_stream(path)
    })
}

fn removes_everything(part: &Part, places: &Places) -> bool {
    let is_recursive =
        part.arguments().iter().any(|word| word.has_short_flag("rR") || word.text == "--recursive");
    let is_everything = |word: &Word| {
        // Treat `dir/*` like `dir`.
        let folder =
            word.text.strip_suffix('*').filter(|rest| rest.is_empty() || rest.ends_with('/'));
        let file = part
            .folder
            .file(&folder.map_or_else(|| word.clone(), |rest| Word::new(&format!("{rest}."))));
        let path = without_dots(&places.worktree.join(file.path(places)));
        let home = places.home.as_deref().unwrap_or(Path::new("/~"));
        file.is_certain()
            && [&places.worktree, &places.checkout, home].iter().any(|kept| kept.starts_with(&path))
    };
    is_recursive
        && part
            .arguments()
            .iter()
            .filter(|word| !word.is_flag() && !word.text.is_empty())
            .any(is_everything)
}

fn only_reads(part: &Part) -> bool {
    let arguments = part.arguments();
    // A computed word could turn out to be any flag.
    let lacks =
        |acts: fn(&Word) -> bool| !arguments.iter().any(|word| word.is_computed || acts(word));
    match part.program() {
        "find" => lacks(|word| {
            is_among(&word.text, FIND_RUNS)
                || is_among(&word.text, "-delete -fls -fprint -fprint0 -fprintf")
        }),
        "sort" => lacks(|word| {
            word.has_short_flag("o")
                || word.text.starts_with("--o")
                || word.text.starts_with("--co")
        }),
        "rg" => {
            lacks(|word| word.text.starts_with("--pre") || word.text.starts_with("--hostname-bin"))
        }
        "uniq" => lacks(|word| !word.is_flag() || is_among(&word.text, "- --")),
        "printf" | "test" => !arguments.iter().any(|word| word.text.starts_with("-v")),
        "command" => arguments.first().is_some_and(|word| word.has_short_flag("vV")),
        "git" => git_only_reads(part) && lacks(is_git_acting),
        program => is_among(program, READERS),
    }
}

fn git_only_reads(part: &Part) -> bool {
    let Some((subcommand, rest)) = part.arguments_past_global_flags().split_first() else {
        return false;
    };
    let mut global_flags =
        part.arguments().iter().rev().skip(rest.len() + 1).filter(|word| word.is_flag());
    let only_lists = is_among(&subcommand.text, "branch tag remote")
        && rest
            .iter()
            .all(|word| is_among(&word.text, "-a -r -v -vv -l --all --list --show-current"));
    global_flags.all(|flag| is_among(&flag.text, "-C -P --no-pager"))
        && (only_lists || is_among(&subcommand.text, GIT_READERS))
}

fn is_git_acting(word: &Word) -> bool {
    word.has_short_flag("O")
        || ["--ou", "--op", "--ext"].iter().any(|start| word.text.starts_with(start))
}
