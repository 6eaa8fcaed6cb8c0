//! What a client asks for when it starts a run.

use std::path::PathBuf;

use withy_git::{ObjectId, Profile, RepositoryName};
use withy_proto::v1;

use crate::message::{Invalid, parse, required, write_path};
use crate::{Plan, Round, RunId};

/// Everything that a run needs and that may be stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub id: RunId,
    pub repository: Profile,
    pub plan: Plan,
    pub base: ObjectId,
    /// Whether the base is a commit of the user's uncommitted edits.
    pub is_base_dirty: bool,
    pub branch: String,
    /// Files that the user has changed but not committed.
    pub uncommitted: Vec<String>,
    /// The ignored files that `.worktreeinclude` gave every job when the run began.
    pub included: Vec<String>,
    /// Whether it is planned from the report of a run in which an agent read outside content.
    pub is_exposed: bool,
    pub warnings: Vec<String>,
    pub hosting: Option<Hosting>,
    pub round: Option<Round>,
    /// The id of the contest that the run is part of.
    pub contest: Option<String>,
    /// Whether it only tries something out, so that nothing of it is remembered or counted.
    pub is_trial: bool,
    pub change: v1::Change,
}

/// What a run has on a team's server.
#[derive(Clone, Debug, PartialEq)]
pub struct Hosting {
    pub name: RepositoryName,
    /// The hooks' scripts, in the base.
    pub hook_paths: Vec<PathBuf>,
    /// The token that started the run.
    pub owner: String,
    pub trace_viewer: Option<String>,
}

impl TryFrom<Option<v1::RunSpec>> for Spec {
    type Error = Invalid;

    fn try_from(wire: Option<v1::RunSpec>) -> Result<Self, Invalid> {
        let wire = required(wire, "spec")?;
        let base = parse(&wire.base)?;
        Ok(Self {
            id: parse(&wire.id)?,
            repository: Profile::from_wire(wire.repository, &base).map_err(Invalid::new)?,
            plan: required(wire.plan, "plan")?.try_into().map_err(Invalid::new)?,
            base,
            is_base_dirty: wire.is_base_dirty,
            branch: wire.branch,
            uncommitted: wire.uncommitted,
            included: wire.included,
            is_exposed: wire.is_exposed,
            warnings: wire.warnings,
            hosting: wire.hosting.map(read_hosting).transpose()?,
            round: wire.round.map(Into::into),
            is_trial: wire.is_trial,
            contest: wire.contest,
            change: wire.change.unwrap_or_default(),
        })
    }
}

impl From<&Spec> for v1::RunSpec {
    fn from(spec: &Spec) -> Self {
        Self {
            id: spec.id.to_string(),
            repository: Some((&spec.repository).into()),
            plan: Some((&spec.plan).into()),
            base: spec.base.to_string(),
            is_base_dirty: spec.is_base_dirty,
            branch: spec.branch.clone(),
            uncommitted: spec.uncommitted.clone(),
            included: spec.included.clone(),
            is_exposed: spec.is_exposed,
            warnings: spec.warnings.clone(),
            hosting: spec.hosting.clone().map(write_hosting),
            round: spec.round.clone().map(Into::into),
            is_trial: spec.is_trial,
            contest: spec.contest.clone(),
            change: Some(spec.change.clone()),
        }
    }
}

fn read_hosting(wire: v1::Hosting) -> Result<Hosting, Invalid> {
    let v1::Hosting { repository_name, hook_paths, owner, trace_viewer } = wire;
    let hook_paths: Result<_, _> =
        hook_paths.iter().map(|path| withy_git::inner_path(path)).collect();
    Ok(Hosting {
        name: parse(&repository_name)?,
        hook_paths: hook_paths.map_err(Invalid::new)?,
        owner,
        trace_viewer,
    })
}

fn write_hosting(Hosting { name, hook_paths, owner, trace_viewer }: Hosting) -> v1::Hosting {
    let hook_paths = hook_paths.iter().map(write_path).collect();
    v1::Hosting { repository_name: name.to_string(), hook_paths, owner, trace_viewer }
}
