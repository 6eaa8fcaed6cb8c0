//! The hint that tells the user what to do about each library error.

use withy_checkout::paths::HOME_VARIABLE;
use withy_checkout::{Offer, Refusal};
use withy_client::{ClientError, words};
use withy_forge::ForgeError;
use withy_git::GitError;
use withy_model::EndpointError;
use withy_run::PlanError;

use super::Error;
use crate::server;

const CHECK_DISK: &str = "check its permissions, and that the disk has room";

impl From<GitError> for Error {
    fn from(error: GitError) -> Self {
        withy_checkout::Error::from(error).into()
    }
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        withy_checkout::Error::from(error).into()
    }
}

impl From<ClientError> for Error {
    fn from(error: ClientError) -> Self {
        withy_checkout::Error::from(error).into()
    }
}

impl From<withy_checkout::Error> for Error {
    fn from(error: withy_checkout::Error) -> Self {
        match error {
            withy_checkout::Error::LostAfterStart { run, cause } => Self::resumable(&run, cause),
            _ => Self { hint: hint(&error), may_pass: may_pass(&error), ..Self::new(error) },
        }
    }
}

impl From<ForgeError> for Error {
    fn from(error: ForgeError) -> Self {
        let hint = match &error {
            ForgeError::NoToken { variable: Some(name), .. } => {
                &format!("set {name} to a token that may write to the repository")
            }
            ForgeError::NoToken { .. } => {
                "sign in with `gh auth login`, or give the forge a `token_env`"
            }
            ForgeError::BadKey(_) => {
                "set `app_key_file` to the PEM file that GitHub made for the App"
            }
            _ if error.may_pass() => "try again later",
            ForgeError::Refused { status: 401, .. } => "check the token: it may have expired",
            ForgeError::Refused { status: 403 | 404, .. } => {
                "check the address, and that the token may read and write issues and pull requests there"
            }
            _ => "check the forge's `kind` and `url` in your config",
        };
        Self::new(&error).hint(hint).passing(error.may_pass())
    }
}

fn may_pass(error: &withy_checkout::Error) -> bool {
    use withy_checkout::Error::{Client, Git, NotStarted};
    match error {
        Client(cause) | NotStarted(cause) => cause.may_pass(),
        Git(GitError::Failed { command, .. }) => ["fetch", "ls-remote"].contains(&command.as_str()),
        _ => false,
    }
}

fn refusal_hint(refusal: &Refusal) -> &'static str {
    match refusal {
        Refusal::Dirty => {
            "bring the result in with `withy apply`, then commit and push it yourself"
        }
        Refusal::CiDefinitions(_) => {
            "read the change with `withy diff`, then push it with `withy pr`"
        }
        Refusal::Amended(_) => {
            "make that change in a new commit, or push the branch yourself with `git push --force-with-lease`"
        }
        Refusal::Taken(_) => "push the result branch under another name with git",
        Refusal::Conflict(_) | Refusal::Markers(_) | Refusal::Red(_) => {
            "the result is kept: merge the remote's branch into it, fix it, and run `withy pr`"
        }
        Refusal::HooksTooLarge(_) => {
            "the result is kept: skip the hooks with `withy pr --no-verify`, or push the branch with git"
        }
        Refusal::Hook { .. } => {
            "the result is kept: `withy pr` runs the hooks as you, outside the sandbox, and `withy pr --no-verify` \
             skips them; to reword a commit message, use `git rebase -i` on the result branch"
        }
    }
}

/// The flags that select the offered agent.
pub fn offer_flags(Offer { name, login }: Offer) -> String {
    format!("--agent {name}{}", if login { " --login" } else { "" })
}

