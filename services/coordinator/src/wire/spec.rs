//! What clients send.

use std::collections::BTreeMap;

use withy_git::{ObjectId, Refs, RepositoryId};
use withy_policy::Rule;
use withy_proto::v1;
use withy_run::Budget;

use super::{Invalid, parse, parse_all, required};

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
