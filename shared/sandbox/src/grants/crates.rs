//! Copies the crates that the user has fetched for this project, so that it builds with no network.
//!
//! They are copied because cargo rewrites its index in place, and so that the user's other crates,
//! which may be private, stay closed. The user's lock file chooses them, and never a job's.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::user::{User, entries, read_text};
use super::{cargo, private};

/// Copies what the caches lack of the crates locked in `projects`, or one folder below.
pub(super) fn copy_locked(user: &User<'_>, projects: &[&Path], caches: &Path) {
    let Some(theirs) = user.cargo_home() else { return };
    let registries: Vec<_> =
        entries(&theirs.join("registry/index")).map(|entry| entry.file_name()).collect();
    if registries.is_empty() {
        return;
    }
    // Skip withy's state folder, which contains the caches: jobs can write there.
    let projects = projects.iter().filter(|project| !caches.starts_with(project));
    let locks: Vec<_> = projects.flat_map(|project| lock_files(project)).collect();
    let packages: Vec<_> = locks.iter().flat_map(|lock| packages(lock)).collect();
    if packages.is_empty() {
        return;
    }
    // A file that can't be copied is one that cargo will fetch, or report.
    let copy = |file: PathBuf| _ = copy_if_newer(&theirs, caches, &file);
    for registry in registries {
        let index = Path::new("registry/index").join(&registry);
        let archives = Path::new("registry/cache").join(&registry);
        copy(index.join("config.json"));
        for (name, version) in &packages {
            copy(index.join(".cache").join(index_path(name)));
            copy(archives.join(format!("{name}-{version}.crate")));
        }
    }
}

fn lock_files(project: &Path) -> impl Iterator<Item = String> {
    let folders = entries(project).filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
    (folders.map(|entry| entry.path()).chain([project.to_owned()]))
        .filter_map(|folder| read_text(&folder.join("Cargo.lock")))
}

/// The names and versions in a lock file. Cargo writes each on its own line, and a full parse is far slower.
fn packages(lock: &str) -> impl Iterator<Item = (&str, &str)> {
    fn value<'a>(line: &'a str, start: &str) -> Option<&'a str> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.+".contains(it);
        line.strip_prefix(start)?.strip_suffix('"').filter(|value| value.chars().all(is_plain))
    }
    lock.lines().zip(lock.lines().skip(1)).filter_map(|(first, second)| {
        let name = value(first, "name = \"").filter(|name| !name.contains('.'))?;
        Some((name, value(second, "version = \"")?))
    })
}

/// Where a registry's index keeps a crate.
fn index_path(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let part = |from, to| name.get(from..to).unwrap_or_default();
    match name.len() {
        length @ 0..=2 => format!("{length}/{name}"),
        3 => format!("3/{}/{name}", part(0, 1)),
        _ => format!("{}/{}/{name}", part(0, 2), part(2, 4)),
    }
}

fn copy_if_newer(theirs: &Path, caches: &Path, file: &Path) -> io::Result<()> {
    let source = theirs.join(file);
    let copy = Path::new(cargo::HOME).join(file);
    let changed = source.metadata()?.modified()?;
    let copied = caches.join(&copy).symlink_metadata().and_then(|found| found.modified());
    if copied.is_ok_and(|copied| copied >= changed) {
        return Ok(());
    }
    private::write(caches, &copy, File::open(source)?)
}
