//! From a plan file or a goal to a started run. All that can be refused is refused before anything is written or spent.

mod change;
mod checks;
mod profile;
mod request;
mod start;
mod uncommitted;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::{FutureExt, OptionFuture};
use withy_client::Terms;
use withy_client::view::Run;
use withy_config::{INCLUDE_LIST, Sources};
use withy_git::{ObjectId, Profile, Refs, RepositoryName, UserRepository};
use withy_run::{Change, Plan, job, new_id};
use withy_sandbox::grants;

use self::checks::require_folder;
pub use self::request::{Base, Request, command_in};
use self::uncommitted::{SourceFiles, Uncommitted};
use crate::error::{Error, Result};
use crate::inputs::LocalInputs;
use crate::repository::Repository;
use crate::trust::Trust;
use crate::warning::Warning;
use crate::{models, outside, paths, sandbox};

const SEARCH_DELAY: Duration = Duration::from_secs(1);

/// All that the coordinator needs for a run, checked.
pub struct Spec {
    pub id: String,
    pub profile: Profile,
    /// The repository's name, if the run is for a server.
    pub name: Option<RepositoryName>,
    pub plan: Plan,
    pub base: ObjectId,
    /// Whether the base has uncommitted edits. A dry run does not commit them, and its `base` is HEAD.
    pub is_base_dirty: bool,
    pub inputs: LocalInputs,
    pub chosen_branch: Option<String>,
    pub uncommitted: Vec<String>,
    pub warnings: Vec<Warning>,
    pub is_exposed: bool,
    pub change: Change,
    /// Whether the run is only a trial, of which nothing is remembered or counted.
    pub is_trial: bool,
    /// Set if the checkout is still to be searched for uncommitted edits.
    unsearched: Option<SourceFiles>,
}

/// A request whose plan and settings have been read.
pub struct Loaded {
    request: Request,
    trust: Trust,
    plan: Plan,
}

impl Loaded {
    /// Settles trust, and reads the plan and the settings. It writes only the user's trust, and in a dry run nothing.
    /// `terms` are the server's, if the run is for one.
    pub fn read(
        repository: &Repository,
        mut request: Request,
        terms: Option<Terms>,
    ) -> Result<Self> {
        let Request { sources, consent, may_ask, .. } = &mut request;
        let trust = Trust::settle(repository, &sources.folder, *consent)?;
        add_surroundings(sources, repository, &trust, terms);
        let plan = outside::load(sources, may_ask.then_some(&*repository.user))
            .inspect_err(|_| warn_of_ignored(repository, &trust))?;
        Ok(Self { request, trust, plan })
    }
}

