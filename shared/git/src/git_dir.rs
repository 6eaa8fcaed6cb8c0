//! Writes git directories by hand, which needs no process and keeps out the user's templates and defaults.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::error::AtPath;
use crate::{Borrowed, GitError, ObjectId};

pub(crate) const ALTERNATES: &str = "objects/info/alternates";

/// Makes a git directory, or brings one up to date. Several processes may do so at once.
pub(crate) fn write(path: &Path, is_sha256: bool, config: &[(&str, &str)]) -> Result<(), GitError> {
    for folder in ["objects/info", "objects/pack", "refs/heads", "info"] {
        fs::create_dir_all(path.join(folder)).at(path)?;
    }
    let format: &[_] = if is_sha256 {
        &[("core.repositoryformatversion", "1"), ("extensions.objectformat", "sha256")]
    } else {
        &[("core.repositoryformatversion", "0")]
    };
    let config: String =
        format.iter().chain(config).map(|(key, value)| config_entry(key, value)).collect();
    replace(&path.join("config"), config.as_bytes())?;
    set_branch(path, "work")
}

/// Fsyncs a git directory, its top-level entries and its parent folder.
pub(crate) fn sync(path: &Path) -> Result<(), GitError> {
    let entries = fs::read_dir(path).at(path)?.flatten();
    // Skip dotfiles: another process's temporary file may vanish before it is synced.
    let own = entries
        .filter(|it| !it.file_name().as_bytes().starts_with(b".") && !it.path().is_symlink());
    let paths = own.map(|it| it.path()).chain(path.ancestors().take(2).map(Path::to_owned));
    withy_system::durable::sync_all(&Vec::from_iter(paths)).at(path)
}

/// Makes HEAD name a branch.
pub(crate) fn set_branch(path: &Path, branch: &str) -> Result<(), GitError> {
    replace(&path.join("HEAD"), format!("ref: refs/heads/{branch}\n").as_bytes())
}

/// Lets a git directory read another's objects.
pub(crate) fn borrow(path: &Path, lender: &Borrowed) -> Result<(), GitError> {
    let folders = lender.objects.iter().flat_map(|it| [it.as_os_str().as_bytes(), b"\n"].concat());
    replace(&path.join(ALTERNATES), &folders.collect::<Vec<_>>())?;
    write_shallow(path, &lender.shallow)
}

/// The commits at which a git directory's history stops.
pub(crate) fn shallow(path: &Path) -> Result<Vec<ObjectId>, GitError> {
    let list = fs::read_to_string(path.join("shallow")).unwrap_or_default();
    list.split_whitespace().map(str::parse).collect()
}

pub(crate) fn write_shallow(path: &Path, commits: &[ObjectId]) -> Result<(), GitError> {
    match commits.iter().map(|commit| format!("{commit}\n")).collect::<String>().as_bytes() {
        [] => remove(&path.join("shallow")),
        list => replace(&path.join("shallow"), list),
    }
}

/// Replaces a file atomically, so that no reader sees half of it.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<(), GitError> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    let folder = path.parent().expect("the file is in a folder");
    let mut file = tempfile::NamedTempFile::new_in(folder).at(folder)?;
    file.write_all(content).at(path)?;
    file.persist(path).map(drop).map_err(|error| error.error).at(path)
}

/// Adds a line to an ignore list or an attributes file for each of `paths`, with `suffix` after it.
pub(crate) fn append_patterns<'a>(
    list: &Path,
    paths: impl Iterator<Item = &'a [u8]>,
    suffix: &str,
) -> Result<(), GitError> {
    let literal = |byte: &u8| {
        if b"*?[\\\"".contains(byte) || byte.is_ascii_whitespace() { b'?' } else { *byte }
    };
    let mut content = fs::read(list).at(list)?;
    for path in paths {
        content
            .extend(b"\n/".iter().copied().chain(path.iter().map(literal)).chain(suffix.bytes()));
    }
    replace(list, &content)
}

/// Removes whatever is at `path`, if anything is, without following links.
pub(crate) fn remove(path: &Path) -> Result<(), GitError> {
    let removed = match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            open_folders(path);
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
        Err(error) => Err(error),
    };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.at(path),
    }
}

/// Makes folders writable, as some tools leave read-only ones that can't be emptied. A failure shows in the removal's error.
fn open_folders(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
}

/// One `section.[subsection.]name` with its value, quoted so that it stays one entry.
fn config_entry(key: &str, value: &str) -> String {
    let quote = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    let (section, name) = key.rsplit_once('.').expect("a config key has a section");
    match section.split_once('.') {
        Some((section, subsection)) => {
            format!("[{section} {}]\n\t{name} = {}\n", quote(subsection), quote(value))
        }
        None => format!("[{section}]\n\t{name} = {}\n", quote(value)),
    }
}
