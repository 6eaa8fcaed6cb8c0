//! What no change may do, whether a task or `fix` made it. Each function names the cause, if there is one.

use std::path::{Path, PathBuf};

use withy_git::{ChangeKind, FileChange, Submodule};
use withy_run::Limits;

use crate::text;

/// `oversized` are those of `files` that grew beyond the limit.
pub fn excess(files: &[FileChange], oversized: &[PathBuf], limits: Limits) -> Option<String> {
    let added: Vec<_> = files.iter().filter(|file| file.kind == ChangeKind::Added).collect();
    let cause = if !oversized.is_empty() {
        let (limit, files) = (limits.max_file_mib, text::list(oversized));
        format!("it adds or grows files over {limit} MiB (`limits.max_file_mib`): {files}")
    } else if added.len() > limits.max_new_files as usize {
        let folder = busiest_folder(added.iter().map(|file| file.path.as_path()));
        let limit = limits.max_new_files;
        format!(
            "it adds {} files, over the limit of {limit} (`limits.max_new_files`), most of them in {folder}",
            added.len()
        )
    } else {
        return None;
    };
    Some(format!("{cause}; generated files should be removed or ignored"))
}

/// Work inside a submodule is stored as plain files, so that it is not lost, but it is another repository's.
pub fn changed_submodule(files: &[FileChange], submodules: &[Submodule]) -> Option<String> {
    // Whoever takes an entry out of `.gitmodules` means to turn a submodule into plain files.
    if files.iter().any(|file| file.path == Path::new(".gitmodules") && file.removed > file.added) {
        return None;
    }
    let changed = submodules.iter().map(|submodule| &submodule.path).find(|folder| {
        files.iter().any(|file| file.path != **folder && file.path.starts_with(folder))
    })?;
    Some(format!(
        "it changed files in the submodule {}, which can't land from here",
        text::list([changed])
    ))
}

/// The top-level folder that has most of `files`, which are sorted.
fn busiest_folder<'a>(files: impl Iterator<Item = &'a Path>) -> String {
    let folders: Vec<_> =
        files.map(|file| file.parent().and_then(|folder| folder.iter().next())).collect();
    match folders.chunk_by(PartialEq::eq).max_by_key(|run| run.len()).and_then(|run| run[0]) {
        Some(folder) => format!("{}/", text::list([folder])),
        None => "the top folder".to_owned(),
    }
}
