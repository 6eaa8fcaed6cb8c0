//! Tells what is in a build folder of Cargo's, and cuts it down to the builds of dependencies.
//!
//! Each unit that Cargo builds is named `PACKAGE-HASH`, in `.fingerprint` and `build`, and its files in `deps` end in
//! that hash. Whatever is not known to be a dependency's is removed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{IdOf, entries, folders};
use crate::grants::private;

const FINGERPRINTS: &str = ".fingerprint";
const TAG: &str = "CACHEDIR.TAG";
/// How the names of Cargo's own records and locks begin.
const OWN: &[&str] = &[TAG, ".cargo-", ".future-incompat", ".rustc_info", ".rustdoc_fingerprint"];
const OWN_FOLDERS: &[&str] = &["doc", "nextest", "tmp"];
const PROFILE_FOLDERS: &[&str] = &[FINGERPRINTS, "build", "deps", "examples", "incremental"];
/// Marks a package that `cargo vendor` has copied.
const CHECKSUMS: &str = ".cargo-checksum.json";
/// How deep a profile's folder can be, as in `target/llvm-cov-target/TRIPLE/debug`.
const MAX_DEPTH: usize = 3;

type Vendored = BTreeMap<PathBuf, String>;

pub(super) fn is_build_folder(folder: &Path) -> bool {
    folder.join(".rustc_info.json").is_file()
}

/// Whether Cargo wrote all that is in `folder`. Anything else, such as a Makefile's output or stamp, may come from a warm-up in
/// which `cargo run` and `cargo test` ran nothing.
pub(super) fn has_only_builds(folder: &Path) -> bool {
    let is_profile = folder.join(FINGERPRINTS).is_dir();
    entries(folder).all(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match path.symlink_metadata() {
            _ if OWN.iter().any(|start| name.starts_with(start)) => true,
            Ok(found) if found.is_dir() && is_profile => PROFILE_FOLDERS.contains(&&*name),
            Ok(found) if found.is_dir() => OWN_FOLDERS.contains(&&*name) || has_only_builds(&path),
            // A finished program or library is a hard link to a file in `deps`.
            Ok(found) => is_profile && (found.nlink() > 1 || name.ends_with(".d")),
            Err(_) => false,
        }
    })
}

/// Removes the incremental caches. They are large, and useless in another slot since rustc keys them on its working folder.
pub(super) fn drop_incremental(target: &Path) -> io::Result<()> {
    folders(target).iter().try_for_each(|profile| private::remove(&profile.join("incremental")))
}

/// Removes all but the builds of dependencies from `target`. Returns the vendored packages whose builds it kept.
pub(super) fn keep_dependencies(
    target: &Path,
    worktree: &Path,
    id_of: IdOf<'_>,
) -> io::Result<Vendored> {
    let mut pruning = Pruning { worktree, id_of, vendored: Vendored::new() };
    pruning.profiles(target, MAX_DEPTH)?;
    Ok(pruning.vendored)
}

struct Pruning<'a> {
    worktree: &'a Path,
    id_of: IdOf<'a>,
    vendored: Vendored,
}

impl Pruning<'_> {
    /// Prunes every profile folder at or below `folder`, and says whether there was one.
    fn profiles(&mut self, folder: &Path, depth: usize) -> io::Result<bool> {
        let inner = folders(folder);
        if inner.contains(&folder.join(FINGERPRINTS)) {
            return self.profile(folder, &inner).map(|()| true);
        }
        let mut kept = Vec::new();
        for inner in inner.into_iter().filter(|_| depth > 0) {
            kept.extend(self.profiles(&inner, depth - 1)?.then_some(inner));
        }
        retain(folder, |path| path.ends_with(TAG) || kept.iter().any(|it| it == path))?;
        Ok(!kept.is_empty())
    }

    fn profile(&mut self, folder: &Path, inner: &[PathBuf]) -> io::Result<()> {
        let parts = [FINGERPRINTS, "build", "deps"].map(|name| folder.join(name));
        retain(folder, |path| parts.iter().any(|it| it == path && inner.contains(it)))?;
        let [fingerprints, build, deps] = &parts;

        let lists = entries(deps).chain(folders(build).into_iter().flat_map(|unit| entries(&unit)));
        let lists =
            lists.filter(|file| file.extension().is_some_and(|it| it == "d") && file.is_file());
        let lists: HashMap<_, _> = lists.filter_map(|it| Some((unit(&it)?.1, it))).collect();
        let units: Vec<_> = entries(fingerprints).filter_map(|it| unit(&it)).collect();
        // A build script's run has no `.d` file, so it is kept or removed with its package's other units.
        let mut foreign = HashSet::new();
        let mut own = HashSet::new();
        for (package, list) in units.iter().filter_map(|(it, hash)| Some((it, lists.get(hash)?))) {
            if self.is_dependencys(list) {
                foreign.insert(package)
            } else {
                own.insert(package)
            };
        }
        let kept = units.iter().filter(|(it, _)| foreign.contains(it) && !own.contains(it));
        let kept: HashSet<_> = kept.map(|(_, hash)| hash).collect();
        let is_kept = |path: &Path| unit(path).is_some_and(|(_, hash)| kept.contains(&hash));
        parts.iter().try_for_each(|part| retain(part, is_kept))
    }

    /// Whether the unit with this `.d` file is a dependency, not workspace code. The first source listed is its crate's root.
    fn is_dependencys(&mut self, list: &Path) -> bool {
        let text = fs::read_to_string(list).unwrap_or_default().replace("\\ ", "\0");
        let Some(root) = text.split_once(": ").and_then(|(_, it)| it.split_whitespace().next())
        else {
            return false;
        };
        let root = PathBuf::from(root.replace('\0', " "));
        let Ok(inside) = root.strip_prefix(self.worktree) else {
            return root.is_absolute() && !is_in_another_worktree(&root, self.worktree);
        };
        let package = inside.ancestors().find(|it| self.worktree.join(it).join(CHECKSUMS).exists());
        let known = package.and_then(|package| Some((package.to_owned(), (self.id_of)(package)?)));
        known.map(|(package, id)| self.vendored.insert(package, id)).is_some()
    }
}

/// True of a vendored package in a build that came from another slot's seed. Worktrees are `POOL/SLOT/tree/NAME`.
fn is_in_another_worktree(file: &Path, worktree: &Path) -> bool {
    let pool = worktree.ancestors().nth(3);
    file.ancestors().any(|it| it.ends_with("tree") && it.ancestors().nth(2) == pool)
}

/// The name and the hash in `NAME-HASH` or `NAME-HASH.ENDING`.
fn unit(path: &Path) -> Option<(String, String)> {
    let (name, hash) = path.file_name()?.to_str()?.split('.').next()?.rsplit_once('-')?;
    Some((name.to_owned(), hash.to_owned()))
}

fn retain(folder: &Path, is_kept: impl Fn(&Path) -> bool) -> io::Result<()> {
    let gone: Vec<_> = entries(folder).filter(|path| !is_kept(path)).collect();
    gone.iter().try_for_each(|path| private::remove(path))
}
