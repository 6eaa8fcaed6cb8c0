//! What clients send.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;

use withy_git::{ObjectId, Profile, Refs, RepositoryId};
use withy_policy::Rule;
use withy_proto::v1;
use withy_run::Budget;

use super::{Invalid, parse, parse_all, required};
use crate::spec::{Hosting, Spec};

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
    let hook_paths = hook_paths.into_iter().map(|path| path.into_os_string().into_vec()).collect();
    v1::Hosting { repository_name: name.to_string(), hook_paths, owner, trace_viewer }
}

pub fn budget(wire: Option<v1::Budget>) -> Result<Budget, Invalid> {
    wire.unwrap_or_default().try_into().map_err(Invalid::new)
}

pub fn rule(wire: Option<v1::Rule>) -> Result<Rule, Invalid> {
    required(wire, "rule")?.try_into().map_err(Invalid::new)
}

/// A commit that a request names.
pub fn commit(id: &str) -> Result<ObjectId, Invalid> {
    parse(id)
}

/// The refs that a request gives, if any.
pub fn refs(
    tips: BTreeMap<String, String>,
    default_branch: Option<String>,
) -> Result<Option<Refs>, Invalid> {
    (!tips.is_empty())
        .then(|| Refs::from_wire(tips, default_branch).map_err(Invalid::new))
        .transpose()
}

/// The repository that a request is limited to, if any.
pub fn repository(id: &str) -> Result<Option<RepositoryId>, Invalid> {
    (!id.is_empty()).then(|| parse(id)).transpose()
}

/// The wants and the haves of a request for a pack.
pub fn pack_request(
    request: Option<v1::PackRequest>,
) -> Result<(Vec<ObjectId>, Vec<ObjectId>), Invalid> {
    let request = required(request, "commits")?;
    Ok((parse_all(&request.wants)?, parse_all(&request.haves)?))
}
