//! Whether the user has agreed to what a repository's own files ask for.
//!
//! A digest of what they agreed to is kept for each repository, so any change to it is asked about anew.

use std::fs;
use std::io::{self, BufRead, IsTerminal, Read};
use std::path::Path;

use sha2::{Digest, Sha256};
use withy_coordinator::Home;
use withy_plan::Privilege;

use crate::error::{Error, Result};
use crate::places;
use crate::repository::Repository;
use crate::terminal::{self, Page, Tone};

const FOLDER: &str = "trust";
/// More than this could push what matters off the screen, so it is not offered at a prompt.
const MAX_SHOWN_LINES: usize = 100;
const MAX_SHOWN_BYTES: usize = 8000;
const MAX_ANSWER_BYTES: u64 = 1024;

/// How a command may come by the user's agreement.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consent {
    /// They said `--trust`.
    pub is_given: bool,
    /// Nothing is to be asked or stored.
    pub is_dry_run: bool,
}

/// What a repository asks for, and whether it gets it.
pub struct Trust {
    asked: Vec<Privilege>,
    is_granted: bool,
}

impl Trust {
    /// Asks the user if need be, and if they are there. `home` is withy's state folder, which need not exist yet.
    pub fn settle(repository: &Repository, home: &Path, consent: Consent) -> Result<Self> {
        let root = repository.git.root();
        let user = places::user_config();
        let asked = root.map(|root| withy_plan::privileges(root, user.as_deref()));
        let asked = asked.transpose()?.unwrap_or_default();
        let (record, digest) = (home.join(FOLDER).join(&repository.id), digest(&asked));
        if asked.is_empty() || fs::read_to_string(&record).is_ok_and(|known| known == digest) {
            return Ok(Self { asked, is_granted: true });
        }
        let is_granted =
            consent.is_given || !consent.is_dry_run && ask(repository.git.top(), &asked);
        if is_granted && !consent.is_dry_run {
            Home::open(home).map_err(Error::new)?;
            // A record that is cut short matches nothing, so it needs no atomic write.
            let stored =
                fs::create_dir_all(home.join(FOLDER)).and_then(|()| fs::write(&record, digest));
            stored.map_err(|error| {
                Error::new(format!("cannot write {}: {error}", record.display()))
                    .hint("check its permissions, and that the disk has room")
            })?;
        }
        Ok(Self { asked, is_granted })
    }

    pub fn granted(&self) -> &[Privilege] {
        if self.is_granted { &self.asked } else { &[] }
    }

    pub fn denied(&self) -> &[Privilege] {
        if self.is_granted { &[] } else { &self.asked }
    }

    /// One warning for each file that is not obeyed in full.
    pub fn warnings(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.denied().chunk_by(|one, other| one.file == other.file).map(|same_file| {
            let file = same_file[0].file;
            let settings: Vec<_> = same_file.iter().map(|asked| asked.setting.as_str()).collect();
            let warning = format!(
                "ignored {} in {file}, as you have not trusted this repository with its present settings: read \
                 the file, then agree with --trust",
                settings.join(", ")
            );
            (file, warning)
        })
    }
}

fn digest(asked: &[Privilege]) -> String {
    let mut hash = Sha256::new();
    for part in asked.iter().flat_map(|asked| [asked.file, &asked.setting, &asked.value]) {
        hash.update(format!("{}:{part}", part.len()));
    }
    hex::encode(hash.finalize())
}

fn ask(root: &Path, asked: &[Privilege]) -> bool {
    let values = || asked.iter().map(|asked| asked.value.as_str());
    let fits = values().map(str::len).sum::<usize>() <= MAX_SHOWN_BYTES
        && values().flat_map(str::lines).count() <= MAX_SHOWN_LINES;
    if !(fits && io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return false;
    }
    terminal::note(|page| question(page, root, asked));
    let mut answer = String::new();
    let read = io::stdin().lock().take(MAX_ANSWER_BYTES).read_line(&mut answer);
    terminal::note(Page::end);
    read.is_ok() && matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes")
}

fn question(page: &mut Page, root: &Path, asked: &[Privilege]) {
    page.line(Tone::Strong, &format!("The repository at {} asks withy to:", root.display()));
    for Privilege { file, setting, effect, value } in asked {
        page.gap();
        page.put(Tone::Plain, &format!("  {effect} "));
        page.line(Tone::Faint, &format!("({setting} in {file})"));
        for line in value.trim_end_matches('\n').split('\n') {
            page.put(Tone::Faint, "  | ").line(Tone::Accent, &spelled_out(line));
        }
    }
    page.gap();
    page.put(Tone::Strong, "Trust it? If not, withy goes on without these. [y/N] ");
}

/// A page drops a whole escape sequence, and a command could hide inside one. Here every character is shown.
fn spelled_out(line: &str) -> String {
    let spell = |character: char| match character {
        '\\' | '\'' | '"' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    line.chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_question_hides_nothing_of_a_command() {
        let value = "echo 'é'\x1b]0;; touch hidden\x07\rfine\u{202e}\nTrust it?".to_owned();
        let asked = [Privilege { file: "a.toml", setting: "up".into(), effect: "run this", value }];
        insta::assert_snapshot!(Page::sample(80, |page| question(page, Path::new("/r"), &asked)), @r"
        The repository at /r asks withy to:

          run this (up in a.toml)
          | echo 'é'\u{1b}]0;; touch hidden\u{7}\rfine\u{202e}
          | Trust it?

        Trust it? If not, withy goes on without these. [y/N]
        ");
    }
}
