//! Finds an editable install of the user's checkout, through which Python would import that in place of a job's files.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::user::{User, entries, read_text};

/// The folders in `checkout`, relative to its root, from which the user's `python` imports packages. It blocks.
pub fn editable_roots(user_env: &[(OsString, OsString)], checkout: &Path) -> BTreeSet<PathBuf> {
    let user = User::new(user_env);
    let packages = prefixes(&user).into_iter().flat_map(|prefix| entries(&prefix.join("lib")));
    let files = packages.flat_map(|version| {
        std::fs::read_dir(version.path().join("site-packages")).into_iter().flatten().flatten()
    });
    let mut roots = BTreeSet::new();
    for file in files {
        let name = file.file_name().to_string_lossy().into_owned();
        let text = || read_text(&file.path()).unwrap_or_default();
        if name.ends_with(".pth") {
            roots.extend(text().lines().map(|line| PathBuf::from(line.trim())));
        } else if name.starts_with("__editable__") && name.ends_with("finder.py") {
            // setuptools maps each package's name to its place.
            let text = text();
            let mapping = text.lines().find(|line| line.starts_with("MAPPING")).unwrap_or_default();
            roots.extend(
                mapping.split('\'').filter_map(|it| Some(Path::new(it).parent()?.to_owned())),
            );
        }
    }
    let real = roots.into_iter().filter(|root| root.is_absolute()).flat_map(|it| it.canonicalize());
    real.filter_map(|root| Some(root.strip_prefix(checkout).ok()?.to_owned())).collect()
}

/// Where the first Python on PATH has its packages.
fn prefixes(user: &User<'_>) -> Vec<PathBuf> {
    let python = user.variable("PATH").and_then(|path| withy_system::find_program("python3", path));
    let Some(prefix) = python.as_deref().and_then(|python| python.parent()?.parent()) else {
        return Vec::new();
    };
    if prefix.join("pyvenv.cfg").exists() {
        return vec![prefix.to_owned()];
    }
    // Behind pyenv's shims it may be any of its versions.
    let versions = entries(&prefix.join("versions")).map(|version| version.path());
    let own = [prefix.to_owned(), prefix.join("local")];
    versions.chain(own).chain(user.place("PYTHONUSERBASE", ".local")).collect()
}
