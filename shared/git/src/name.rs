//! The name that a repository has on a team's server, which is the same in every clone of it.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest, Sha256};

use crate::{GitError, RepositoryId};

const MAX_BYTES: usize = 200;

/// A name such as `github.com/acme/shop`, in lower case. It is safe as a relative path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepositoryName(String);

impl RepositoryName {
    /// The name that a remote's URL, or a folder's name, stands for. A password in the URL is left out.
    pub fn of_url(url: &str) -> Result<Self, GitError> {
        let url = url.trim().trim_end_matches('/');
        let (authority, path) = match (url.split_once("://"), url.split_once(':')) {
            (Some((_, rest)), _) => rest.split_once('/').unwrap_or((rest, "")),
            (None, Some((host, path))) if !host.contains('/') => (host, path),
            _ => ("", url),
        };
        let host = authority
            .rsplit('@')
            .next()
            .and_then(|host| host.split(':').next())
            .unwrap_or_default();
        // For a local path, use only its last part: the rest means nothing on another machine.
        let path = if host.is_empty() {
            path.trim_end_matches("/.git").rsplit('/').next().unwrap_or(path)
        } else {
            path
        };
        let parts = [host].into_iter().chain(path.strip_suffix(".git").unwrap_or(path).split('/'));
        let parts: Vec<_> = parts
            .filter(|part| !part.is_empty())
            .map(|part| part.to_lowercase().replace(|c| !is_plain(c), "-"))
            .collect();
        parts.join("/").parse()
    }

    /// Repositories that hash differently can't share a store, so each name has two ids.
    pub fn id(&self, is_sha256: bool) -> RepositoryId {
        let digest =
            Sha256::digest(format!("{}\0{}", self.0, if is_sha256 { "sha256" } else { "sha1" }));
        RepositoryId(hex::encode(&digest[..16]))
    }

    pub fn has_id(&self, id: &RepositoryId) -> bool {
        self.id(false) == *id || self.id(true) == *id
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RepositoryName {
    type Err = GitError;

    fn from_str(text: &str) -> Result<Self, GitError> {
        let is_part = |part: &str| !matches!(part, "" | "." | "..") && part.chars().all(is_plain);
        let name = text.to_lowercase();
        let is_valid = name.len() <= MAX_BYTES && name.split('/').all(is_part);
        is_valid.then_some(Self(name)).ok_or(GitError::BadName)
    }
}

impl fmt::Display for RepositoryName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

fn is_plain(character: char) -> bool {
    character.is_alphanumeric() || "-_.~".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_clone_a_repository_gives_one_name() {
        let name = |url| RepositoryName::of_url(url).unwrap().to_string();
        for url in [
            "https://git.example.com/Acme/shop",
            "https://ada:hunter2@git.example.com:8443/acme/shop.git/",
            "git@git.example.com:acme/shop.git",
            "ssh://git@git.example.com:22/acme/shop.git",
        ] {
            assert_eq!(name(url), "git.example.com/acme/shop");
        }
        for path in ["/srv/git/my shop.git", "../my shop/.git", "file:///srv/my shop"] {
            assert_eq!(name(path), "my-shop");
        }
    }

    #[test]
    fn a_name_that_grows_in_lower_case_can_be_read_again() {
        let name = RepositoryName::of_url("https://git.example.com/İzmir").unwrap();
        assert_eq!(name.as_str().parse::<RepositoryName>().unwrap(), name);
    }

    #[test]
    fn a_name_cannot_lead_out_of_a_folder() {
        for name in ["", "/a", "a/../b", "a//b", "a b"] {
            assert!(name.parse::<RepositoryName>().is_err(), "{name}");
        }
    }
}
