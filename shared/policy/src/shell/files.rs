//! The files that a command names, and the folder that it runs in.

use std::path::{Path, PathBuf};

use super::part::{Part, is_among};
use super::word::Word;
use crate::Places;

const HOME: [&str; 3] = ["~", "$HOME", "${HOME}"];
const HERE: [&str; 4] = ["$PWD", "${PWD}", "$(pwd)", "`pwd`"];
const MAX_FOLDER_BYTES: usize = 512;

/// The current folder after any `cd`: relative to the worktree, to `~`, or absolute. `None` if unknown.
#[derive(Clone, Debug)]
pub(super) struct Folder(Option<PathBuf>);

impl Folder {
    pub(super) fn top() -> Folder {
        Folder(Some(PathBuf::new()))
    }

    /// Where the shell is after the command, if it succeeds.
    pub(super) fn after(&self, part: &Part) -> Folder {
        if !is_among(part.program(), "cd pushd popd") {
            return self.clone();
        }
        let target =
            part.arguments().iter().find(|word| !word.is_flag()).map(|word| self.file(word));
        Folder(
            target
                .filter(|to| to.is_certain && to.path.as_os_str().len() <= MAX_FOLDER_BYTES)
                .map(|to| to.path),
        )
    }

    pub(super) fn file(&self, word: &Word) -> File {
        let (first, rest) = word.text.split_once('/').unwrap_or((&word.text, ""));
        let here = self.0.as_deref().unwrap_or(Path::new(""));
        let is_rest_literal = !rest.contains(['$', '`', '*', '?', '[', '{']);
        let (path, is_certain) = if HOME.contains(&first) {
            (Path::new("~").join(rest), is_rest_literal)
        } else if HERE.contains(&first) {
            (here.join(rest), is_rest_literal && self.0.is_some())
        } else {
            let is_placed =
                word.text.starts_with('/') || (self.0.is_some() && !first.starts_with('~'));
            (here.join(&word.text), is_placed && !word.is_computed)
        };
        File { name: word.text.clone(), path, is_certain }
    }
}

#[derive(Debug)]
pub(crate) struct File {
    name: String,
    path: PathBuf,
    is_certain: bool,
}

impl File {
    /// The path as written in the command.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Absolute, or relative to the top of the worktree.
    pub(crate) fn path(&self, places: &Places) -> PathBuf {
        match self.path.strip_prefix("~") {
            Ok(rest) => places.home.as_deref().unwrap_or(Path::new("/~")).join(rest),
            Err(_) => self.path.clone(),
        }
    }

    /// False when the path is only the best guess.
    pub(crate) fn is_certain(&self) -> bool {
        self.is_certain
    }
}

/// Whether writing to it changes no file.
pub(super) fn is_stream(path: &str) -> bool {
    let is_descriptor =
        path.strip_prefix("/dev/fd/").is_some_and(|number| number.parse::<u32>().is_ok());
    is_descriptor || is_among(path, "/dev/null /dev/zero /dev/stdout /dev/stderr /dev/tty")
}

/// The arguments that may be files which the command reads. Messages and search patterns are left out.
pub(super) fn arguments(part: &Part) -> Vec<File> {
    let program = part.program();
    if is_among(program, "echo printf export") {
        return Vec::new();
    }
    let names_its_pattern = part.arguments().iter().any(|word| is_among(&word.text, "-e -f"));
    let mut awaits_pattern =
        is_among(program, "grep egrep fgrep rg sed awk jq") && !names_its_pattern;
    let mut files = Vec::new();
    for (before, word) in part.words.iter().zip(part.arguments()) {
        let is_text =
            is_among(&before.text, "-name -iname -path --message --exclude --exclude-dir")
                || (program == "git" && is_among(&before.text, "-m -am -qm -qam"))
                || (is_among(program, "grep egrep fgrep rg sed") && before.text == "-e");
        if is_text || word.text.is_empty() || word.text.starts_with("--exclude") {
            continue;
        }
        if !word.is_flag() && !std::mem::take(&mut awaits_pattern) {
            files.push(part.folder.file(word));
        }
        // As in `--file=x`, `if=x` and `HEAD:x`.
        let separator = if program == "git" { ':' } else { '=' };
        if let Some((_, value)) =
            word.text.split_once(separator).filter(|(_, value)| !value.is_empty())
        {
            files.push(part.folder.file(&Word { text: value.to_owned(), ..word.clone() }));
        }
    }
    files
}
