//! Which of a client's variables, and which values in its included files, are keys.

use withy_plan::Settings;
use withy_policy::{Redactor, names_a_secret, secret_values};
use withy_proto::v1;

use crate::belongings::Belongings;

/// A shorter secret would be found by chance.
const MIN_SECRET_BYTES: usize = 8;

pub struct Keys {
    /// For all that is stored or shown.
    pub hidden: Redactor,
    /// For work. What the user handed to commands with `sandbox.env` is theirs to have written down.
    pub kept_from_landing: Redactor,
}

/// What may be in no commit of a run that a client brings these for.
pub fn kept_from_landing(brought: v1::Belongings, settings: &Settings) -> Redactor {
    Keys::new(&Some(brought).try_into().unwrap_or_default(), settings).kept_from_landing
}

impl Keys {
    pub fn new(belongings: &Belongings, settings: &Settings) -> Self {
        let of_providers = belongings.provider_keys(settings);
        let names = belongings.environment.keys().filter_map(|name| name.to_str());
        let (passed, others): (Vec<_>, Vec<_>) = names
            .filter(|name| names_a_secret(name))
            .partition(|name| settings.sandbox.env.iter().any(|passed| passed == name));
        let values = |names: Vec<&str>| -> Vec<_> {
            names.into_iter().filter_map(|name| belongings.key(name)).collect()
        };
        let (passed, mut withheld) = (values(passed), values(others));
        let texts = belongings
            .files
            .iter()
            .filter_map(|it| Some((&it.path, str::from_utf8(&it.content).ok()?)));
        withheld.extend(texts.flat_map(|(file, text)| secret_values(file, text)));
        withheld.retain(|key| !passed.contains(key));
        withheld.extend(of_providers);
        withheld.extend(
            belongings.setup_secrets.values().filter(|it| it.len() >= MIN_SECRET_BYTES).cloned(),
        );
        Self {
            hidden: Redactor::new([withheld.clone(), passed].concat()),
            kept_from_landing: Redactor::new(withheld),
        }
    }
}