impl Spec {
    /// Validates a request against the repository and the machine. It writes only the commit of the user's edits, and in a dry
    /// run nothing.
    pub async fn prepare(repository: &Repository, loaded: Loaded) -> Result<Self> {
        let Loaded { request, trust, mut plan } = loaded;
        let Request { mut sources, consent, is_sandbox_optional, .. } = request;
        let git = &repository.git;
        let id = request.id.unwrap_or_else(new_id);
        let is_same_branch = request.branch.is_some() && request.branch == request.change.branch;
        let new_branch = request.branch.as_deref().filter(|_| !is_same_branch);
        let is_local = repository.name.is_none();
        let is_probed = is_local && !plan.settings().sandbox.is_off && !consent.is_dry_run;
        let commits_edits = request.base == Base::Checkout && !consent.is_dry_run;
        let source_files = SourceFiles::of(&sources, &plan);
        let is_late = request.may_warn_late && request.base != Base::Checkout && git.is_large();
        let listing = (!commits_edits && !is_late).then(|| Uncommitted::find(git, &source_files));
        let (uncommitted, probed, (mut base, refs, identity, described), (), inputs) = tokio::try_join!(
            // These two take longest, so they begin first.
            OptionFuture::from(listing).map(Ok),
            OptionFuture::from(is_probed.then(sandbox::probe)).map(Ok),
            async {
                let (base, refs, identity) = tokio::join!(
                    resolve_base(git, &request.base),
                    resolve_refs(git, &request.base, request.refs),
                    git.identity()
                );
                let base = base?;
                let refs = refs?;
                checks::require_fetched(git, &base).await?;
                let describing = (!commits_edits)
                    .then(|| profile::describe(repository, &base, refs.clone(), identity.clone()));
                let described = OptionFuture::from(describing).await.transpose()?;
                Ok((base, refs, identity, described))
            },
            checks::require_free_branch(git, &id, new_branch),
            LocalInputs::to_start(repository, &trust, plan.settings()),
        )?;
        models::check(&plan, is_local.then_some(&trust.denied))
            .inspect_err(|_| warn_of_ignored(repository, &trust))?;

        let mut warnings = settings_warnings(repository, &sources, &plan, &trust, &inputs)?;
        match probed {
            Some(Ok(in_force)) => {
                let is_accepted = plan.settings().sandbox.accepts_gaps || is_sandbox_optional;
                warnings.extend(sandbox::settle_gaps(repository, in_force, is_accepted)?);
            }
            Some(Err(error)) if is_sandbox_optional => {
                warnings.push(Warning::SandboxSkipped { cause: error.to_string() });
                sources.flags.no_sandbox = true;
                plan = withy_config::load(&sources)?;
            }
            Some(Err(error)) => return Err(error),
            None => warnings.extend(plan.settings().sandbox.is_off.then_some(Warning::SandboxOff)),
        }
        checks::refuse_editable_install(sources.python_path, &plan)?;

        let mut uncommitted = uncommitted.unwrap_or_default();
        let mut is_base_dirty = false;
        if commits_edits {
            let sent = inputs.with_environment();
            let included = Vec::from_iter(sent.included_secrets());
            let keys = job::Keys::new(&sent, plan.settings(), included).kept_from_landing;
            let withheld = git.edits_holding(&base, uncommitted::secrets(keys, git.top())).await?;
            let author = identity.clone().unwrap_or_default();
            let edits = git.commit_edits(&base, &author, &source_files.of_plan, &withheld).await;
            let edits = edits.map_err(Error::EditsNotCommitted)?;
            uncommitted = Uncommitted::beyond(&edits, &withheld);
            is_base_dirty = edits.commit.is_some();
            base = edits.commit.unwrap_or(base);
        } else if request.base == Base::Checkout {
            is_base_dirty = !std::mem::take(&mut uncommitted).files.is_empty();
        }
        let has_typed_check = sources.flags.check.is_some_and(|check| !check.is_empty());
        if has_typed_check && (commits_edits || !is_base_dirty) {
            require_folder(git, &base, &sources.folder).await?;
        }
        warnings.extend(profile::author_warning(identity.as_ref()));
        let (profile, of_profile) = match described {
            Some(described) => described,
            None => profile::describe(repository, &base, refs, identity).await?,
        };
        warnings.extend([uncommitted.warnings, of_profile, checks::overlaps(&plan)].concat());
        // Only a dry run needs these here: a real run gives each role's warnings when it first uses the role.
        if consent.is_dry_run {
            let named: BTreeSet<_> = plan.tasks().iter().flat_map(|task| &task.agent).collect();
            let of_roles = named.into_iter().flat_map(|name| plan.roles()[name].named_warnings());
            warnings.extend(of_roles.map(Warning::Config));
        }
        Ok(Self {
            id,
            profile,
            name: repository.name.clone(),
            plan,
            base,
            is_base_dirty,
            inputs,
            chosen_branch: request.branch,
            uncommitted: uncommitted.files,
            warnings,
            is_exposed: request.is_exposed,
            change: request.change,
            is_trial: false,
            unsearched: is_late.then_some(source_files),
        })
    }

    /// A trial of `plan` from the base of an earlier run. `is_trusted` is the flag `--trust`.
    pub async fn replay(
        repository: &Repository,
        run: &Run,
        plan: Plan,
        refs: Refs,
        is_trusted: bool,
    ) -> Result<Self> {
        let base = run.base.clone();
        if repository.git.resolve(base.as_str()).await?.is_none() {
            return Err(Error::NoBaseToReplay(base));
        }
        let inputs = LocalInputs::to_resume(Some(repository), run, is_trusted).await?;
        let identity = repository.git.identity().await;
        let mut warnings = vec![Warning::Replay(run.id.clone())];
        warnings.extend(plan.settings().sandbox.is_off.then_some(Warning::SandboxOff));
        warnings.extend(profile::author_warning(identity.as_ref()));
        let (profile, of_profile) = profile::describe(repository, &base, refs, identity).await?;
        Ok(Self {
            id: new_id(),
            profile,
            name: repository.name.clone(),
            plan,
            base,
            is_base_dirty: run.is_base_dirty,
            inputs,
            chosen_branch: None,
            uncommitted: Vec::new(),
            warnings: [warnings, of_profile].concat(),
            is_exposed: false,
            change: run.change.clone(),
            is_trial: true,
            unsearched: None,
        })
    }

