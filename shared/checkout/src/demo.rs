//! The demo's app, which is embedded in the binary, and the repository that is made from it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::error::{Error, Result};

/// Where in the state folder the repositories are made.
pub const FOLDER: &str = "demos";
pub const GOAL: &str = "Let users export their notes as CSV";
/// The scripted model's replies. They stay out of the commit, where a real model would find the answers.
pub const SCRIPT: &str = ".withy/replies.toml";

const GIT_LIMIT: Duration = Duration::from_secs(60);

macro_rules! embed {
    ($($path:literal),* $(,)?) => {
        [$(($path, include_str!(concat!("../../../examples/demo/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = &embed![
    "NEWS.txt",
    "README.md",
    "api/serve.sh",
    "api/store.sh",
    "data/notes.tsv",
    ".withy/config.toml",
    ".withy/replies.toml",
    "tests/notes_test.sh",
    "tests/run.sh",
    "web/page.sh",
    "web/style.css",
];

/// Overrides whatever in the user's global config could break the app's scripts or stop a commit.
const CONFIG: &str = "\
[user]
\tname = withy demo
\temail = demo@withy.invalid
[core]
\tautocrlf = false
\teol = lf
\tattributesFile = /dev/null
\texcludesFile = /dev/null
\thooksPath = /dev/null
[commit]
\tgpgSign = false
[withy]
\trepository = demo
";

/// Makes a repository in a new folder, with the app as its one commit.
pub async fn create(folder: &Path) -> Result<()> {
    let made = async {
        for (path, text) in FILES {
            append(&folder.join(path), text)?;
        }
        git(folder, &["init", "--quiet", "--template=", "--initial-branch=main"]).await?;
        append(&folder.join(".git/config"), CONFIG)?;
        append(&folder.join(".git/info/exclude"), &format!("/{SCRIPT}\n"))?;
        git(folder, &["add", "--all"]).await?;
        git(folder, &["-c", "maintenance.auto=false", "commit", "--message=Add a notes app"]).await
    };
    made.await.map_err(|cause| Error::DemoNotMade { folder: folder.to_owned(), cause })
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().expect("every file of the app is in a folder"))?;
    fs::File::options().create(true).append(true).open(path)?.write_all(text.as_bytes())
}

/// Runs git without any of the user's settings.
async fn git(folder: &Path, args: &[&str]) -> io::Result<()> {
    let inherited = std::env::vars_os()
        .filter(|(name, _)| !name.as_bytes().starts_with(b"GIT_") || name == "GIT_EXEC_PATH");
    let output = tokio::process::Command::new("git")
        .args(args)
        .current_dir(folder)
        .env_clear()
        .envs(inherited)
        .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(GIT_LIMIT, output).await??;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!("`git {}` failed: {}", args.join(" "), said.trim())))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[tokio::test]
    async fn the_app_passes_its_check_and_its_commit_lacks_the_answers() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        create(folder).await.unwrap();
        let check = Command::new("sh").arg("tests/run.sh").current_dir(folder).output().unwrap();
        assert!(check.status.success(), "{check:?}");
        git(folder, &["cat-file", "-e", "HEAD:.withy/config.toml"]).await.unwrap();
        assert!(git(folder, &["cat-file", "-e", &format!("HEAD:{SCRIPT}")]).await.is_err());
    }
}
