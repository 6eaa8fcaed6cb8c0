//! The name of a model.

use std::fmt;
use std::str::FromStr;

use crate::error::{PlanError, quote};

pub(crate) const SCRIPT: &str = "script";
pub(crate) const AGENT: &str = "agent";
const MAX_BYTES: usize = 1024;

/// A model's name, `PROVIDER/ID`. Whether that provider exists is not known here.
///
/// An outside agent stands where a model does, as `agent/NAME`, or `agent/NAME/PROVIDER/ID` if it is given a model.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModelName {
    provider: String,
    id: String,
}

impl ModelName {
    /// What stands before the first `/`.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// The provider's name for the model, which may hold more slashes. For a script, its FILE.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether this is `script/FILE`, whose text [`Plan::script`](crate::Plan::script) has.
    pub fn is_script(&self) -> bool {
        self.provider == SCRIPT
    }

    /// The name of the outside agent, if this is one.
    pub fn agent(&self) -> Option<&str> {
        self.id.split('/').next().filter(|_| self.provider == AGENT)
    }

    /// The provider's model that is actually called, if that is known.
    pub fn served(&self) -> Option<Self> {
        match self.provider.as_str() {
            SCRIPT => None,
            AGENT => self.id.split_once('/')?.1.parse().ok(),
            _ => Some(self.clone()),
        }
    }

    /// The name as it is shown to people.
    pub fn describe(&self) -> String {
        match (self.agent(), self.served()) {
            (Some(agent), Some(model)) => format!("{agent} ({model})"),
            (Some(agent), None) => agent.to_owned(),
            (None, _) => self.to_string(),
        }
    }

    pub fn of_agent(name: &str, model: Option<&Self>) -> Self {
        let id = model.map_or_else(|| name.to_owned(), |model| format!("{name}/{model}"));
        Self { provider: AGENT.to_owned(), id }
    }

    /// Parses a model name that a user wrote, and refuses an outside agent's.
    pub fn typed(name: &str) -> Result<Self, PlanError> {
        let model: Self = name.parse()?;
        match model.agent() {
            Some(_) => Err(PlanError::new(
                format!("{} is not a model", quote(name)),
                "name an outside agent with `agent` or `--agent`",
            )),
            None => Ok(model),
        }
    }

    /// Splits a stored name without validating it.
    pub(crate) fn stored(name: &str) -> Result<Self, PlanError> {
        match name.trim().split_once('/') {
            Some((provider, id)) => Ok(Self { provider: provider.to_owned(), id: id.to_owned() }),
            None => name.parse(),
        }
    }

    pub fn script(file: &str) -> Result<Self, PlanError> {
        format!("{SCRIPT}/{file}").parse()
    }
}

/// Whether the text has only the characters that a provider's or an agent's name may have.
pub(crate) fn has_only_name_characters(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

impl FromStr for ModelName {
    type Err = PlanError;

    fn from_str(name: &str) -> Result<Self, PlanError> {
        let (provider, id) = name.trim().split_once('/').unwrap_or(("", name.trim()));
        let fault = if name.len() > MAX_BYTES {
            "is too long"
        } else if provider.is_empty() {
            "names no provider"
        } else if !has_only_name_characters(provider) {
            "does not start with a provider"
        } else if id.is_empty() {
            "has nothing after the `/`"
        } else if id.chars().any(|c| c.is_control() || (c.is_whitespace() && provider != SCRIPT)) {
            "contains a space or a control character"
        } else {
            return Ok(Self { provider: provider.to_owned(), id: id.to_owned() });
        };
        Err(PlanError::new(
            format!("the model name {} {fault}", quote(name)),
            "write it as PROVIDER/ID: `anthropic/MODEL-ID`, `openai/MODEL-ID` or `script/FILE`",
        ))
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.id)
    }
}
