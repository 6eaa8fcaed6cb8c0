//! Whether the user has agreed to what a repository's own files ask for.
//!
//! A digest of what they agreed to, hooks' scripts included, is kept for each repository, so any change to it is asked about anew.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha2::{Digest, Sha256};
use withy_client::clean::spell_out;
use withy_config::{PROJECT_CONFIG, Privilege, Sources, is_project_file};
use withy_coordinator::Home;

use crate::error::{Error, Result};
use crate::hook_files::HookFiles;
use crate::places;
use crate::render::words;
use crate::repository::Repository;
use crate::terminal::{self, Page, Tone, keyboard};

const FOLDER: &str = "trust";
/// More than this could push what matters off the screen, so it is not offered at a prompt.
const MAX_SHOWN_LINES: usize = 100;
const MAX_SHOWN_BYTES: usize = 8000;
/// Allow rules and scripts come by the hundred, so only some of them are shown.
const SHOWN_OF_MANY: usize = 10;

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
    granted: Vec<Privilege>,
    denied: Vec<Privilege>,
    /// The scripts of the hooks that were granted, as they were when the digest was taken.
    scripts: HookFiles,
}

impl Trust {
    /// Asks the user if need be, and if they are there. `folder` is the run's. `home` is withy's state folder, which need not exist yet.
    pub fn settle(
        repository: &Repository,
        folder: &Path,
        home: &Path,
        consent: Consent,
    ) -> Result<Self> {
        let root = repository.git.root();
        let asked = withy_config::privileges(&Sources {
            folder: folder.to_owned(),
            ..places::sources(root)
        })?;
        let scripts =
            root.map(|root| scripts(root, folder, &asked)).transpose()?.unwrap_or_default();
        let (record, whole) = (record_name(repository, &asked), digest(&asked, &scripts));
        let is_known = asked.is_empty() || is_remembered(home, &record, &whole);
        if !is_known && !consent.is_given {
            let (config, others): (Vec<_>, Vec<_>) = asked.iter().cloned().partition(is_in_config);
            let is_own = is_remembered(
                home,
                &own_record(repository),
                &digest(&config, &HookFiles::default()),
            );
            let (granted, denied) =
                if is_own { (config, others) } else { (Vec::new(), asked.clone()) };
            if denied.is_empty()
                || consent.is_dry_run
                || !ask(repository.git.top(), &denied, &scripts)
            {
                return Ok(Self { granted, denied, scripts: HookFiles::default() });
            }
        }
        if !is_known && !consent.is_dry_run {
            remember(home, &record, &whole)?;
        }
        Ok(Self { granted: asked, denied: Vec::new(), scripts })
    }

    /// Agrees to the config that the user has just had written, and to none of the repository's other files.
    pub fn own_config(repository: &Repository, home: &Path) -> Result<()> {
        let mut asked = withy_config::privileges(&places::sources(repository.git.root()))?;
        asked.retain(is_in_config);
        if asked.is_empty() {
            return Ok(());
        }
        remember(home, &own_record(repository), &digest(&asked, &HookFiles::default()))
    }

    /// The config files of the user, and of `repository` as far as it has been trusted. Nothing is asked.
    pub fn sources(repository: Option<&Repository>) -> Result<(Sources, Option<Self>)> {
        let checkout = repository.and_then(|repository| repository.git.root());
        let (home, consent) =
            (places::home_path(checkout)?, Consent { is_given: false, is_dry_run: true });
        let trust = repository
            .map(|repository| Self::settle(repository, &repository.folder, &home, consent))
            .transpose()?;
        let trusted = trust.iter().flat_map(Self::granted).cloned().collect();
        Ok((
            Sources {
                trusted,
                ..repository.map_or_else(|| places::sources(None), Repository::sources)
            },
            trust,
        ))
    }

    pub fn granted(&self) -> &[Privilege] {
        &self.granted
    }

    pub fn denied(&self) -> &[Privilege] {
        &self.denied
    }

    /// The scripts that the user has agreed to.
    pub fn hook_files(&self) -> HookFiles {
        self.scripts.clone()
    }

    /// One warning for each file that is not obeyed in full.
    pub fn warnings(&self) -> impl Iterator<Item = (&str, String)> {
        self.denied().chunk_by(|one, other| one.file == other.file).map(|same_file| {
            let file = same_file[0].file.as_str();
            let (hooks, others): (Vec<_>, Vec<_>) = same_file.iter().partition(|it| it.is_hooks());
            let settings = Vec::from_iter(others.iter().map(|it| it.setting.as_str())).join(", ");
            let outcome = match (others.is_empty(), hooks.is_empty()) {
                (true, _) => format!("the hooks in {file} can only object"),
                (_, true) => format!("ignored {settings} in {file}"),
                _ => format!("ignored {settings} in {file}, and its hooks can only object"),
            };
            let warning = format!(
                "{outcome}, as you have not trusted this repository with its present settings: read them, then \
                 agree with --trust"
            );
            (file, warning)
        })
    }
}

/// Whether the user's last yes under this name was to `digest`.
pub fn is_remembered(home: &Path, name: &str, digest: &str) -> bool {
    fs::read_to_string(home.join(FOLDER).join(name)).is_ok_and(|known| known == digest)
}

