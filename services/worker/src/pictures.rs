//! The pictures that an agent attaches to its report.

use std::fs;
use std::path::Path;

use withy_run::job::Picture;

/// Where an agent saves pictures. Commands can write here and `Read` can read, but no snapshot includes it.
pub const FOLDER: &str = ".git/pictures";

/// Reads the pictures. None of the agent's processes may be running, or one could swap a file for a symlink.
pub fn collect(worktree: &Path, warnings: &mut Vec<String>) -> Vec<Picture> {
    // A link could lead the worker to what the agent may not read.
    let folder = worktree.join(FOLDER);
    let is_own = folder.ancestors().take(2).all(|it| !it.is_symlink());
    let mut files =
        Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().filter(|_| is_own));
    files.sort_by_key(fs::DirEntry::file_name);
    let read = |file: &fs::DirEntry| {
        file.metadata().ok().filter(|it| it.is_file() && it.len() <= Picture::MAX_BYTES as u64)?;
        let data = fs::read(file.path()).ok().filter(|data| Picture::extension(data).is_some())?;
        Some(Picture { name: file.file_name().to_string_lossy().into_owned(), data })
    };
    let pictures = Vec::from_iter(files.iter().filter_map(read).take(Picture::MAX_COUNT));
    if pictures.len() < files.len() {
        let (count, mib) = (Picture::MAX_COUNT, Picture::MAX_BYTES >> 20);
        warnings.push(format!(
            "some of its pictures were left out: a report can have up to {count} PNG or JPEG \
            files, of up to {mib} MiB each"
        ));
    }
    pictures
}
