use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::GitError;

const SHA1_DIGITS: usize = 40;
const SHA256_DIGITS: usize = 64;

/// The full id of a commit, a tree or a blob. It is only ever hex digits, so it is safe as an argument.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(Arc<str>);

impl ObjectId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the object is of a repository that hashes with SHA-256.
    pub fn is_sha256(&self) -> bool {
        self.0.len() == SHA256_DIGITS
    }

    pub(crate) fn from_output(output: &[u8]) -> Result<Self, GitError> {
        String::from_utf8_lossy(output).trim().parse()
    }
}

impl FromStr for ObjectId {
    type Err = GitError;

    fn from_str(text: &str) -> Result<Self, GitError> {
        let is_hex = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        if is_hex && matches!(text.len(), SHA1_DIGITS | SHA256_DIGITS) {
            Ok(Self(text.into()))
        } else {
            Err(GitError::BadId { text: text.chars().take(SHA256_DIGITS).collect() })
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}
