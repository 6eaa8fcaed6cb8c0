//! Reads files on an agent's behalf, and only those that it could read itself without asking. All of it blocks.

use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use withy_policy::Effect;

use crate::permission::{Permission, Target};
use crate::pipeline::by_rules;
use crate::{Workspace, file};

const MAX_BYTES: u64 = 2 << 20;
const MAX_LISTED: usize = 2000;

pub struct Reader(pub(crate) Workspace);

impl Reader {
    /// Where the path leads in the worktree, and the start of what is there. `Ok(None)` if that is no file.
    pub fn read(&self, path: &Path) -> Result<Option<(PathBuf, Vec<u8>)>, String> {
        let permission = Permission::Read(path.to_string_lossy().into_owned());
        let target = match permission.decide(&self.0) {
            Ok(target) => target,
            // `@/lib` is far more often a module's name than an import.
            Err(_) if path.extension().is_none_or(|extension| extension != "md") => {
                return Ok(None);
            }
            Err(_) => return Err("it leads outside the repository".to_owned()),
        };
        let Ok((file, _)) = file::open(&target) else { return Ok(None) };
        let decision =
            by_rules(&self.0.liaison.rules(), "Read", &permission, Some(&target), &self.0.places);
        if decision.effect != Effect::Allow && decision.rule.is_some() {
            return Err(decision.why);
        }
        let mut content = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut content).map_err(|error| error.to_string())?;
        Ok(Some((target.relative().to_owned(), content)))
    }

    /// The files under a folder, through links that stay in the worktree.
    pub fn list(&self, folder: &Path) -> Vec<PathBuf> {
        let (mut files, mut unvisited) = (Vec::new(), vec![folder.to_owned()]);
        for _ in 0..MAX_LISTED {
            let Some(path) = unvisited.pop() else { break };
            let Ok(target) = Target::find(&self.0.places, &path.to_string_lossy()) else {
                continue;
            };
            match file::kind(&target) {
                Ok(Some(FileType::Directory)) => {
                    unvisited.extend(
                        file::names(&target, MAX_LISTED)
                            .into_iter()
                            .flatten()
                            .map(|name| path.join(name)),
                    );
                }
                Ok(Some(_)) => files.push(path),
                _ => {}
            }
        }
        files
    }
}
