//! Describes the user's repository for a run, and says what in it the agents cannot have.

use std::path::PathBuf;

use withy_git::{CheckoutSettings, Identity, LfsFault, ObjectId, Profile, Refs, UserRepository};

use crate::error::{Error, Result};
use crate::paths;
use crate::repository::Repository;
use crate::warning::Warning;

const LFS: &str = "lfs";

/// The profile of a run from `base`.
pub async fn describe(
    repository: &Repository,
    base: &ObjectId,
    mut refs: Refs,
    identity: Option<Identity>,
) -> Result<(Profile, Vec<Warning>)> {
    let git = &repository.git;
    if repository.name.is_some() {
        check_portable(git, base).await?;
        git.drop_unreached_tags(&mut refs, base).await?;
    }
    let ((mut checkout, lfs), mut submodules) = tokio::try_join!(
        async {
            let mut checkout = git.checkout_settings().await?;
            let fault = git.check_lfs(base, &mut checkout).await?;
            // A server's workers have a filter of their own.
            Ok((checkout, fault.filter(|_| repository.name.is_none())))
        },
        git.submodules(base),
    )?;
    let mut warnings = Vec::from_iter(lfs.map(lfs_warning).transpose()?);
    let empty =
        paths::texts(submodules.iter().filter(|it| it.borrowed.is_none()).map(|it| &it.path));
    if !empty.is_empty() {
        warnings.push(Warning::EmptySubmodules(empty));
    }
    let mut borrowed = git.lend()?;
    let mut root = git.top().to_owned();
    if repository.name.is_some() {
        borrowed.objects = None;
        root = PathBuf::new();
        checkout = checkout.portable();
        submodules.iter_mut().for_each(|submodule| submodule.borrowed = None);
    }
    let profile = Profile {
        id: repository.id.parse()?,
        uses_lfs: repository.name.is_some() && git.uses_lfs(base).await?,
        borrowed,
        checkout,
        identity: identity.unwrap_or_default(),
        root,
        submodules,
        refs,
        folder_name: withy_git::folder_name(git.top()),
    };
    Ok((profile, warnings))
}

/// The user's filters that a run from `base` would meet, except Git LFS, which [`describe`] checks.
pub async fn own_filters(
    git: &UserRepository,
    base: &ObjectId,
    settings: &CheckoutSettings,
) -> Result<Vec<String>> {
    let names = settings.filters().map(|filter| filter.name).filter(|name| *name != LFS);
    Ok(git.filters_in(base, settings, names.map(str::to_owned).collect()).await?)
}

/// Refuses a commit whose files would not be the same on a server.
async fn check_portable(git: &UserRepository, base: &ObjectId) -> Result<()> {
    let filters = own_filters(git, base, &git.checkout_settings().await?).await?;
    filters.into_iter().next().map_or(Ok(()), |filter| Err(Error::Unportable(filter)))
}

pub fn author_warning(known: Option<&Identity>) -> Option<Warning> {
    known.is_none().then(|| Warning::UnknownAuthor(Identity::default()))
}

fn lfs_warning(fault: LfsFault) -> Result<Warning> {
    match fault {
        LfsFault::NotConfigured => Ok(Warning::LfsNotConfigured),
        LfsFault::NoProgram { program, is_required: false } => {
            Ok(Warning::LfsNotInstalled(program))
        }
        LfsFault::NoProgram { program, is_required: true } => Err(Error::NoLfs(program)),
    }
}
