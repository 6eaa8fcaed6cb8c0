//! Changes files in folders that commands have written, without following the links they left.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Makes `relative` a chain of real folders under `root`, in place of whatever else is there.
pub(crate) fn folder(root: &Path, relative: &Path) -> io::Result<PathBuf> {
    let mut path = root.to_owned();
    own_folder(&path).map_err(naming(&path))?;
    for name in relative {
        path.push(name);
        own_folder(&path).map_err(naming(&path))?;
    }
    Ok(path)
}

/// Puts a new file at `relative`. It appears whole or not at all.
pub(crate) fn write(root: &Path, relative: &Path, mut content: impl Read) -> io::Result<()> {
    let draft = folder(root, relative.parent().unwrap_or(Path::new("")))?.join(".withy-draft");
    let file = root.join(relative);
    remove(&draft)?;
    remove(&file)?;
    File::create_new(&draft)
        .and_then(|mut opened| io::copy(&mut content, &mut opened))
        .and_then(|_| fs::rename(&draft, &file))
        .map_err(naming(&file))
}

/// Leaves a real folder with nothing in it at `path`.
pub(super) fn empty(path: &Path) -> io::Result<()> {
    own_folder(path).map_err(naming(path))?;
    fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))
}

/// Removes whatever is at `path`, even folders that a tool has made read-only.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    let removed = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            unlock(path)?;
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    };
    removed.map_err(naming(path))
}

fn own_folder(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() && found.permissions().mode() & 0o700 == 0o700 => Ok(()),
        Ok(found) if found.is_dir() => fs::set_permissions(path, Permissions::from_mode(0o700)),
        Ok(_) => fs::remove_file(path).and_then(|()| fs::create_dir(path)),
        Err(_) => fs::create_dir_all(path),
    }
}

fn unlock(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        own_folder(&folder)?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
