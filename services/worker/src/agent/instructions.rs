//! Finds the repository's instructions for an agent: in the commit that its job started from, and among the files that git
//! ignores in the user's checkout.
//!
//! The worktree is not read: there an agent could write its reviewer's instructions, or import a file that a hook keeps from it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use withy_config::{InstructionFiles, InstructionLoader};
use withy_git::{CommitFiles, UserRepository};
use withy_policy::Places;
use withy_run::Scope;
use withy_run::transcript::{Entry, Instruction, Transcript};
use withy_system::blocking;
use withy_tools::RunLink;

use crate::WorkerError;
use crate::site::Site;

pub struct Instructions {
    /// `None` while the loader is on a blocking thread, reading files.
    loader: Option<InstructionLoader<StartFiles>>,
    has_begun: bool,
}

/// An ignored file larger than this is not read as instructions.
const MAX_IGNORED_BYTES: u64 = 1 << 20;

struct StartFiles {
    files: CommitFiles,
    run_link: Arc<dyn RunLink>,
    places: Places,
}

impl Instructions {
    pub fn new(site: &Site<'_>, transcript: &Transcript) -> Result<Self, WorkerError> {
        let files = StartFiles {
            files: site.worktree.start_files()?,
            run_link: site.stream.tools(),
            places: site.places.clone(),
        };
        let given = transcript.entries().iter().flat_map(|entry| match entry {
            Entry::Instructions { files } => files.as_slice(),
            _ => &[],
        });
        let given = given.map(|file| withy_config::Instruction {
            path: file.path.clone(),
            text: file.text.clone(),
        });
        Ok(Self { loader: Some(InstructionLoader::new(files, given)), has_begun: false })
    }

    /// The instructions that apply to the files in `read`. The first call also returns the root's and those within `writes`.
    pub async fn next(&mut self, site: &Site<'_>, read: Vec<PathBuf>) -> Vec<Instruction> {
        let Some(mut loader) = self.loader.take() else { return Vec::new() };
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let scope = if is_first { writes(site).await } else { None };
        let folder = site.job.settings.folder.clone();
        let found = blocking(move || {
            let standing = if is_first { loader.standing(&folder) } else { Vec::new() };
            let mut others =
                scope.map(|(writes, files)| loader.within(&writes, &files)).unwrap_or_default();
            others.extend(loader.bearing_on(read.iter().map(PathBuf::as_path)));
            (loader, standing, others)
        });
        let (mut loader, standing, others) = found.await;
        for warning in loader.take_warnings() {
            site.stream.tools().warn(warning).await;
        }
        self.loader = Some(loader);
        let marked = |is_standing| {
            move |withy_config::Instruction { path, text }| Instruction { path, text, is_standing }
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

impl InstructionFiles for StartFiles {
    fn read(&self, path: &Path) -> Result<Option<(PathBuf, Vec<u8>)>, String> {
        let found = match self.files.read(path) {
            Ok(found) => found,
            // `@/lib` is far more often a module's name than an import.
            Err(_) if path.extension().is_none_or(|extension| extension != "md") => None,
            Err(_) => return Err("it leads outside the repository".to_owned()),
        };
        let Some((real, content)) = found.or_else(|| self.read_ignored(path)) else {
            return Ok(None);
        };
        let rules = self.run_link.rules();
        if [path, &real].into_iter().any(rules.withheld(&self.places)) {
            return Err("a `Read` rule covers it".to_owned());
        }
        Ok(Some((real, content)))
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        let mut files = self.files.list(folder);
        let mut unvisited = vec![folder.to_owned()];
        while let Some(folder) = unvisited.pop() {
            for entry in
                self.places.checkout.join(&folder).read_dir().into_iter().flatten().flatten()
            {
                let path = folder.join(entry.file_name());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    unvisited.push(path);
                } else if !files.contains(&path) {
                    files.push(path);
                }
            }
        }
        files
    }
}

impl StartFiles {
    /// Reads a git-ignored file from the user's checkout (a server has none). Markdown only, so an import can't leak `.env`.
    fn read_ignored(&self, path: &Path) -> Option<(PathBuf, Vec<u8>)> {
        let checkout = &self.places.checkout;
        let file = checkout.join(path).canonicalize().ok()?;
        let real = file.strip_prefix(checkout).ok()?.to_owned();
        let is_fit = |it: std::fs::Metadata| it.is_file() && it.len() <= MAX_IGNORED_BYTES;
        if real.extension()? != "md" || !file.metadata().is_ok_and(is_fit) {
            return None;
        }
        let ignores = async { UserRepository::discover(checkout).await?.ignores(&real).await };
        match tokio::runtime::Handle::current().block_on(ignores) {
            Ok(true) => Some((real, std::fs::read(file).ok()?)),
            // An ignored link may lead to a tracked file.
            _ => self.files.read(&real).ok()?,
        }
    }
}
