//! The job's private home: what tools expect to find there, and no secrets.

use std::io;
use std::path::Path;

use super::mirrors::SETTINGS_FILES;
use super::private;
use super::readable::Readable;
use super::user::{User, entries, read_text};
use super::variables::{Variables, grant_named};

/// This identity is for repositories that tests create. The slot's own git config has the user's.
const GIT_CONFIG: &str = "\
[user]
\tname = withy
\temail = withy@localhost
[safe]
\tdirectory = *
";
/// Files that hold only patterns and version numbers.
const COPIED: &[&str] = &[".config/git/ignore", ".tool-versions"];

/// Recreates the job's home, and returns the variables that point to it.
pub(super) fn make(user: &User<'_>, home: &Path, readable: &mut Readable) -> io::Result<Variables> {
    let write = |name: &str, text: &str| private::write(home, Path::new(name), text.as_bytes());
    private::empty(home)?;
    write(".gitconfig", GIT_CONFIG)?;
    for name in COPIED {
        if let Some(text) = user.in_home(name).and_then(|file| read_text(&file)) {
            write(name, &text)?;
        }
    }
    // Version managers look in every folder above the worktree, and the user's home is often one.
    for name in [".tool-versions", ".python-version", ".node-version", ".nvmrc"] {
        user.in_home(name).inspect(|file| _ = readable.grant(file));
    }
    for (name, kept) in SETTINGS_FILES.iter().filter_map(|file| file.copy(user)) {
        write(name, &kept.text)?;
        kept.values.iter().for_each(|value| grant_named(value, readable));
    }
    link_python_packages(user, home, readable)?;
    Ok(Variables::from([("HOME".into(), home.into())]))
}

/// Lets Python find what the user installed with `pip install --user`, and still install more.
fn link_python_packages(user: &User<'_>, home: &Path, readable: &mut Readable) -> io::Result<()> {
    let Some(base) = user.place("PYTHONUSERBASE", ".local") else { return Ok(()) };
    for version in entries(&base.join("lib")) {
        let relative = Path::new("lib").join(version.file_name()).join("site-packages");
        let packages = base.join(&relative);
        if readable.grant(&packages) {
            let list = Path::new(".local").join(relative).join("user.pth");
            private::write(home, &list, packages.as_os_str().as_encoded_bytes())?;
        }
    }
    Ok(())
}
