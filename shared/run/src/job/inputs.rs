//! The environment and the files that a run's jobs are given. They hold keys, so they are never stored or logged.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

use withy_git::IncludedFile;
use withy_proto::v1;

use crate::message::Invalid;

#[derive(Clone, Default)]
pub struct JobInputs {
    pub environment: Vec<(OsString, OsString)>,
    /// The files that `.worktreeinclude` lists.
    pub files: Vec<IncludedFile>,
    /// The hooks' scripts, as the user has them.
    pub hook_files: Vec<IncludedFile>,
    pub setup_secrets: BTreeMap<String, String>,
    /// Whether these come from a team's server rather than a client. There, workers have their own environment and the gateway
    /// has the keys.
    pub is_from_server: bool,
}

impl JobInputs {
    pub fn value(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.environment.iter().rfind(|(own, _)| own == name)?;
        Some(value)
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.value(name)?.to_str().map(str::to_owned)
    }
}

impl From<JobInputs> for v1::Belongings {
    fn from(inputs: JobInputs) -> Self {
        let write = |(name, value): (OsString, OsString)| v1::Variable {
            name: name.into_vec(),
            value: value.into_vec(),
        };
        Self {
            environment: inputs.environment.into_iter().map(write).collect(),
            files: inputs.files.into_iter().map(Into::into).collect(),
            hook_files: inputs.hook_files.into_iter().map(Into::into).collect(),
            setup_secrets: inputs.setup_secrets,
        }
    }
}

impl TryFrom<Option<v1::Belongings>> for JobInputs {
    type Error = Invalid;

    fn try_from(wire: Option<v1::Belongings>) -> Result<Self, Invalid> {
        let wire = wire.unwrap_or_default();
        let read = |it: v1::Variable| (OsString::from_vec(it.name), OsString::from_vec(it.value));
        let read_files = |files: Vec<v1::IncludedFile>| {
            files
                .into_iter()
                .map(|file| file.try_into().map_err(Invalid::new))
                .collect::<Result<_, _>>()
        };
        Ok(Self {
            environment: wire.environment.into_iter().map(read).collect(),
            files: read_files(wire.files)?,
            hook_files: read_files(wire.hook_files)?,
            setup_secrets: wire.setup_secrets,
            is_from_server: false,
        })
    }
}
