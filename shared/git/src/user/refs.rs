//! Picks the refs that a run's jobs get: those that a check in CI would find.

use super::UserRepository;
use crate::refs::{HEADS, ORIGIN, TAGS};
use crate::{GitError, ObjectId, Refs};

/// For a repository whose `origin` names no default branch.
const USUAL_DEFAULTS: [&str; 4] = ["main", "master", "trunk", "develop"];

impl UserRepository {
    /// The base's branch and the default branch, each locally and at `origin`, and every tag. `revision` is how the user named
    /// the base. A branch that exists on only one side is copied to the other, as in a clone.
    pub async fn refs_for(&self, revision: &str) -> Result<Refs, GitError> {
        let call = self.git.call("for-each-ref --format=%(objectname):%(refname):%(symref)");
        let (listed, own) =
            tokio::try_join!(call.args([HEADS, ORIGIN, TAGS]).run(), self.branch_of(revision))?;
        let listed = String::from_utf8_lossy(&listed);
        let rows = listed.lines().filter_map(|line| {
            let (id, rest) = line.split_once(':')?;
            let (name, target) = rest.split_once(':')?;
            Some((name, id.parse::<ObjectId>().ok()?, target))
        });
        let rows: Vec<_> = rows.collect();
        let find = |prefix, branch: &str| {
            rows.iter().find(|(name, ..)| name.strip_prefix(prefix) == Some(branch))
        };
        let named = find(ORIGIN, "HEAD").and_then(|(.., target)| target.strip_prefix(ORIGIN));
        let mut candidates = named.into_iter().chain(USUAL_DEFAULTS).chain(own.as_deref());
        let default = candidates.find(|name| find(HEADS, name).or(find(ORIGIN, name)).is_some());

        let tags = rows.iter().filter(|(name, ..)| name.starts_with(TAGS));
        let mut refs = Refs {
            tips: tags.map(|(name, id, _)| ((*name).to_owned(), id.clone())).collect(),
            default_branch: default.map(str::to_owned),
        };
        for branch in default.into_iter().chain(own.as_deref()) {
            for (prefix, twin) in [(HEADS, ORIGIN), (ORIGIN, HEADS)] {
                let found = find(prefix, branch).or(find(twin, branch));
                refs.tips.extend(found.map(|(_, id, _)| (format!("{prefix}{branch}"), id.clone())));
            }
        }
        Ok(refs)
    }

    /// Drops the tags that no job would get. On the user's machine that is left to the mirror, as it reads history.
    pub async fn drop_unreached_tags(
        &self,
        refs: &mut Refs,
        base: &ObjectId,
    ) -> Result<(), GitError> {
        refs.drop_unreached_tags(&self.without_fetching(), base).await
    }

    /// The branch that a revision names, here or at `origin`.
    async fn branch_of(&self, revision: &str) -> Result<Option<String>, GitError> {
        let call =
            self.git.call("rev-parse --verify --quiet --symbolic-full-name --end-of-options");
        let (_, name) = call.arg(revision).ask().await?;
        let name = String::from_utf8_lossy(&name);
        let mut branches = [HEADS, ORIGIN].into_iter().filter_map(|it| name.strip_prefix(it));
        Ok(branches.next().map(|branch| branch.trim_end_matches('\n').to_owned()))
    }
}
