//! Which of a client's variables, and which values in its included files, are keys.

use std::collections::BTreeSet;

use withy_policy::{Redactor, names_a_secret, secret_values};
use withy_proto::v1;
use withy_run::Settings;

use crate::inputs::JobInputs;
use crate::spec::Spec;
use crate::store::Store;

/// A shorter secret would be found by chance.
const MIN_SECRET_BYTES: usize = 8;

pub struct Keys {
    /// For all that is stored or shown.
    pub hidden: Redactor,
    /// For work. What the user handed to commands with `sandbox.env` is theirs to have written down.
    pub kept_from_landing: Redactor,
    /// Those of included files, which commands can read and print.
    pub kept_from_models: Vec<String>,
}

/// What may be in no commit of a run that a client brings these for.
pub fn kept_from_landing(brought: v1::Belongings, settings: &Settings) -> Redactor {
    let inputs = Some(brought).try_into().unwrap_or_default();
    Keys::with(&inputs, settings, Vec::from_iter(of_included_files(&inputs))).kept_from_landing
}

fn of_included_files(inputs: &JobInputs) -> BTreeSet<String> {
    let files = inputs.files.iter();
    files
        .flat_map(|file| secret_values(&file.path, &String::from_utf8_lossy(&file.content)))
        .collect()
}

impl Keys {
    pub async fn new(inputs: &JobInputs, spec: &Spec, store: &Store) -> Self {
        let mut included = of_included_files(inputs);
        // A value that the base has too is no secret, and an agent must see the files that have it as they are.
        let sought = included.iter().map(|value| value.clone().into_bytes()).collect();
        let public = store.bare.texts_in(&spec.base, sought).await.unwrap_or_default();
        included.retain(|value| !public.contains(value.as_bytes()));
        included.extend(store.found_keys().await);
        Self::with(inputs, spec.plan.settings(), Vec::from_iter(included))
    }

    fn with(inputs: &JobInputs, settings: &Settings, mut included: Vec<String>) -> Self {
        let of_providers = inputs.provider_keys(settings);
        let names = inputs.environment.keys().filter_map(|name| name.to_str());
        let (passed, others): (Vec<_>, Vec<_>) = names
            .filter(|name| names_a_secret(name))
            .partition(|name| settings.sandbox.env.iter().any(|passed| passed == name));
        let values = |names: Vec<&str>| -> Vec<_> {
            names.into_iter().filter_map(|name| inputs.key(name)).collect()
        };
        let (passed, mut withheld) = (values(passed), values(others));
        included.retain(|key| !passed.contains(key));
        withheld.extend(included.clone());
        withheld.retain(|key| !passed.contains(key));
        withheld.extend(of_providers);
        withheld.extend(
            inputs.setup_secrets.values().filter(|it| it.len() >= MIN_SECRET_BYTES).cloned(),
        );
        Self {
            hidden: Redactor::new([withheld.clone(), passed].concat()),
            kept_from_landing: Redactor::new(withheld),
            kept_from_models: included,
        }
    }
}
