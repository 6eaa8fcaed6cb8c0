//! What the services know of a user's repository, and its form on the wire.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use withy_proto::v1;

use crate::program::path_of;
use crate::{Borrowed, CheckoutSettings, GitError, Identity, ObjectId};

/// A user's repository, as its client describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub id: RepositoryId,
    pub borrowed: Borrowed,
    pub checkout: CheckoutSettings,
    pub identity: Identity,
}

/// Names a repository. It is safe in a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepositoryId(String);

impl FromStr for RepositoryId {
    type Err = GitError;

    fn from_str(text: &str) -> Result<Self, GitError> {
        let is_hex = text.bytes().all(|byte| matches!(byte, b'a'..=b'f' | b'0'..=b'9'));
        let is_valid = is_hex && (16..=64).contains(&text.len());
        is_valid
            .then(|| Self(text.to_owned()))
            .ok_or(GitError::BadProfile("its id must be 16 to 64 hex digits"))
    }
}

impl fmt::Display for RepositoryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Profile {
    /// Reads a profile. `base` is any commit of the repository, which shows how it hashes.
    pub fn from_wire(wire: Option<v1::Repository>, base: &ObjectId) -> Result<Self, GitError> {
        let wire = wire.ok_or(GitError::BadProfile("it is missing"))?;
        let objects = path_of(&wire.objects_path);
        if !objects.is_absolute() || wire.objects_path.contains(&b'\n') {
            return Err(GitError::BadProfile(
                "the path of its objects must be absolute and on one line",
            ));
        }
        let shallow = wire.shallow.iter().map(|commit| commit.parse()).collect::<Result<_, _>>()?;
        let v1::CheckoutSettings { config, excludes, global_attributes, local_attributes } =
            wire.checkout.unwrap_or_default();
        Ok(Self {
            id: wire.id.parse()?,
            borrowed: Borrowed { objects, shallow, is_sha256: base.is_sha256() },
            checkout: CheckoutSettings { config, excludes, global_attributes, local_attributes },
            identity: wire
                .identity
                .map(|v1::Identity { name, email }| Identity { name, email })
                .unwrap_or_default(),
        })
    }
}

impl From<&Profile> for v1::Repository {
    fn from(profile: &Profile) -> Self {
        let CheckoutSettings { config, excludes, global_attributes, local_attributes } =
            profile.checkout.clone();
        let Identity { name, email } = profile.identity.clone();
        Self {
            id: profile.id.to_string(),
            objects_path: profile.borrowed.objects.as_os_str().as_bytes().to_vec(),
            shallow: profile.borrowed.shallow.iter().map(ObjectId::to_string).collect(),
            checkout: Some(v1::CheckoutSettings {
                config,
                excludes,
                global_attributes,
                local_attributes,
            }),
            identity: Some(v1::Identity { name, email }),
        }
    }
}
