//! A job's own temporary folder.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

/// The user's own `TMPDIR` may be too long to hold the path of a Unix socket.
const PARENT: &str = "/tmp";
const PRIVATE: u32 = 0o700;

pub(super) fn create() -> io::Result<PathBuf> {
    let folder = tempfile::Builder::new()
        .prefix("withy-")
        .permissions(Permissions::from_mode(PRIVATE))
        .tempdir_in(PARENT);
    Ok(folder.map_err(|cause| failed("make a folder in", Path::new(PARENT), &cause))?.keep())
}

pub(super) fn remove(folder: &Path) -> io::Result<()> {
    let removed = fs::remove_dir_all(folder).or_else(|_| {
        open_up(folder);
        fs::remove_dir_all(folder)
    });
    match removed {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(failed("remove", folder, &cause))
        }
        _ => Ok(()),
    }
}

/// Makes each folder writable, as tools such as Go leave read-only ones. Links are not followed.
fn open_up(root: &Path) {
    let mut paths = vec![root.to_owned()];
    while let Some(path) = paths.pop() {
        if path.symlink_metadata().is_ok_and(|file| file.is_dir()) {
            // If this fails, so does the removal, which reports it.
            let _ = fs::set_permissions(&path, Permissions::from_mode(PRIVATE));
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            paths.extend(entries.map(|entry| entry.path()));
        }
    }
}

fn failed(action: &str, path: &Path, cause: &io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("could not {action} {}: {cause}", path.display()))
}
