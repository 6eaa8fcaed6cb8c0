//! Where a value was written.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use withy_run::PlanError;

use super::{Project, read_text};

/// A plan or a config file, with its text.
pub struct Source {
    pub path: PathBuf,
    pub text: String,
    /// For a project's config, the project that it may not refer outside of. The user's own files may name any path.
    project: Option<Project>,
}

/// Where a value came from.
#[derive(Clone)]
pub enum Place {
    File {
        source: Arc<Source>,
        span: Range<usize>,
    },
    /// Outside any file: the name of a flag, say.
    Given(&'static str),
}

impl Source {
    pub fn new(path: &Path, text: String, project: Option<Project>) -> Arc<Self> {
        Arc::new(Self { path: path.to_owned(), text, project })
    }

    pub fn read(path: &Path, project: Option<Project>) -> Result<Arc<Self>, PlanError> {
        Ok(Self::new(path, read_text(path)?, project))
    }

    /// Points `error` at the bytes `span` of this file.
    pub fn blame_span(&self, span: Range<usize>, error: PlanError) -> PlanError {
        error.in_file(&self.path, &self.text, span)
    }

    /// The path of a file that this one names.
    pub fn resolve(&self, file: &str) -> Result<PathBuf, PlanError> {
        let path = self.path.with_file_name(file);
        if let Some(project) = &self.project {
            project.admit(&path)?;
        }
        Ok(path)
    }
}

impl Place {
    /// Points `error` at this place.
    pub fn blame(&self, error: PlanError) -> PlanError {
        match self {
            Self::File { source, span } => source.blame_span(span.clone(), error),
            Self::Given(subject) => error.about(subject),
        }
    }

    /// The path of a file that is named here.
    pub fn resolve(&self, file: &str) -> Result<PathBuf, PlanError> {
        match self {
            Self::File { source, .. } => source.resolve(file),
            Self::Given(_) => Ok(file.into()),
        }
    }
}
