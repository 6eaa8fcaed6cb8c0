//! Finds the repository's instructions for an agent, in its own worktree.

use std::path::{Path, PathBuf};

use withy_agent::{Entry, Instruction, Transcript};
use withy_plan::{Guide, Scope, Shelf};
use withy_tools::{Liaison, Reader};

use crate::site::Site;

pub struct Instructions {
    /// It is away while it reads, which blocks.
    guide: Option<Guide<AgentsFiles>>,
    has_begun: bool,
}

struct AgentsFiles(Reader);

impl Instructions {
    pub fn new(reader: Reader, transcript: &Transcript) -> Self {
        let given = transcript.entries().iter().flat_map(|entry| match entry {
            Entry::Instructions { files } => files.as_slice(),
            _ => &[],
        });
        let given = given.map(|file| withy_plan::Instruction {
            path: file.path.clone(),
            text: file.text.clone(),
        });
        Self { guide: Some(Guide::new(AgentsFiles(reader), given)), has_begun: false }
    }

    /// Those that bear on the files that were `read`. The first time, also the root's and those within `writes`.
    pub async fn next(&mut self, site: &Site<'_>, read: Vec<PathBuf>) -> Vec<Instruction> {
        let Some(mut guide) = self.guide.take() else { return Vec::new() };
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let scope = if is_first { writes(site).await } else { None };
        let found = tokio::task::spawn_blocking(move || {
            let standing = if is_first { guide.standing() } else { Vec::new() };
            let mut others =
                scope.map(|(writes, files)| guide.within(&writes, &files)).unwrap_or_default();
            others.extend(guide.bearing_on(read.iter().map(PathBuf::as_path)));
            (guide, standing, others)
        });
        let (mut guide, standing, others) =
            found.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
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

impl Shelf for AgentsFiles {
    fn read(&self, path: &Path) -> Result<Option<(PathBuf, Vec<u8>)>, String> {
        self.0.read(path)
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        self.0.list(folder)
    }
}
