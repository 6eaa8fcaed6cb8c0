//! Finds the files that a command changed, to warn the agent early about changes that can't land.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use withy_sandbox::{Command, Sandbox};

use crate::{MayWrite, Watch, file, target::Target};

const TIME_LIMIT: Duration = Duration::from_secs(20);
const LIST_BYTES: usize = 1 << 20;
const FILES_NAMED: usize = 20;

/// Prints the base commit, then the files that differ from it. The base stays the same from one scan to the next, so that a
/// command can't hide a change by committing it.
const LIST: &str = r#"export GIT_OPTIONAL_LOCKS=0
    base=${WITHY_BASE:-$(git rev-parse HEAD)} && printf '%s\0' "$base" &&
    git diff --name-only --no-renames -z "$base" -- && exec git ls-files --others --exclude-standard -z"#;

/// Changes whenever a file is written, replaced or has its mode changed. `None` if it is gone.
type Stamp = Option<String>;

#[derive(Default)]
pub(crate) struct ChangeTracker {
    base: String,
    /// The watched files' stamps at the last scan. `None` before the first scan.
    seen: Option<HashMap<PathBuf, Stamp>>,
    named: HashSet<PathBuf>,
}

/// What a scan for changes needs. Kept apart from the call's context, which is moved into the tool.
pub(crate) struct Scan {
    pub(crate) top: Target,
    pub(crate) sandbox: Sandbox,
    pub(crate) cancel: CancellationToken,
}

impl ChangeTracker {
    pub(crate) fn has_looked(&self) -> bool {
        self.seen.is_some()
    }

    /// The files that have changed since the last look. The first one finds none, so that what
    /// `setup` left is never blamed on a command.
    pub(crate) async fn look(&mut self, watch: &Watch, scan: &Scan) -> Vec<PathBuf> {
        let files = match watch {
            Watch::Files(files) => Some(files.iter().cloned().collect()),
            Watch::Everything => self.list(scan).await,
        };
        let (Some(files), top) = (files, scan.top.clone()) else { return Vec::new() };
        let stamped = move |path: PathBuf| (stamp(&top.at(&path)), path);
        let stamps = spawn_blocking(move || Vec::from_iter(files.into_iter().map(stamped))).await;
        let Ok(stamps) = stamps else { return Vec::new() };
        let is_new = |(stamp, path): &&(Stamp, PathBuf)| {
            self.seen.as_ref().is_some_and(|seen| seen.get(path) != Some(stamp))
        };
        let changed = stamps.iter().filter(is_new).map(|(_, path)| path.clone()).collect();
        self.seen = Some(stamps.into_iter().map(|(stamp, path)| (path, stamp)).collect());
        changed
    }

    /// Like [`ChangeTracker::look`] on all files, but also returns those that were deleted or restored to their original state.
    pub(crate) async fn differences(&mut self, scan: &Scan) -> Vec<PathBuf> {
        let before: Vec<_> = self.seen.iter().flat_map(HashMap::keys).cloned().collect();
        let changed = self.look(&Watch::Everything, scan).await;
        let is_gone =
            |path: &PathBuf| self.seen.as_ref().is_some_and(|seen| !seen.contains_key(path));
        before.into_iter().filter(is_gone).chain(changed).collect()
    }

    /// Records a file tool's write, so that it is not blamed on the next command.
    pub(crate) fn note(&mut self, written: &Target) {
        if let Some(seen) = &mut self.seen {
            seen.insert(written.relative().into(), stamp(written));
        }
    }

    /// A one-line warning about the `changed` files that the task may not write. Each file is reported only once.
    pub(crate) fn remark(&mut self, changed: &[PathBuf], may_write: &MayWrite) -> Option<String> {
        let refused: Vec<(&Path, String)> = changed
            .iter()
            .filter_map(|path| Some((path.as_path(), may_write(path).err()?)))
            .filter(|(path, _)| self.named.insert(path.into()))
            .collect();
        let (_, why) = refused.first()?;
        let name = |(path, _): &(&Path, String)| path.to_string_lossy().replace('\n', "\\n");
        let mut names = Vec::from_iter(refused.iter().take(FILES_NAMED).map(name)).join(", ");
        if refused.len() > FILES_NAMED {
            names += &format!(" and {} more", refused.len() - FILES_NAMED);
        }
        Some(format!(
            "Changed outside your scope: {names} ({why}). Undo that, unless your task needs it: if it is still there when you finish, your work lands only if someone allows it."
        ))
    }

    /// The files that differ from the first scan's base commit. `None` if git fails.
    async fn list(&mut self, scan: &Scan) -> Option<BTreeSet<PathBuf>> {
        let command = Command {
            env: vec![("WITHY_BASE".into(), self.base.clone())],
            split_stdout: true,
            ..Command::new(LIST, TIME_LIMIT, LIST_BYTES)
        };
        let output = scan.sandbox.run(command, &scan.cancel).await.ok()?;
        let mut fields = output.end.is_success().then(|| output.stdout.split_terminator('\0'))?;
        self.base = fields.next()?.to_owned();
        Some(fields.map(PathBuf::from).collect())
    }
}

fn stamp(target: &Target) -> Stamp {
    let found = file::stat(target).ok()?;
    let inode = found.st_ino;
    let mode = found.st_mode;
    let size = found.st_size;
    Some(format!("{inode} {mode} {size} {}.{}", found.st_mtime, found.st_mtime_nsec))
}
