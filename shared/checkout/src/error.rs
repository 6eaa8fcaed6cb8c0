//! What failed, and on what. The caller adds what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use withy_client::{ClientError, words};
use withy_config::{INCLUDE_LIST, PROJECT_CONFIG};
use withy_git::apply::ApplyError;
use withy_git::{GitError, ObjectId};
use withy_home::HomeError;
use withy_model::{EndpointError, ScriptError};
use withy_run::job::Red;
use withy_run::words::end_of;
use withy_run::{Names, PlanError};
use withy_sandbox::SandboxError;

use crate::user::Offer;

const SHOWN_CHARS: usize = 4000;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("{}", .0.cause())]
    Config(PlanError),
    #[error("cannot {verb} {}: {cause}", path.display())]
    File { verb: &'static str, path: PathBuf, cause: io::Error },

    // This machine.
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error("HOME is not set, so there is no place for withy's state")]
    NoHome,
    #[error("WITHY_HOME is inside the checkout, at {}", .0.display())]
    HomeInCheckout(PathBuf),
    #[error("cannot find the withy program: {0}")]
    NoProgram(io::Error),
    #[error("cannot catch Ctrl-C: {0}")]
    NoSignals(io::Error),
    #[error("the sandbox does not work here: {0}")]
    NoSandbox(SandboxError),
    #[error("the sandbox does not work here: {0}")]
    NoSandboxToResume(SandboxError),
    #[error("this kernel leaves gaps in the sandbox\n{}", .0.join("\n"))]
    SandboxGaps(Vec<String>),
    #[error(
        "your Python has an editable install of {0}, so a check without the sandbox would import your checkout \
         instead of the agents' work"
    )]
    EditableInstall(String),

    // Models and agents.
    #[error("{}", cause.cause())]
    NoModel { cause: PlanError, offer: Offer },
    #[error("cannot use the {role} {name}: {cause}")]
    Unusable { role: &'static str, name: String, cause: Box<Error> },
    #[error("the provider `{0}` is defined in {PROJECT_CONFIG}, which you have not trusted")]
    UntrustedProvider(String),
    #[error("there is no provider `{0}`")]
    UnknownProvider(String),
    #[error("{0} is not set")]
    NoKey(String),
    #[error("{0} contains characters that are not valid in an API key")]
    BadKey(String),
    #[error(transparent)]
    Endpoint(EndpointError),
    #[error("the script `{file}`, {cause}")]
    BadScript { file: String, cause: ScriptError },
    #[error("the script `{file}` has no reply for task `{task}`")]
    NoReply { file: String, task: String },
    #[error("`{0}` is not on your PATH")]
    NoAgent(String),

    // What a run starts from.
    #[error("the current branch has no commit to start from")]
    NoCommit,
    #[error("--base `{0}` names no commit")]
    UnknownBase(String),
    #[error("--base `{revision}`: {cause}")]
    BadBase { revision: String, cause: GitError },
    #[error("--include-dirty needs a checkout, and this repository has none")]
    NoCheckoutForEdits,
    #[error("--include-dirty: {0}")]
    EditsNotCommitted(GitError),
    #[error("commands given here would run in {}, but that folder is not in the base commit", .0.display())]
    FolderNotInBase(PathBuf),
    #[error(
        "this is a partial clone, and it lacks {} of the base, which withy does not fetch",
        words::count(*missing, "object")
    )]
    PartialClone { base: ObjectId, missing: usize },
    #[error(
        "this repository uses Git LFS, and your git requires its filter, but {0} is not installed"
    )]
    NoLfs(String),
    #[error("your git filter `{}` is required, but failed: {cause}", names.join("`, `"))]
    FilterFailed { names: Vec<String>, cause: ClientError },
    #[error("this repository uses your git filter `{0}`, whose output can't be sent to a server")]
    Unportable(String),
    #[error("this clone lacks {} of Git LFS that the base needs", words::count(*missing, "file"))]
    LfsNotFetched { base: ObjectId, missing: usize },
    #[error("the branches `{0}` and `{1}` belong to the same change, but have diverged")]
    Diverged(String, String),
    #[error("run {0} has not ended, so it can't be continued")]
    NotEnded(String),
    #[error("this repository no longer has the run's base, {0}")]
    NoBaseToReplay(ObjectId),
    #[error("`{0}` is not a valid name for a branch")]
    BadBranch(String),
    #[error("the branch `{0}` already exists")]
    BranchExists(String),
    #[error(
        "git cannot have a branch `{branch}` because the name conflicts with your branch `{other}`"
    )]
    BranchClash { branch: String, other: String },

    // The files that go along with a run.
    #[error("{INCLUDE_LIST}: {0}")]
    BadIncludeList(ignore::Error),
    #[error("cannot read {}, which {INCLUDE_LIST} names: {cause}", path.display())]
    IncludedUnreadable { path: PathBuf, cause: io::Error },
    #[error("{INCLUDE_LIST} matches more than 10,000 files or 64 MiB; the limit was reached at {}", .0.display())]
    TooMuchIncluded(PathBuf),
    #[error("this run's hooks use scripts from its repository, and you are not in that repository")]
    HooksNeedRepository,
    #[error(
        "the run uses this repository's hooks, and their scripts or the repository's settings have changed since \
         you trusted them"
    )]
    HooksChanged,

    // Starting it.
    #[error("{cause}")]
    Forbidden { repository: String, cause: ClientError },
    #[error("the run did not start: {0}")]
    NotStarted(ClientError),
    /// The run is stored, and can be resumed.
    #[error("{cause}")]
    LostAfterStart { run: String, cause: ClientError },

    // Its result.
    #[error(
        "the base of run {run}, {}, is gone from this repository: it was re-cloned or garbage-collected",
        words::commit(base)
    )]
    BaseGone { run: String, base: ObjectId },
    #[error("neither this clone nor the server has the whole history of the base, {0}")]
    BaseIncomplete(ObjectId),
    #[error(transparent)]
    Apply(#[from] ApplyError),
    #[error("{}", format!("the merged tree does not pass: {failure}\n{output}").trim_end())]
    RedMerge { failure: String, output: String, commit: ObjectId },

    #[error("nothing was pushed: {0}")]
    NotPushed(#[from] Refusal),

    // A first config, and the demo.
    #[error("this repository has no checkout to write to")]
    NoCheckout,
    #[error("{PROJECT_CONFIG} already exists, and was left as it is")]
    ConfigExists,
    #[error("cannot write {}: {cause}", path.display())]
    ConfigNotWritten { path: PathBuf, cause: io::Error },
    #[error("cannot make the demo's repository in {}: {cause}", folder.display())]
    DemoNotMade { folder: PathBuf, cause: io::Error },
}

/// Why a result may not be pushed as it is.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the run began from uncommitted edits")]
    Dirty,
    #[error("the work changes what CI runs, so a person must review it: {0}")]
    CiDefinitions(Names),
    #[error("the branch has moved, and the work now conflicts with it in {0}")]
    Conflict(Names),
    #[error("the remote already has an unrelated branch `{0}`")]
    Taken(String),
    #[error("commit {0:.12} was changed after it had been pushed, and withy never force-pushes")]
    Amended(ObjectId),
    #[error("conflict markers are left in {0}")]
    Markers(Names),
    #[error("the branch has commits that the run did not check, and with those {}\n{}", .0.failure, end_of(&.0.output, SHOWN_CHARS))]
    Red(Box<Red>),
    #[error("a git hook refused it\n{}", end_of(output, SHOWN_CHARS))]
    Hook { output: String },
    #[error("your git hooks total more than {0} KiB, which is more than withy can run")]
    HooksTooLarge(usize),
}

impl Error {
    pub(crate) fn file(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { verb, path: path.to_owned(), cause }
    }
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        Self::Config(error)
    }
}
