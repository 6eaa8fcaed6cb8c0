//! Runs the git program: with a time limit, no prompts and no hooks.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use withy_system::find_program;

use crate::error::AtPath;
use crate::{GitError, ObjectId};

/// The first git with `merge-tree --write-tree` that a long-lived distribution ships.
const OLDEST_VERSION: (u32, u32) = (2, 39);

/// Long enough to check out a very large tree on a slow disk.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

/// By default git syncs neither loose objects nor refs.
pub(crate) const DURABLE: [&str; 2] = ["-c", "core.fsync=committed"];

const SIGKILL: i32 = 9;
const MAX_STDERR_CHARS: usize = 2000;

/// Fails unless a git that withy can use is on PATH. Gives what `git version` prints.
pub async fn check_version() -> Result<String, GitError> {
    let output = Git::as_user(Path::new("/")).call("version").run().await?;
    let found = String::from_utf8_lossy(&output).trim().to_owned();
    let mut numbers = found
        .trim_start_matches("git version ")
        .split('.')
        .map_while(|part| part.parse::<u32>().ok());
    match numbers.next().zip(numbers.next()) {
        Some(version) if version < OLDEST_VERSION => {
            Err(GitError::TooOld { found, needed: OLDEST_VERSION })
        }
        _ => Ok(found),
    }
}

/// Whether a variable points git at one repository. Git sets these for hooks and aliases, and a process
/// that inherited them would work on that repository wherever it ran.
pub fn is_repository_variable(name: &OsStr) -> bool {
    const NAMES: [&str; 12] = [
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    ];
    NAMES.iter().any(|known| name == *known)
}

/// Makes the command that runs a program, so that it can be confined.
pub type Launcher = Arc<dyn Fn(&str) -> std::process::Command + Send + Sync>;

/// The git program, set up for one repository.
#[derive(Clone)]
pub(crate) struct Git {
    folder: PathBuf,
    env: Arc<Vec<(OsString, OsString)>>,
    launcher: Option<Launcher>,
    /// Whether the objects and refs that it writes must outlast a power cut. A worktree's need not.
    is_durable: bool,
}

impl Git {
    /// Git as the user would run it in `folder`, with their config.
    pub fn as_user(folder: &Path) -> Self {
        let env = std::env::vars_os().filter(|(name, _)| !is_repository_variable(name)).collect();
        Self { folder: folder.to_owned(), env: Arc::new(env), launcher: None, is_durable: true }
    }

    /// Git in one of withy's own git directories, which has no config but its own.
    pub fn isolated(
        git_dir: &Path,
        folder: &Path,
        env: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        let inherited =
            |name: &OsStr| !name.as_bytes().starts_with(b"GIT_") || name == "GIT_EXEC_PATH";
        let env = env.into_iter().filter(|(name, _)| inherited(name)).collect();
        Self { folder: folder.to_owned(), env: Arc::new(env), launcher: None, is_durable: false }
            .with("GIT_DIR", git_dir)
            .with("GIT_CONFIG_GLOBAL", "/dev/null")
            .with("GIT_CONFIG_NOSYSTEM", "1")
            .with("GIT_ATTR_NOSYSTEM", "1")
    }

    /// Git in one of withy's bare repositories.
    pub fn bare(git_dir: &Path) -> Self {
        let env = std::env::vars_os().filter(|(name, _)| name != "HOME");
        Self { is_durable: true, ..Self::isolated(git_dir, git_dir, env) }
    }

    /// Also reads these object folders. Git then writes no object that one of them has.
    pub fn borrowing(self, folders: &[PathBuf]) -> Self {
        let quoted = |folder: &PathBuf| {
            let bytes = folder.as_os_str().as_bytes().iter();
            format!("\"{}\"", String::from_iter(bytes.map(|byte| format!("\\{byte:03o}"))))
        };
        let list: Vec<_> = folders.iter().map(quoted).collect();
        self.with("GIT_ALTERNATE_OBJECT_DIRECTORIES", list.join(":"))
    }

    pub fn launched_by(self, launcher: Option<&Launcher>) -> Self {
        Self { launcher: launcher.cloned(), ..self }
    }

    /// Adds an environment variable.
    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        Arc::make_mut(&mut self.env).push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Sets config that overrides the config files. It replaces that of an earlier call.
    pub fn with_config<'a>(mut self, config: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut count = 0;
        for (key, value) in config {
            self = self
                .with(&format!("GIT_CONFIG_KEY_{count}"), key)
                .with(&format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        self.with("GIT_CONFIG_COUNT", count.to_string())
    }

    /// Uses `folder` as the worktree.
    pub fn in_worktree(self, folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..self }.with("GIT_WORK_TREE", folder)
    }

    /// Begins a call. `words` is a subcommand and its fixed options; anything variable goes through `arg`.
    pub fn call(&self, words: &'static str) -> Call {
        self.call_after(&["-c", "core.hooksPath=/dev/null"], words)
    }

