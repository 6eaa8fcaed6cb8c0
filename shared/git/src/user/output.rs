//! Reads what git prints about the user's repository. Nothing here runs git.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::path_after_tab;
use crate::program::{fields, path_of};
use crate::{Identity, ObjectId};

/// From `var GIT_AUTHOR_IDENT`.
pub(crate) fn identity_in(output: &[u8]) -> Option<Identity> {
    let text = String::from_utf8_lossy(output);
    let (name, rest) = text.split_once(" <")?;
    let (email, _) = rest.split_once('>')?;
    (!email.is_empty()).then(|| Identity { name: name.to_owned(), email: email.to_owned() })
}

/// From `status --porcelain -z --no-renames`.
pub(crate) fn uncommitted_in(output: &[u8]) -> Vec<PathBuf> {
    fields(output).filter_map(|entry| entry.get("XY ".len()..)).map(path_of).collect()
}

/// The last value of each key, from `config --list -z`.
pub(crate) fn config_in(output: &[u8]) -> BTreeMap<String, String> {
    fields(output)
        .map(String::from_utf8_lossy)
        .map(|entry| match entry.split_once('\n') {
            Some((key, value)) => (key.to_owned(), value.to_owned()),
            None => (entry.into_owned(), "true".to_owned()),
        })
        .collect()
}

/// Each submodule's path and commit, from `ls-tree -z`.
pub(crate) fn gitlinks_in(output: &[u8]) -> Vec<(PathBuf, ObjectId)> {
    let gitlink = |entry: &[u8]| {
        let id = entry.strip_prefix(b"160000 commit ")?.split(|byte| *byte == b'\t').next()?;
        Some((path_after_tab(entry)?, ObjectId::from_output(id).ok()?))
    };
    fields(output).filter_map(gitlink).collect()
}