    /// Warns the user of their uncommitted edits, if `prepare` put off the search for them.
    pub async fn warn_of_edits(&self, repository: &Repository) {
        let Some(source_files) = &self.unsearched else { return };
        // Wait, since the search uses every core and the first worktrees are being made now.
        tokio::time::sleep(SEARCH_DELAY).await;
        let found = Uncommitted::find(&repository.git, source_files).await;
        found.warnings.iter().for_each(|warning| repository.user.warn(warning));
    }

    /// The paths of the files that `.worktreeinclude` names.
    pub fn included(&self) -> Vec<String> {
        paths::texts(self.inputs.files.iter().map(|file| &file.path))
    }
}

/// Adds what the settings depend on besides their files: trust, and facts of this machine or of the server.
fn add_surroundings(
    sources: &mut Sources,
    repository: &Repository,
    trust: &Trust,
    terms: Option<Terms>,
) {
    sources.trusted.clone_from(&trust.granted);
    sources.is_for_server = repository.name.is_some();
    if sources.is_for_server {
        (sources.default_model, sources.server_prices) =
            terms.map(|it| (it.default_model, it.prices)).unwrap_or_default();
    } else {
        let packages = grants::package_sources(&Vec::from_iter(std::env::vars_os()));
        sources.package_hosts = packages.hosts;
        sources.package_ports = packages.loopback_ports;
        sources.python_path = repository.git.root().and_then(checks::python_path);
    }
}

/// Goes with an error, whose cause may be a setting that was ignored for lack of trust, such as a price or a key's variable.
fn warn_of_ignored(repository: &Repository, trust: &Trust) {
    trust.warnings().for_each(|warning| repository.user.warn(&warning));
}

fn settings_warnings(
    repository: &Repository,
    sources: &Sources,
    plan: &Plan,
    trust: &Trust,
    inputs: &LocalInputs,
) -> Result<Vec<Warning>> {
    let mut warnings = Vec::from_iter(trust.warnings());
    warnings.extend(withy_config::settings_warnings(sources)?.into_iter().map(Warning::Config));
    warnings.extend(inputs.hook_files.warning());
    if !sources.is_for_server {
        warnings.extend(outside::check_all(plan, &trust.denied)?);
    }
    let replaced = Vec::from_iter(plan.settings().tools.stand_ins.keys().cloned());
    if !replaced.is_empty() {
        warnings.push(Warning::ToolsReplaced(replaced));
    }
    if sources.is_for_server && repository.git.top().join(INCLUDE_LIST).exists() {
        warnings.push(Warning::IncludeListUnused);
    }
    Ok(warnings)
}

fn branch_name(id: &str, chosen: Option<&str>) -> String {
    chosen.map_or_else(|| format!("withy/{id}"), str::to_owned)
}

async fn resolve_refs(git: &UserRepository, base: &Base, earlier: Option<Refs>) -> Result<Refs> {
    Ok(match (earlier, base) {
        (Some(refs), _) => refs,
        (None, Base::Revision(revision)) => git.refs_for(revision).await?,
        (None, Base::Head | Base::Checkout) => git.refs_for("HEAD").await?,
    })
}

async fn resolve_base(git: &UserRepository, base: &Base) -> Result<ObjectId> {
    match base {
        Base::Checkout if git.root().is_none() => Err(Error::NoCheckoutForEdits),
        Base::Head | Base::Checkout => git.resolve("HEAD").await?.ok_or(Error::NoCommit),
        Base::Revision(revision) => match git.resolve(revision).await {
            Ok(commit) => commit.ok_or_else(|| Error::UnknownBase(revision.clone())),
            Err(cause) => Err(Error::BadBase { revision: revision.clone(), cause }),
        },
    }
}
