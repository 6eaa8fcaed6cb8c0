//! Finds the shell, and hands it a script.

use std::{ffi::OsString, path::PathBuf};

/// Linux refuses a single argument of 128 KiB or more.
const ARGUMENT_BYTES: usize = 120 * 1024;

/// The bash on the commands' own `PATH`, else the system's, else `sh`.
pub(crate) fn find(env: &[(OsString, OsString)]) -> PathBuf {
    let path = env.iter().rfind(|(name, _)| name == "PATH");
    let folders = path.into_iter().flat_map(|(_, path)| std::env::split_paths(path));
    first_in(folders.chain(["/bin".into(), "/usr/bin".into()]))
}

/// The shell's arguments. A long script goes in pieces, which the shell joins again.
pub(crate) fn arguments(script: &str) -> Vec<String> {
    let mut arguments = vec!["-c".to_owned(), "--".to_owned()];
    if script.len() <= ARGUMENT_BYTES {
        arguments.push(script.to_owned());
        return arguments;
    }
    let mut pieces = Vec::new();
    let mut rest = script;
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(ARGUMENT_BYTES));
        pieces.push(piece.to_owned());
        rest = after;
    }
    let joined: String = (1..=pieces.len()).map(|n| format!("${{{n}}}")).collect();
    arguments.extend([format!("eval \"set --; {joined}\""), "sh".to_owned()]);
    arguments.extend(pieces);
    arguments
}

fn first_in(folders: impl Iterator<Item = PathBuf>) -> PathBuf {
    // A relative folder would mean one place to this process and another to the command.
    let mut folders = folders.filter(|path| path.is_absolute());
    let bash = folders.find_map(|folder| withy_system::find_program("bash", folder.as_os_str()));
    bash.unwrap_or_else(|| "/bin/sh".into())
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt, path::Path, process};

    use super::*;

    #[test]
    fn sh_stands_in_until_there_is_a_bash_that_can_run() {
        let folder = tempfile::tempdir().unwrap();
        let bash = folder.path().join("bash");
        fs::write(&bash, "").unwrap();
        assert_eq!(first_in([folder.path().into()].into_iter()), Path::new("/bin/sh"));
        fs::set_permissions(&bash, fs::Permissions::from_mode(0o755)).unwrap();
        assert_eq!(find(&[("PATH".into(), folder.path().into())]), bash);
    }

    #[test]
    fn sh_takes_short_and_long_scripts_alike() {
        for padding in [0, 100_000] {
            let script = format!("# {}\necho $# done", "語".repeat(padding));
            let output = process::Command::new("/bin/sh").args(arguments(&script)).output();
            assert_eq!(output.unwrap().stdout, b"0 done\n");
        }
    }
}
