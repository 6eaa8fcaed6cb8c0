//! A new run from the base and with the settings of an earlier one.

use withy_git::Refs;
use withy_run::Plan;

use super::{Spec, belongings_to_resume, new_id, profile, sandbox};
use crate::error::{Error, Result};
use crate::repository::Repository;
use crate::view::Run;

impl Spec {
    /// `trust` is the flag `--trust`.
    pub async fn replaying(
        repository: &Repository,
        run: &Run,
        plan: Plan,
        refs: Refs,
        trust: bool,
    ) -> Result<Self> {
        let (git, base) = (&repository.git, run.base.clone());
        if git.resolve(&base.to_string()).await?.is_none() {
            return Err(Error::new(format!(
                "this repository no longer has the run's base, {base}"
            ))
            .hint("fetch that commit first"));
        }
        let belongings = belongings_to_resume(Some(repository), &run.id, trust).await?;
        let mut warnings = vec![format!("this is a replay of run {}", run.id)];
        warnings.extend(plan.settings().sandbox.is_off.then(|| sandbox::OFF.to_owned()));
        let author = profile::author(git.identity().await, &mut warnings);
        Ok(Self {
            id: new_id(),
            profile: profile::describe(repository, &base, refs, author, &mut warnings).await?,
            name: repository.name.clone(),
            plan,
            base,
            is_base_dirty: run.is_base_dirty,
            belongings,
            chosen_branch: None,
            uncommitted: Vec::new(),
            round: None,
            is_exposed: false,
            is_trial: true,
            warnings,
        })
    }
}
