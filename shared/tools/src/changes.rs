//! Finds the files that a command changed, to tell the agent early of those that can't land.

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

/// Prints the commit that it compares with, and then the files. The commit stays the same from one
/// look to the next, so that a command can't hide a change by committing it.
const LIST: &str = r#"export GIT_OPTIONAL_LOCKS=0
    base=${WITHY_BASE:-$(git rev-parse HEAD)} && printf '%s\0' "$base" &&
    git diff --name-only --no-renames -z "$base" -- && exec git ls-files --others --exclude-standard -z"#;

/// Changes whenever a file is written, replaced or has its mode changed. `None` if it is gone.
type Stamp = Option<String>;

#[derive(Default)]
pub(crate) struct ChangeTracker {
    base: String,
    /// The watched files as they last were. `None` before the first look.
    seen: Option<HashMap<PathBuf, Stamp>>,
    named: HashSet<PathBuf>,
}

/// What it takes to look for changes. It is still there when the call's context has gone to the tool.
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

    /// As [`ChangeTracker::look`] at everything, with the files that have gone or are again as they were at the start.
    pub(crate) async fn differences(&mut self, scan: &Scan) -> Vec<PathBuf> {
        let before: Vec<_> = self.seen.iter().flat_map(HashMap::keys).cloned().collect();
        let changed = self.look(&Watch::Everything, scan).await;
        let is_gone =
            |path: &PathBuf| self.seen.as_ref().is_some_and(|seen| !seen.contains_key(path));
        before.into_iter().filter(is_gone).chain(changed).collect()
    }

    /// Notes what a file tool has written, so that the next command is not thought to have.
    pub(crate) fn note(&mut self, written: &Target) {
        if let Some(seen) = &mut self.seen {
            seen.insert(written.relative().into(), stamp(written));
        }
    }

    /// One line on those of `changed` that may not be written, and have not been named before.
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

    /// What differs from the commit of the first look. `None` if git cannot say.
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