fn hint(error: &withy_checkout::Error) -> Option<String> {
    use withy_checkout::Error::*;
    let hint = match error {
        Git(cause) | EditsNotCommitted(cause) => git_hint(cause)?,
        Client(cause) | NotStarted(cause) => client_hint(cause)?,
        Config(cause) => cause.remedy(),
        File { .. } => CHECK_DISK,

        Home(_) => &format!("set {HOME_VARIABLE} to a folder of your own"),
        NoHome => &format!("set {HOME_VARIABLE} to the folder that withy should use"),
        HomeInCheckout(_) => "set it to a folder outside the repository, or unset it",
        NoSandbox(_) => {
            "to let commands run as you, unconfined, start the run with --no-sandbox, or set \
             `sandbox.enabled = false` in the plan or your config"
        }
        NoSandboxToResume(_) => {
            "`withy doctor` says more; to start a new run without the sandbox, use --no-sandbox"
        }
        SandboxGaps(_) => {
            "to run anyway, agree once at a terminal, or set `sandbox.accept_gaps = true` in the plan or your config"
        }
        EditableInstall(_) => {
            "leave the sandbox on, or `deactivate` that environment and have `setup` make one for each job"
        }

        NoModel { offer, .. } => &format!(
            "add `{}` to have the `{}` on your PATH do the work, or set ANTHROPIC_API_KEY or OPENAI_API_KEY",
            offer_flags(*offer),
            offer.name
        ),
        Unusable { cause, .. } => return hint(cause),
        UntrustedProvider(_) => "read the file, then agree with --trust",
        UnknownProvider(name) => &format!(
            "name a model as anthropic/ID, openai/ID, openrouter/ID, ollama/ID or script/FILE, or give `api` and \
             `base_url` under [providers.{name}]"
        ),
        NoKey(_) => "set it to your key, or choose another model with --model or in `fallback`",
        BadKey(_) => "set it to the key alone, on one line",
        Endpoint(EndpointError::BadUrl { .. }) => {
            "set it to the server's http:// or https:// address, or unset it"
        }
        BadScript { .. } => "each [[TASK]] table is one reply, with `text`, `delay` and `calls`",
        NoReply { task, .. } => {
            &format!("add a [[{task}]] table for each reply, and call Finish in the last")
        }
        NoAgent(_) => "install it, or choose another agent with --agent",

        NoCommit => "commit your files first: git add -A && git commit -m \"Start\"",
        UnknownBase(_) | BadBase { .. } => "fetch it first, or give another branch, tag or commit",
        NoCheckoutForEdits => {
            "go to one of the repository's worktrees, or leave out --include-dirty"
        }
        FolderNotInBase(_) => "commit that folder, or go to one that is committed",
        // Diffing a commit against the empty tree makes git fetch all of its files at once.
        PartialClone { base, .. } => &format!(
            "have git fetch them: git diff --shortstat $(git hash-object -t tree /dev/null) {base}"
        ),
        NoLfs(_) => "install git-lfs, and put it on PATH",
        FilterFailed { .. } => {
            "install its program outside the checkout, such as with pipx, and grant what else it reads with `sandbox.read`"
        }
        Unportable(_) => "run the plan on your own machine instead, with --server ''",
        LfsNotFetched { base, .. } => &format!("fetch them: git lfs fetch origin {base}"),
        Diverged(..) => "merge one into the other, or delete the one that you don't want",
        NotPushed(refusal) => refusal_hint(refusal),
        NotEnded(run) => {
            &format!("finish it with `withy resume {run}`, or end it with `withy cancel {run}`")
        }
        NoBaseToReplay(_) => "fetch that commit first",
        BadBranch(_) => "give --branch a name such as feature/csv-export",
        BranchExists(_) => {
            "choose a new name with --branch; to build on that branch, give it as --base"
        }
        BranchClash { .. } => "choose another name with --branch, or rename that branch",

        BadIncludeList(_) => "write one pattern on each line, as in .gitignore",
        IncludedUnreadable { .. } => "check its permissions, or leave it out with a `!` pattern",
        TooMuchIncluded(_) => {
            "list only small files such as .env, and let `setup` install or build the rest"
        }
        HooksNeedRepository => "go to a folder of that repository",
        HooksChanged => "read the changes, then agree with --trust",

        Forbidden { repository, .. } => &format!(
            "this repository is `{repository}`: ask for a token that covers it, or change its name with `git config \
             withy.repository NAME`"
        ),
        BaseGone { .. } => "fetch that commit from a copy that has it, or start a new run",
        BaseIncomplete(_) => "fetch that commit from a copy that has it",
        RedMerge { commit, .. } => &format!(
            "nothing was changed; `git diff HEAD {}` shows what was checked; fix your branch, or run the plan again \
             on it",
            words::commit(commit)
        ),

        NoCheckout => "go to one of the repository's worktrees",
        ConfigExists => {
            "edit it, or delete it and try again; `withy init --dry-run` prints what would be written"
        }
        NoProgram(_) => "install withy again, and repeat the command",
        ConfigNotWritten { .. } => "check its folder, and that the disk has room",
        DemoNotMade { .. } => "check that the disk has room, or set WITHY_HOME to another folder",
        NoSignals(_) | Endpoint(_) | LostAfterStart { .. } | Apply(_) => {
            return None;
        }
    };
    Some(hint.to_owned())
}

fn git_hint(error: &GitError) -> Option<&'static str> {
    Some(match error {
        GitError::NotInstalled => "install git, and put it on PATH",
        GitError::TooOld { .. } => "upgrade git, or put a newer one first on PATH",
        GitError::NoRepository { .. } => {
            "go to a folder of your repository, make one with `git init`, or try `withy demo`"
        }
        GitError::Failed { command, .. }
            if ["push", "fetch", "ls-remote"].contains(&command.as_str()) =>
        {
            "nothing is lost: check that your own git reaches that remote without asking for a password, and try again"
        }
        GitError::BadName => "name it with `git config withy.repository NAME`",
        GitError::LineBreakInPath { .. } => "rename the folder",
        GitError::Io { .. } => CHECK_DISK,
        _ => return None,
    })
}

fn client_hint(error: &ClientError) -> Option<&'static str> {
    use ClientError::*;
    Some(match error {
        Unavailable(_) => "try again in a moment",
        Forbidden(_) => "ask the server's operator for a token that allows it",
        Failed(_) | Lost | Silent { .. } if server::is_chosen() => {
            "try again; the server's log may say more"
        }
        Failed(_) | Lost | Silent { .. } => {
            "try again; the coordinator's log in withy's state folder may say more"
        }
        Unreadable { .. } => "use the same withy binary that started the coordinator",
        NotFound(_) | Refused(_) | TooLarge { .. } => return None,
    })
}
