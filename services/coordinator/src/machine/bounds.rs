//! The rules that every change must obey, whether a task or `fix` made it. Each function returns the violation, if any.

use std::path::{Path, PathBuf};

use withy_git::{ChangeKind, FileChange, Submodule};
use withy_run::{Cause, Limits, Names, Scope, Task, words};

/// `files` are those that gain a secret. The secret itself is never named.
pub fn leak(files: &[PathBuf]) -> Option<Cause> {
    (!files.is_empty()).then(|| Cause::Leak { files: Names::of(files) })
}

/// `oversized` are those of `files` that grew beyond the limit.
pub fn excess(files: &[FileChange], oversized: &[PathBuf], limits: Limits) -> Option<Cause> {
    if !oversized.is_empty() {
        return Some(Cause::Oversized { mib: limits.max_file_mib, files: Names::of(oversized) });
    }
    let added: Vec<_> = files.iter().filter(|file| file.kind == ChangeKind::Added).collect();
    (added.len() > limits.max_new_files as usize).then(|| Cause::TooManyFiles {
        count: added.len(),
        limit: limits.max_new_files,
        folder: busiest_folder(added.iter().map(|file| file.path.as_path())),
    })
}

pub fn out_of_scope(files: &[FileChange], task: &Task) -> Option<Cause> {
    let refused = files.iter().filter_map(|it| Some((&it.path, task.may_write(&it.path).err()?)));
    let (paths, reasons): (Vec<_>, Vec<_>) = refused.unzip();
    let why = words::one_line(reasons.first()?, 300);
    let is_outside = |scope: &Scope| paths.iter().all(|path| !scope.allows(path));
    let files = Names::of(&paths);
    Some(match task.writes.as_ref().is_some_and(is_outside) {
        true => Cause::OutsideWrites { files },
        false => Cause::Forbidden { files, why },
    })
}

/// Work inside a submodule is stored as plain files, so that it is not lost, but it belongs to another repository.
pub fn changed_submodule(files: &[FileChange], submodules: &[Submodule]) -> Option<Cause> {
    // Whoever takes an entry out of `.gitmodules` means to turn a submodule into plain files.
    if files.iter().any(|file| file.path == Path::new(".gitmodules") && file.removed > file.added) {
        return None;
    }
    let changed = submodules.iter().map(|submodule| &submodule.path).find(|folder| {
        files.iter().any(|file| file.path != **folder && file.path.starts_with(folder))
    })?;
    Some(Cause::Submodule { folder: Names::of([changed]) })
}

/// The top-level folder that has most of `files`, which are sorted.
fn busiest_folder<'a>(files: impl Iterator<Item = &'a Path>) -> Names {
    let folders: Vec<_> =
        files.map(|file| file.parent().and_then(|folder| folder.iter().next())).collect();
    Names::of(folders.chunk_by(PartialEq::eq).max_by_key(|run| run.len()).and_then(|run| run[0]))
}
