//! Values that several messages share.

use withy_git::{ChangeKind, FileChange};
use withy_proto::v1;
use withy_run::message::{Invalid, read_path, write_path};

pub fn write_files(files: &[FileChange]) -> Vec<v1::FileChange> {
    let write = |file: &FileChange| v1::FileChange {
        path: write_path(&file.path),
        kind: i32::from(match file.kind {
            ChangeKind::Added => v1::ChangeKind::Added,
            ChangeKind::Modified => v1::ChangeKind::Modified,
            ChangeKind::Deleted => v1::ChangeKind::Deleted,
        }),
        added: file.added,
        removed: file.removed,
        bytes: file.bytes,
    };
    files.iter().map(write).collect()
}

pub fn read_files(files: Vec<v1::FileChange>) -> Result<Vec<FileChange>, Invalid> {
    let read = |file: v1::FileChange| {
        let kind = match file.kind() {
            v1::ChangeKind::Added => ChangeKind::Added,
            v1::ChangeKind::Modified => ChangeKind::Modified,
            v1::ChangeKind::Deleted => ChangeKind::Deleted,
            v1::ChangeKind::Unspecified => return Err(Invalid::new("a file's `kind` is unknown")),
        };
        let v1::FileChange { path, added, removed, bytes, .. } = file;
        Ok(FileChange { path: read_path(path), kind, added, removed, bytes })
    };
    files.into_iter().map(read).collect()
}