    /// As `call`, but with the user's hooks enabled.
    pub fn call_with_hooks(&self, words: &'static str) -> Call {
        self.call_after(&[], words)
    }

    fn call_after(&self, options: &[&str], words: &'static str) -> Call {
        let mut command = match &self.launcher {
            Some(launch) => launch("git").into(),
            None => Command::new(self.program()),
        };
        command
            .args(options)
            .args(["-c", "core.fsmonitor=false", "-c", "gc.auto=0"])
            .args(DURABLE.into_iter().filter(|_| self.is_durable))
            .args(words.split(' '))
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.env.iter().map(|(name, value)| (name, value)))
            // Without optional locks, `status` leaves the user's index alone.
            .envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_TERMINAL_PROMPT", "0"), ("LANGUAGE", "en")])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let name = words.split(' ').next().unwrap_or(words);
        Call { command, name, folder: self.folder.clone(), input: Vec::new() }
    }

    /// Where a program is on the `PATH` that git is given.
    pub fn locate(&self, program: &str) -> Option<PathBuf> {
        let (_, path) = self.env.iter().rfind(|(name, _)| name == "PATH")?;
        find_program(program, path)
    }

    /// Git's absolute path. Given a bare name and a new `PATH`, the standard library would fork the whole process to find it.
    fn program(&self) -> PathBuf {
        self.locate("git").filter(|program| program.is_absolute()).unwrap_or_else(|| "git".into())
    }
}

/// One run of git.
pub(crate) struct Call {
    command: Command,
    name: &'static str,
    folder: PathBuf,
    input: Vec<u8>,
}

impl Call {
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.command.stdin(Stdio::piped());
        self.input = input.into();
        self
    }

    pub fn input_file(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    pub fn output_file(mut self, file: File) -> Self {
        self.command.stdout(file);
        self
    }

    /// Gives git's output if it succeeds.
    pub async fn run(self) -> Result<Vec<u8>, GitError> {
        let name = self.name;
        let output = self.output().await?;
        if output.status.success() { Ok(output.stdout) } else { Err(failure(name, &output)) }
    }

    /// Gives git's output if it succeeds with no warning, else `None`. It is an error only if git could not run to its end.
    pub async fn run_cleanly(self) -> Result<Option<Vec<u8>>, GitError> {
        let name = self.name;
        let output = self.output().await?;
        if output.status.success() && output.stderr.is_empty() {
            return Ok(Some(output.stdout));
        }
        match failure(name, &output) {
            GitError::Failed { .. } => Ok(None),
            error => Err(error),
        }
    }

    /// Gives git's stdout, success and stderr. It is an error only if git could not finish, or the disk is full.
    pub async fn run_telling(self) -> Result<(Vec<u8>, bool, String), GitError> {
        let name = self.name;
        let output = self.output().await?;
        match failure(name, &output) {
            error if error.may_pass() => Err(error),
            _ => {
                let messages = String::from_utf8_lossy(&output.stderr).into_owned();
                Ok((output.stdout, output.status.success(), messages))
            }
        }
    }

    /// Gives the object id that git prints.
    pub async fn id(self) -> Result<ObjectId, GitError> {
        ObjectId::from_output(&self.run().await?)
    }

    /// For commands whose exit code 1 is an answer: gives whether it was 0, and the output.
    pub async fn ask(self) -> Result<(bool, Vec<u8>), GitError> {
        let name = self.name;
        let output = self.output().await?;
        match output.status.code() {
            Some(code @ (0 | 1)) => Ok((code == 0, output.stdout)),
            _ => Err(failure(name, &output)),
        }
    }

    async fn output(mut self) -> Result<Output, GitError> {
        let mut child = match self.command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound && self.folder.is_dir() => {
                return Err(GitError::NotInstalled);
            }
            spawned => spawned.at(&self.folder)?,
        };
        let stdin = child.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its exit code and message say more than the broken pipe.
                let _: io::Result<()> = stdin.write_all(&self.input).await;
            }
        };
        match withy_system::timeout(TIME_LIMIT, async {
            tokio::join!(child.wait_with_output(), feed).0
        })
        .await
        {
            Ok(output) => output.at(&self.folder),
            Err(_) => Err(GitError::TimedOut { command: self.name.to_owned(), limit: TIME_LIMIT }),
        }
    }
}

/// Splits the output of a command that was given `-z`.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

/// Joins paths for a command that was given `-z`.
pub(crate) fn joined<'a>(paths: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path, b"\0"].concat()).collect()
}

pub(crate) fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

fn failure(command: &str, output: &Output) -> GitError {
    let stderr = String::from_utf8_lossy(&output.stderr);
    if output.status.signal() == Some(SIGKILL) || stderr.contains("died of signal 9") {
        return GitError::Killed { command: command.to_owned() };
    }
    let stderr = match stderr.trim() {
        "" => output.status.to_string(),
        text => text.chars().take(MAX_STDERR_CHARS).collect(),
    };
    GitError::Failed { command: command.to_owned(), stderr }
}
