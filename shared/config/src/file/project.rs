//! Keeps a project's config inside its project: a cloned repository must not make withy read the user's other files.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use withy_run::error::{PlanError, quote_path};

use super::{Source, unreadable};

/// The folder whose files a project's config may name.
pub struct Project {
    root: PathBuf,
}

impl Project {
    /// Reads one of a project's own files.
    pub fn read(path: &Path) -> Result<Arc<Source>, PlanError> {
        let project = Self::of_config(path)?;
        project.admit(path)?;
        Source::read(path, Some(project))
    }

    /// The project of `ROOT/.withy/config.toml`. A config file anywhere else gets only its own folder.
    fn of_config(config: &Path) -> Result<Self, PlanError> {
        let mut root = path::absolute(config).map_err(|error| unreadable(config, &error))?;
        // Links are resolved only after this, since the repository decides where `.withy` leads.
        root.pop();
        if root.ends_with(".withy") {
            root.pop();
        }
        Ok(Self { root: root.canonicalize().map_err(|error| unreadable(config, &error))? })
    }

    pub fn at(root: &Path) -> Result<Self, PlanError> {
        Ok(Self { root: root.canonicalize().map_err(|error| unreadable(root, &error))? })
    }

    /// Refuses a path that leads out of the project, or into git's own files, which can hold credentials.
    pub fn admit(&self, path: &Path) -> Result<(), PlanError> {
        let real = path.canonicalize().map_err(|error| unreadable(path, &error))?;
        match real.strip_prefix(&self.root) {
            Ok(inside) if !inside.iter().any(|part| part.eq_ignore_ascii_case(".git")) => Ok(()),
            _ => Err(PlanError::new(
                format!(
                    "{} leads outside the project's files, and a project's config may not read from there",
                    quote_path(path)
                ),
                "move the file into the project, or put the setting in a plan or in your own config",
            )),
        }
    }
}
