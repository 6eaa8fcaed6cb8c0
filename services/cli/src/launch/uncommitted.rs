//! The user's changes that agents will not see, since they start from a commit.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use withy_git::UserRepository;
use withy_plan::{Action, Plan, Sources};

use crate::places::resolve;
use crate::render::words;

const MAX_FILES: usize = 20;

#[derive(Default)]
pub struct Uncommitted {
    pub files: Vec<String>,
    pub warning: Option<String>,
}

impl Uncommitted {
    pub async fn find(git: &UserRepository, sources: &Sources, plan: &Plan) -> Self {
        let Some(root) = git.root() else { return Self::default() };
        let paths = match git.uncommitted().await {
            Ok(paths) => paths,
            Err(error) => {
                let warning = format!(
                    "it is unknown whether you have uncommitted changes, which agents would not see: {error}"
                );
                return Self { files: Vec::new(), warning: Some(warning) };
            }
        };
        let inputs = inputs(sources, plan);
        let mut files: Vec<_> = paths
            .iter()
            .filter(|path| !is_only(&root.join(path), &inputs))
            .map(|path| path.to_string_lossy().into_owned())
            .collect();
        let warning = (!files.is_empty()).then(|| {
            format!(
                "agents will not see your uncommitted changes to {}",
                words::list(&files, MAX_FILES)
            )
        });
        files.truncate(MAX_FILES);
        Self { files, warning }
    }
}

/// The files that the run was made from. They take effect whether or not they are committed.
fn inputs(sources: &Sources, plan: &Plan) -> HashSet<PathBuf> {
    let files = [Some(&sources.plan), sources.project.as_ref()].into_iter().flatten();
    let scripts: HashSet<_> = plan
        .tasks()
        .iter()
        .filter_map(|task| match &task.action {
            Action::Prompt { model, .. } if model.is_script() => Some(model.id()),
            _ => None,
        })
        .collect();
    // A script is relative to the file that names it, or to the working folder for the flag.
    let folders: Vec<_> = match sources.flags.model {
        Some(_) => vec![Path::new(".")],
        None => files.clone().filter_map(|file| file.parent()).collect(),
    };
    let scripts = folders.iter().flat_map(|folder| scripts.iter().map(|file| folder.join(file)));
    files.cloned().chain(scripts).map(|path| resolve(&path)).collect()
}

/// Whether `path` is one of `inputs`, or a folder with nothing else in it. Git lists an untracked folder as a whole.
fn is_only(path: &Path, inputs: &HashSet<PathBuf>) -> bool {
    inputs.contains(path)
        || inputs.iter().any(|input| input.starts_with(path))
            && path.read_dir().is_ok_and(|mut entries| {
                entries.all(|entry| entry.is_ok_and(|entry| is_only(&entry.path(), inputs)))
            })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_untracked_folder_counts_once_it_holds_more_than_the_plan() {
        let root = tempfile::tempdir().unwrap();
        let (folder, plan) = (root.path().join("plans/"), root.path().join("plans/new/plan.toml"));
        fs::create_dir_all(folder.join("new")).unwrap();
        fs::write(&plan, "").unwrap();
        let inputs = HashSet::from([plan]);
        assert!(is_only(&folder, &inputs));
        fs::write(folder.join("new/notes.md"), "").unwrap();
        assert!(!is_only(&folder, &inputs));
    }
}