pub fn remember(home: &Path, name: &str, digest: &str) -> Result<()> {
    Home::open(home).map_err(Error::new)?;
    let record = home.join(FOLDER).join(name);
    // A record that is cut short matches nothing, so it needs no atomic write.
    let stored = fs::create_dir_all(home.join(FOLDER)).and_then(|()| fs::write(&record, digest));
    stored.map_err(|error| {
        Error::new(format!("cannot write {}: {error}", record.display()))
            .hint("check its permissions, and that the disk has room")
    })
}

fn is_in_config(asked: &Privilege) -> bool {
    asked.file == PROJECT_CONFIG
}

fn own_record(repository: &Repository) -> String {
    format!("{}-init", repository.id)
}

/// The files of the hooks that the project at `root` would have, were it trusted.
fn scripts(root: &Path, folder: &Path, asked: &[Privilege]) -> Result<HookFiles> {
    let mut scripts = HookFiles::default();
    if asked.iter().any(Privilege::is_hooks) {
        let sources = Sources {
            trusted: asked.to_vec(),
            folder: folder.to_owned(),
            ..places::sources(Some(root))
        };
        let mut hooks = withy_config::load_settings(&sources)?.hooks;
        hooks.retain(|hook| is_project_file(&hook.source));
        scripts.add_for(root, &hooks);
    }
    Ok(scripts)
}

/// A folder with settings of its own has its own record, so that agreeing there takes back nothing that was agreed elsewhere.
fn record_name(repository: &Repository, asked: &[Privilege]) -> String {
    let mut folders = asked.iter().filter_map(|asked| Some(asked.file.rsplit_once("/.claude/")?.0));
    match folders.next_back() {
        Some(folder) => format!("{}-{}", repository.id, hex::encode(&Sha256::digest(folder)[..8])),
        None => repository.id.clone(),
    }
}

fn digest(asked: &[Privilege], scripts: &HookFiles) -> String {
    let mut hash = Sha256::new();
    for part in asked.iter().flat_map(|asked| [&asked.file, &asked.setting, &asked.value]) {
        hash.update(format!("{}:{part}", part.len()));
    }
    for part in scripts.iter().flat_map(|it| [it.path.as_os_str().as_bytes(), &it.content]) {
        hash.update(format!("{}:", part.len()));
        hash.update(part);
    }
    hex::encode(hash.finalize())
}

fn ask(root: &Path, asked: &[Privilege], scripts: &HookFiles) -> bool {
    let lines = || asked.iter().flat_map(|asked| shown(asked).0);
    let fits = lines().map(str::len).sum::<usize>() <= MAX_SHOWN_BYTES
        && lines().count() <= MAX_SHOWN_LINES;
    if !(fits && keyboard::is_at_hand()) {
        return false;
    }
    terminal::note(|page| question(page, root, asked, scripts));
    matches!(keyboard::answer().as_deref(), Some("y" | "yes"))
}

/// The lines of a value that the question shows, and how many it leaves out.
fn shown(asked: &Privilege) -> (Vec<&str>, usize) {
    let mut lines: Vec<_> = asked.value.trim_end_matches('\n').split('\n').collect();
    let count = lines.len();
    if asked.is_allow_rules() && count > SHOWN_OF_MANY {
        // The shortest rules tend to allow the most.
        lines.sort_by_key(|rule| rule.len());
        lines.truncate(SHOWN_OF_MANY);
    }
    let left_out = count - lines.len();
    (lines, left_out)
}

fn question(page: &mut Page, root: &Path, asked: &[Privilege], scripts: &HookFiles) {
    page.line(Tone::Strong, &format!("The repository at {} asks withy to:", root.display()));
    for privilege @ Privilege { file, setting, effect, .. } in asked {
        page.gap();
        page.put(Tone::Plain, &format!("  {effect} "));
        page.line(Tone::Faint, &format!("({setting} in {file})"));
        let (lines, left_out) = shown(privilege);
        for line in lines {
            page.put(Tone::Faint, "  | ").line(Tone::Accent, &spell_out(line));
        }
        if left_out > 0 {
            page.line(Tone::Warning, &format!("  ... and {left_out} more: read them in {file}"));
        }
    }
    let scripts: Vec<_> = scripts.iter().map(|it| spell_out(&it.path.to_string_lossy())).collect();
    if !scripts.is_empty() {
        page.gap();
        let scripts = words::list(&scripts, SHOWN_OF_MANY);
        page.line(Tone::Plain, &format!("  The hooks come with these files: {scripts}"));
    }
    page.gap();
    page.put(Tone::Strong, "Trust it? If not, withy goes on without these. [y/N] ");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_question_hides_nothing_of_a_command() {
        let value = "echo 'é'\x1b]0;; touch hidden\x07\rfine\u{202e}\nTrust it?".to_owned();
        let asked =
            [Privilege { file: "a.toml".into(), setting: "up".into(), effect: "run this", value }];
        insta::assert_snapshot!(Page::sample(80, |page| question(page, Path::new("/r"), &asked, &HookFiles::default())), @r"
        The repository at /r asks withy to:

          run this (up in a.toml)
          | echo 'é'\u{1b}]0;; touch hidden\u{7}\rfine\u{202e}
          | Trust it?

        Trust it? If not, withy goes on without these. [y/N]
        ");
    }
}
