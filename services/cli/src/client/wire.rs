//! Turns what the CLI has gathered for a run into messages.

use std::os::unix::ffi::OsStringExt;

use withy_proto::v1;

use crate::launch::{Belongings, Spec};

/// A server is never sent this process's environment, or any file that git does not have.
pub fn bring(belongings: &Belongings) -> Option<v1::Belongings> {
    (!crate::server::is_chosen()).then(|| belongings.into())
}

impl From<&Belongings> for v1::Belongings {
    fn from(belongings: &Belongings) -> Self {
        let environment = std::env::vars_os()
            .map(|(name, value)| v1::Variable { name: name.into_vec(), value: value.into_vec() });
        Self {
            environment: environment.collect(),
            files: belongings.files.iter().cloned().map(Into::into).collect(),
            hook_files: belongings.hook_files.iter().cloned().map(Into::into).collect(),
            ..Self::default()
        }
    }
}

impl From<&Spec> for v1::RunSpec {
    fn from(spec: &Spec) -> Self {
        Self {
            id: spec.id.clone(),
            repository: Some((&spec.profile).into()),
            plan: Some((&spec.plan).into()),
            base: spec.base.to_string(),
            branch: spec.branch(),
            uncommitted: spec.uncommitted.clone(),
            included: spec
                .belongings
                .files
                .iter()
                .map(|it| it.path.to_string_lossy().into())
                .collect(),
            warnings: spec.warnings.clone(),
            is_base_dirty: spec.is_base_dirty,
            round: spec.round.clone().map(Into::into),
            is_exposed: spec.is_exposed,
            is_trial: spec.is_trial,
            hosting: spec.name.as_ref().map(|name| v1::Hosting {
                repository_name: name.to_string(),
                hook_paths: spec
                    .belongings
                    .hook_files
                    .iter()
                    .map(|file| file.path.clone().into_os_string().into_vec())
                    .collect(),
                ..Default::default()
            }),
        }
    }
}
