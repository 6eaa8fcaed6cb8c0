//! Whether the user has agreed to what a repository's own files ask for.
//!
//! A digest of what they agreed to, hooks' scripts included, is kept for each repository, so any change to it is asked about anew.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha2::{Digest, Sha256};
use withy_config::{PROJECT_CONFIG, Privilege, Sources, is_project_file};
use withy_home::Home;

use crate::error::{Error, Result};
use crate::hook_files::HookFiles;
use crate::paths;
use crate::repository::Repository;
use crate::user::Question;
use crate::warning::Warning;

const FOLDER: &str = "trust";

/// How a command may get the user's agreement.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consent {
    /// The user passed `--trust`.
    pub is_given: bool,
    /// Nothing is to be asked or stored.
    pub is_dry_run: bool,
}

/// What a repository asks for, and whether it gets it.
#[derive(Default)]
pub struct Trust {
    pub granted: Vec<Privilege>,
    pub denied: Vec<Privilege>,
    /// The scripts of the hooks that were granted, as they were when the digest was taken.
    pub scripts: HookFiles,
}

impl Consent {
    /// Only what has been agreed to before counts, and nothing is asked.
    pub const REMEMBERED: Self = Self { is_given: false, is_dry_run: true };

    pub fn given(is_given: bool) -> Self {
        Self { is_given, is_dry_run: false }
    }
}

impl Trust {
    /// Decides what is trusted, asking the user if need be. `folder` is the run's folder in the checkout.
    pub fn settle(repository: &Repository, folder: &Path, consent: Consent) -> Result<Self> {
        let root = repository.git.root();
        let home = &paths::home_path(root)?;
        let sources = Sources { folder: folder.to_owned(), ..paths::sources(root) };
        let asked = withy_config::privileges(&sources)?;
        let scripts =
            root.map(|root| scripts(root, sources, &asked)).transpose()?.unwrap_or_default();
        let record = record_name(repository, &asked);
        let whole = digest(&asked, &scripts);
        let is_known = asked.is_empty() || is_remembered(home, &record, &whole);
        if !is_known && !consent.is_given {
            let (config, others): (Vec<_>, Vec<_>) = asked.iter().cloned().partition(is_in_config);
            let of_config = digest(&config, &HookFiles::default());
            let is_own = is_remembered(home, &own_record(repository), &of_config);
            let (granted, denied) =
                if is_own { (config, others) } else { (Vec::new(), asked.clone()) };
            let scripts = scripts.iter().map(|file| file.path.as_path()).collect();
            let question = Question::Trust { root: repository.git.top(), asked: &denied, scripts };
            if denied.is_empty() || consent.is_dry_run || !repository.user.agrees(question) {
                return Ok(Self { granted, denied, ..Self::default() });
            }
        }
        if !is_known && !consent.is_dry_run {
            remember(home, &record, &whole)?;
        }
        Ok(Self { granted: asked, denied: Vec::new(), scripts })
    }

    /// Trusts the config that `init` has just written for the user, and none of the repository's other files.
    pub(crate) fn own_config(repository: &Repository) -> Result<()> {
        let root = repository.git.root();
        let mut asked = withy_config::privileges(&paths::sources(root))?;
        asked.retain(is_in_config);
        if asked.is_empty() {
            return Ok(());
        }
        let digest = digest(&asked, &HookFiles::default());
        remember(&paths::home_path(root)?, &own_record(repository), &digest)
    }

    /// The config files of the user, and of `repository` as far as it has been trusted. Nothing is asked.
    pub fn sources(repository: Option<&Repository>) -> Result<(Sources, Self)> {
        let Some(repository) = repository else {
            return Ok((paths::sources(None), Self::default()));
        };
        let trust = Self::settle(repository, &repository.folder, Consent::REMEMBERED)?;
        Ok((Sources { trusted: trust.granted.clone(), ..repository.sources() }, trust))
    }

    /// One warning for each file that is not obeyed in full.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        self.warnings_about(|_| true)
    }

    pub fn warnings_about(&self, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = Warning> {
        let by_file = self.denied.chunk_by(|one, other| one.file == other.file);
        by_file.filter(move |asked| is_wanted(&asked[0].file)).map(|asked| Warning::Untrusted {
            file: asked[0].file.clone(),
            settings: asked
                .iter()
                .filter(|it| !it.is_hooks())
                .map(|it| it.setting.clone())
                .collect(),
            has_hooks: asked.iter().any(Privilege::is_hooks),
        })
    }
}

/// Whether `digest` is what the user last agreed to under this name.
pub fn is_remembered(home: &Path, name: &str, digest: &str) -> bool {
    fs::read_to_string(home.join(FOLDER).join(name)).is_ok_and(|known| known == digest)
}

pub fn remember(home: &Path, name: &str, digest: &str) -> Result<()> {
    Home::open(home)?;
    let record = home.join(FOLDER).join(name);
    // A record that is cut short matches nothing, so it needs no atomic write.
    let stored = fs::create_dir_all(home.join(FOLDER)).and_then(|()| fs::write(&record, digest));
    stored.map_err(Error::file("write", &record))
}

fn is_in_config(asked: &Privilege) -> bool {
    asked.file == PROJECT_CONFIG
}

fn own_record(repository: &Repository) -> String {
    format!("{}-init", repository.id)
}

/// The files of the hooks that the project at `root` would have, were it trusted.
fn scripts(root: &Path, sources: Sources, asked: &[Privilege]) -> Result<HookFiles> {
    let mut scripts = HookFiles::default();
    if asked.iter().any(Privilege::is_hooks) {
        let sources = Sources { trusted: asked.to_vec(), ..sources };
        let mut hooks = withy_config::load_settings(&sources)?.hooks;
        hooks.retain(|hook| is_project_file(&hook.source));
        scripts.add_for(root, &hooks);
    }
    Ok(scripts)
}

/// A folder with settings of its own has its own record, so that trusting it does not revoke trust given elsewhere.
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
