//! Describes the user's repository for a run, and says what in it the agents cannot have.

use std::path::PathBuf;

use withy_git::{CheckoutSettings, Identity, LfsFault, ObjectId, Profile, Refs, UserRepository};

use crate::error::{Error, Result};
use crate::render::words;
use crate::repository::Repository;

const NAMED_SUBMODULES: usize = 10;
const LFS: &str = "lfs";

/// The profile of a run from `base`.
pub async fn describe(
    repository: &Repository,
    base: &ObjectId,
    mut refs: Refs,
    identity: Identity,
    warnings: &mut Vec<String>,
) -> Result<Profile> {
    let git = &repository.git;
    if repository.name.is_some() {
        check_portable(git, base).await?;
        git.drop_unreached_tags(&mut refs, base).await?;
    }
    let ((mut checkout, lfs), submodules) = tokio::try_join!(
        async {
            let mut checkout = git.checkout_settings().await?;
            let fault = git.check_lfs(base, &mut checkout).await?;
            Ok((checkout, fault))
        },
        git.submodules(base),
    )?;
    warnings.extend(lfs.map(lfs_warning).transpose()?);
    let empty = submodules.iter().filter(|submodule| submodule.borrowed.is_none());
    let empty: Vec<_> = empty.map(|submodule| submodule.path.to_string_lossy()).collect();
    if !empty.is_empty() {
        warnings.push(format!(
            "a submodule that you have not checked out, or that lacks the base's commit, is empty for the agents: \
             {}; `git submodule update --init --recursive` fills it",
            words::list(&empty, NAMED_SUBMODULES)
        ));
    }
    let (mut borrowed, mut root) = (git.lend()?, git.top().to_owned());
    if repository.name.is_some() {
        (borrowed.objects, root, checkout) = (None, PathBuf::new(), checkout.portable());
    }
    Ok(Profile {
        id: repository.id.parse()?,
        borrowed,
        checkout,
        identity,
        root,
        submodules,
        refs,
        folder_name: withy_git::folder_name(git.top()),
    })
}

/// The user's filters that a run from `base` would meet, but for Git LFS, which is looked into beforehand.
pub async fn own_filters(
    git: &UserRepository,
    base: &ObjectId,
    settings: &CheckoutSettings,
) -> Result<Vec<String>> {
    let names = settings.filters().map(|filter| filter.name).filter(|name| *name != LFS);
    Ok(git.filters_in(base, settings, names.map(str::to_owned).collect()).await?)
}

/// Refuses a commit whose files would not be the same on a server, which is sent nothing but a pack.
async fn check_portable(git: &UserRepository, base: &ObjectId) -> Result<()> {
    let settings = git.checkout_settings().await?;
    let known = settings.filters().map(|filter| filter.name).chain([LFS]).map(str::to_owned);
    let (filters, submodules) =
        tokio::try_join!(git.filters_in(base, &settings, known.collect()), git.submodules(base))?;
    let filled = submodules.iter().filter(|submodule| submodule.borrowed.is_some());
    let filled: Vec<_> = filled.map(|submodule| submodule.path.to_string_lossy()).collect();
    let what = match filters.first() {
        Some(filter) if filter == LFS => {
            "the files that this repository keeps in Git LFS".to_owned()
        }
        Some(filter) => {
            format!("what your git's filter `{filter}` makes of this repository's files")
        }
        None if filled.is_empty() => return Ok(()),
        None => format!("this repository's submodules: {}", words::list(&filled, NAMED_SUBMODULES)),
    };
    Err(Error::new(format!("a server can't be sent {what}"))
        .hint("run the plan on your own machine, with --server ''"))
}

/// Who the commits are by.
pub fn author(known: Option<Identity>, warnings: &mut Vec<String>) -> Identity {
    known.unwrap_or_else(|| {
        let Identity { name, email } = Identity::default();
        warnings.push(format!(
            "git does not know who you are, so the commits are by {name} <{email}>: set user.name and \
             user.email with `git config`"
        ));
        Identity::default()
    })
}

/// Refuses a commit that a partial clone has only part of.
pub async fn check_fetched(git: &UserRepository, commit: &ObjectId) -> Result<()> {
    let missing = git.unfetched(commit).await?;
    if missing == 0 {
        return Ok(());
    }
    let cause = format!(
        "this is a partial clone, and it lacks {} of the base, which withy does not fetch",
        words::count(missing, "object")
    );
    // To compare a commit with nothing, git fetches all of its files at once.
    let fetch = format!("git diff --shortstat $(git hash-object -t tree /dev/null) {commit}");
    Err(Error::new(cause).hint(format!("have git fetch them: {fetch}")))
}

fn lfs_warning(fault: LfsFault) -> Result<String> {
    const INSTALL: &str = "install git-lfs, then run `git lfs install` and `git lfs pull`";
    match fault {
        LfsFault::NotConfigured => Ok(format!(
            "this repository uses Git LFS, which your git is not set up for, so agents see pointer files: {INSTALL}"
        )),
        LfsFault::NoProgram { program, is_required: false } => Ok(format!(
            "this repository uses Git LFS, but {program} is not installed, so agents see pointer files: {INSTALL}"
        )),
        LfsFault::NoProgram { program, is_required: true } => Err(Error::new(format!(
            "this repository uses Git LFS, and your git requires its filter, but {program} is not installed"
        ))
        .hint("install git-lfs, and put it on PATH")),
    }
}
