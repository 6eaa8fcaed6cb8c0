//! Finds the repository's instructions for an agent, in the commit that its job started from.
//!
//! In the worktree, an agent could write its reviewer's instructions, or import a file that a hook keeps from it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use withy_agent::{Entry, Instruction, Transcript};
use withy_git::CommitFiles;
use withy_plan::{Guide, Scope, Shelf};
use withy_policy::Places;
use withy_system::blocking;
use withy_tools::Liaison;

use crate::WorkerError;
use crate::site::Site;

pub struct Instructions {
    /// It is away while it reads, which blocks.
    guide: Option<Guide<StartFiles>>,
    has_begun: bool,
}

struct StartFiles {
    files: CommitFiles,
    liaison: Arc<dyn Liaison>,
    places: Places,
}

impl Instructions {
    pub fn new(site: &Site<'_>, transcript: &Transcript) -> Result<Self, WorkerError> {
        let files = StartFiles {
            files: site.worktree.start_files()?,
            liaison: site.stream.line(),
            places: site.places.clone(),
        };
        let given = transcript.entries().iter().flat_map(|entry| match entry {
            Entry::Instructions { files } => files.as_slice(),
            _ => &[],
        });
        let given = given.map(|file| withy_plan::Instruction {
            path: file.path.clone(),
            text: file.text.clone(),
        });
        Ok(Self { guide: Some(Guide::new(files, given)), has_begun: false })
    }

    /// Those that bear on the files that were `read`. The first time, also the root's and those within `writes`.
    pub async fn next(&mut self, site: &Site<'_>, read: Vec<PathBuf>) -> Vec<Instruction> {
        let Some(mut guide) = self.guide.take() else { return Vec::new() };
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let scope = if is_first { writes(site).await } else { None };
        let found = blocking(move || {
            let standing = if is_first { guide.standing() } else { Vec::new() };
            let mut others =
                scope.map(|(writes, files)| guide.within(&writes, &files)).unwrap_or_default();
            others.extend(guide.bearing_on(read.iter().map(PathBuf::as_path)));
            (guide, standing, others)
        });
        let (mut guide, standing, others) = found.await;
        for warning in guide.take_warnings() {
            site.stream.line().warn(warning).await;
        }
        self.guide = Some(guide);
        let marked = |is_standing| {
            move |withy_plan::Instruction { path, text }| Instruction { path, text, is_standing }
        };
        standing
            .into_iter()
            .map(marked(true))
            .chain(others.into_iter().map(marked(false)))
            .collect()
    }
}

/// The task's `writes`, if it names any path, and the worktree's files.
async fn writes(site: &Site<'_>) -> Option<(Scope, Vec<PathBuf>)> {
    let writes = site.job.task()?.writes.clone().filter(|scope| !scope.patterns().is_empty())?;
    // If git fails, so does the job's first snapshot, which says why.
    Some((writes, site.worktree.stored_files().await.unwrap_or_default()))
}

impl Shelf for StartFiles {
    fn read(&self, path: &Path) -> Result<Option<(PathBuf, Vec<u8>)>, String> {
        let found = match self.files.read(path) {
            Ok(found) => found,
            // `@/lib` is far more often a module's name than an import.
            Err(_) if path.extension().is_none_or(|extension| extension != "md") => None,
            Err(_) => return Err("it leads outside the repository".to_owned()),
        };
        let Some((real, content)) = found else { return Ok(None) };
        let rules = self.liaison.rules();
        if [path, &real].into_iter().any(rules.withheld(&self.places)) {
            return Err("a `Read` rule covers it".to_owned());
        }
        Ok(Some((real, content)))
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        self.files.list(folder)
    }
}
