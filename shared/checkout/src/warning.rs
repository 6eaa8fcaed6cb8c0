//! Warnings: what a user should know, though it stops nothing.
//!
//! Their text is made here because a run stores it, whichever program started the run.

use withy_client::words::list;
use withy_config::INCLUDE_LIST;
use withy_git::Identity;

const NAMED_FILES: usize = 20;
const NAMED_SCRIPTS: usize = 3;
const NAMED_SUBMODULES: usize = 10;
const INSTALL_LFS: &str = "install git-lfs, then run `git lfs install` and `git lfs pull`";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Warning {
    // Settings.
    #[error(
        "{}, as you have not trusted this repository with its present settings: read them, then agree with --trust",
        untrusted(file, settings, *has_hooks)
    )]
    Untrusted { file: String, settings: Vec<String>, has_hooks: bool },
    /// What the reader of config and role files has found.
    #[error("{0}")]
    Config(String),
    #[error("{}", missing_scripts(left_out, in_home))]
    MissingScripts { left_out: Vec<String>, in_home: Vec<String> },
    #[error("{cause}, so `{agent}` can't call a model: {}", match takes_token {
        true => "set it, or put what `claude setup-token` prints in CLAUDE_CODE_OAUTH_TOKEN, or add --login",
        false => "set it, or add --login",
    })]
    AgentHasNoKey { agent: String, takes_token: bool, cause: String },
    #[error("agents get the canned answers in `[tools]` instead of running {}", .0.join(", "))]
    ToolsReplaced(Vec<String>),
    #[error("ignored files never go to a server, so {INCLUDE_LIST} has no effect")]
    IncludeListUnused,
    #[error(
        "{} and {} can run together, and their `writes` overlap (`{}` and `{}`), so they may conflict: narrow one, \
         or put one `after` the other",
        tasks[0], tasks[1], patterns[0], patterns[1]
    )]
    Overlap { tasks: [String; 2], patterns: [String; 2] },
    #[error("besides these {named} pairs, more tasks have overlapping `writes`")]
    MoreOverlaps { named: usize },
    #[error("this is a replay of run {0}")]
    Replay(String),

    // The sandbox.
    #[error(
        "the sandbox is off: commands run as you, and can reach all your files and the network; only the permission \
         rules and `writes` are in force"
    )]
    SandboxOff,
    #[error("{cause}; so {}", Self::SandboxOff)]
    SandboxSkipped { cause: String },
    #[error("the sandbox in force ({strength}) has gaps here: {}", gaps.join(" "))]
    SandboxGaps { strength: withy_sandbox::Strength, gaps: Vec<String> },

    // What agents will not see.
    #[error(
        "agents will not see your uncommitted changes to {}: --include-dirty starts from them",
        list(.0, NAMED_FILES)
    )]
    Uncommitted(Vec<String>),
    #[error("could not check for uncommitted changes, which agents would not see: {cause}")]
    UncommittedUnknown { cause: String },
    #[error(
        "--include-dirty does not reach into other repositories, so agents will not see your changes in {}",
        list(.0, NAMED_FILES)
    )]
    NestedRepositories(Vec<String>),
    #[error(
        "--include-dirty never commits files that hold secrets, so agents will not see your changes to {}: if they \
         need such a file, have git ignore it, and list it in {INCLUDE_LIST}",
        list(.0, NAMED_FILES)
    )]
    SecretsWithheld(Vec<String>),
    #[error(
        "git has unresolved conflicts in {}: the run starts from them as they are, with any markers",
        list(.0, NAMED_FILES)
    )]
    Conflicted(Vec<String>),
    #[error(
        "a submodule that you have not checked out, or that lacks the base's commit, is empty for the agents: {}; \
         `git submodule update --init --recursive` fills it",
        list(.0, NAMED_SUBMODULES)
    )]
    EmptySubmodules(Vec<String>),
    #[error(
        "this repository uses Git LFS, which your git is not set up for, so agents see pointer files: {INSTALL_LFS}"
    )]
    LfsNotConfigured,
    #[error(
        "this repository uses Git LFS, but {0} is not installed, so agents see pointer files: {INSTALL_LFS}"
    )]
    LfsNotInstalled(String),

    // Commits and refs.
    #[error(
        "git does not know who you are, so the commits are by {} <{}>: set user.name and user.email with `git config`",
        .0.name, .0.email
    )]
    UnknownAuthor(Identity),
    #[error("{name} is no longer needed, but could not be removed: {cause}")]
    RefNotRemoved { name: String, cause: String },
    #[error("could not look for runs from before the repository was moved: {cause}")]
    RunsNotClaimed { cause: String },
    #[error("the branch {branch} {why}, so it was left alone; the result is {result}")]
    BranchLeft { branch: String, why: Obstacle, result: String },
    #[error(
        "the branch and the tasks' refs may be missing or out of date until you run `withy fetch {run}` in the \
         run's repository"
    )]
    NotFetched { run: String },
    #[error("your hook refused the message `{subject}`, so the work is squashed")]
    Squashed { subject: String },
    #[error("the branch also has {} that withy did not make", withy_client::words::count(*count, "commit"))]
    OwnCommitsPushed { count: usize },
}

/// Why a result branch was not made or moved.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("points at another commit")]
    Moved,
    #[error("has been deleted")]
    Deleted,
    #[error("has a name that conflicts with {0}")]
    Clash(String),
    #[error("is checked out")]
    CheckedOut,
}

fn untrusted(file: &str, settings: &[String], has_hooks: bool) -> String {
    let ignored = format!("ignored {} in {file}", settings.join(", "));
    match (settings, has_hooks) {
        ([], _) => format!("the hooks in {file} can only block calls"),
        (_, false) => ignored,
        (_, true) => format!("{ignored}, and its hooks can only block calls"),
    }
}

fn missing_scripts(left_out: &[String], in_home: &[String]) -> String {
    let mut parts = Vec::new();
    if !left_out.is_empty() {
        parts.push(format!(
            "hooks will not find {}: their files must be readable, inside the project, and within 4 MiB each, \
             16 MiB in all and 1,000 files",
            list(left_out, NAMED_SCRIPTS)
        ));
    }
    if !in_home.is_empty() {
        parts.push(format!(
            "hooks will not find {} in the sandbox, which has its own home folder: move such a script into the \
             project, or name it by its full path and add that to `sandbox.read`",
            list(in_home, NAMED_SCRIPTS)
        ));
    }
    parts.join("; ")
}
