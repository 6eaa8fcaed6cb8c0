//! Finds which clean and smudge filters a run would use.

use super::UserRepository;
use crate::{CheckoutSettings, GitError, ObjectId};

impl UserRepository {
    /// The filters in `known` that the attributes of `commit`, or the user's own, assign to some file.
    pub async fn filters_in(
        &self,
        commit: &ObjectId,
        settings: &CheckoutSettings,
        mut known: Vec<String>,
    ) -> Result<Vec<String>, GitError> {
        if known.is_empty() {
            return Ok(known);
        }
        let call = self
            .without_fetching()
            .call("grep -h --no-color --no-line-number --no-recurse-submodules -F -e filter=");
        let (_, tracked) =
            call.args([commit.as_str(), "--", ":(top,glob)**/.gitattributes"]).ask().await?;
        let lines = [&tracked[..], &settings.local_attributes, &settings.global_attributes];
        let lines = String::from_utf8_lossy(&lines.join(&b'\n')).into_owned();
        let words = lines
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .flat_map(str::split_whitespace);
        let named: Vec<_> = words.filter_map(|word| word.strip_prefix("filter=")).collect();
        known.retain(|name| named.contains(&name.as_str()));
        Ok(known)
    }
}
