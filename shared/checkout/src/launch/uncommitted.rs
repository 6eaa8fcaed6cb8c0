//! The user's changes that agents will not see, since they start from a commit.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use withy_config::{INCLUDE_LIST, Sources, claude_settings};
use withy_git::{Edits, UserRepository};
use withy_policy::{Redactor, is_for_secrets, secret_values};
use withy_run::{ModelName, Plan};

use crate::paths::{resolve, texts};
use crate::warning::Warning;

const MAX_FILES: usize = 20;

#[derive(Default)]
pub struct Uncommitted {
    pub files: Vec<String>,
    pub warnings: Vec<Warning>,
}

/// The files that a run is made from, by their real paths. They take effect whether or not they are committed.
pub struct SourceFiles {
    /// The plan and its scripts, which are no part of the project unless git tracks them.
    pub of_plan: HashSet<PathBuf>,
    config: Option<PathBuf>,
    /// The other files of settings, from the top of the checkout.
    settings: Vec<String>,
}

impl Uncommitted {
    pub async fn find(git: &UserRepository, inputs: &SourceFiles) -> Self {
        let Some(root) = git.root() else { return Self::default() };
        let paths = match git.uncommitted().await {
            Ok(paths) => paths,
            Err(error) => {
                let warning = Warning::UncommittedUnknown { cause: error.to_string() };
                return Self { files: Vec::new(), warnings: vec![warning] };
            }
        };
        let others = inputs.settings.iter().map(|it| root.join(it));
        let settings = inputs.config.iter().cloned().chain(others);
        let inputs = inputs.of_plan.iter().cloned().chain(settings).collect();
        let mut files = texts(paths.iter().filter(|path| !is_only(&root.join(path), &inputs)));
        let warning = (!files.is_empty()).then(|| Warning::Uncommitted(files.clone()));
        files.truncate(MAX_FILES);
        Self { files, warnings: Vec::from_iter(warning) }
    }

    /// The changes that agents will not see even in a commit of the user's edits.
    pub fn beyond(edits: &Edits, withheld: &[PathBuf]) -> Self {
        let mut warnings = Vec::new();
        if !edits.nested.is_empty() {
            warnings.push(Warning::NestedRepositories(texts(&edits.nested)));
        }
        if !withheld.is_empty() {
            warnings.push(Warning::SecretsWithheld(texts(withheld)));
        }
        if !edits.conflicted.is_empty() {
            warnings.push(Warning::Conflicted(texts(&edits.conflicted)));
        }
        Self { files: texts(edits.nested.iter().chain(withheld).take(MAX_FILES)), warnings }
    }
}

impl SourceFiles {
    pub fn of(sources: &Sources, plan: &Plan) -> Self {
        let files = [Some(&sources.plan), sources.project.as_ref()].into_iter().flatten();
        let scripts: HashSet<_> =
            plan.needed_models().filter(|it| it.is_script()).map(ModelName::id).collect();
        // A script is relative to the file that names it, or to the working folder for the flag.
        let folders: Vec<_> = match sources.flags.model {
            Some(_) => vec![Path::new(".")],
            None => files.clone().filter_map(|file| file.parent()).collect(),
        };
        let scripts =
            folders.iter().flat_map(|folder| scripts.iter().map(|file| folder.join(file)));
        Self {
            of_plan: scripts.chain([sources.plan.clone()]).map(|path| resolve(&path)).collect(),
            config: sources.project.as_deref().map(resolve),
            settings: [claude_settings(&sources.folder), vec![INCLUDE_LIST.to_owned()]].concat(),
        }
    }
}

/// Whether `path` is one of `inputs`, or a folder with nothing else in it. Git lists an untracked folder as a whole.
fn is_only(path: &Path, inputs: &HashSet<PathBuf>) -> bool {
    inputs.contains(path)
        || inputs.iter().any(|input| input.starts_with(path))
            && path.read_dir().is_ok_and(|mut entries| {
                entries.all(|entry| entry.is_ok_and(|entry| is_only(&entry.path(), inputs)))
            })
}

/// Makes a finder of secrets in an uncommitted file: `keys`, its own values if it is like `.env`, and those of such files at
/// `top`.
pub fn secrets(keys: Redactor, top: &Path) -> impl Fn(&Path, &[u8]) -> BTreeSet<Vec<u8>> + use<> {
    let at_top = fs::read_dir(top).into_iter().flatten().flatten().map(|entry| entry.path());
    let values = at_top
        .filter(|file| file.is_file() && is_for_secrets(file))
        .flat_map(|file| values_in(&file, &fs::read(&file).unwrap_or_default()));
    let more = Redactor::new(values.collect());
    move |file, content| {
        let own = values_in(file, content).into_iter().map(String::into_bytes);
        own.chain(keys.secrets(content)).chain(more.secrets(content)).collect()
    }
}

fn values_in(file: &Path, content: &[u8]) -> BTreeSet<String> {
    if is_for_secrets(file) {
        secret_values(file, &String::from_utf8_lossy(content))
    } else {
        BTreeSet::new()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_untracked_folder_counts_once_it_holds_more_than_the_plan() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("plans/");
        let plan = folder.join("new/plan.toml");
        fs::create_dir_all(folder.join("new")).unwrap();
        fs::write(&plan, "").unwrap();
        let inputs = HashSet::from([plan]);
        assert!(is_only(&folder, &inputs));
        fs::write(folder.join("new/notes.md"), "").unwrap();
        assert!(!is_only(&folder, &inputs));
    }
}
