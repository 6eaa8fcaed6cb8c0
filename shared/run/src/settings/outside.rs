//! The agents that are other people's programs, and which models each can be given.

use crate::error::{PlanError, quote};
use crate::model::has_only_name_characters;
use crate::{ModelName, Settings};

/// The name of withy's own agent.
pub const BUILT_IN: &str = "withy";
const MAX_NAME_BYTES: usize = 64;

/// A program that does an agent's work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutsideAgent {
    pub kind: AgentKind,
    /// The program and its arguments.
    pub words: Vec<String>,
    /// Whether it uses its own sign-in and its maker's hosts, in place of the gateway.
    pub login: bool,
}

/// The protocol that withy uses with a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentKind {
    Claude,
    Codex,
    Command,
    Acp,
}

impl OutsideAgent {
    /// The agents that need no config.
    pub const KNOWN: [&str; 2] = ["claude", "codex"];

    pub fn known(name: &str) -> Option<Self> {
        let kind = match name {
            "claude" => AgentKind::Claude,
            "codex" => AgentKind::Codex,
            _ => return None,
        };
        Some(Self { kind, words: vec![name.to_owned()], login: false })
    }

    pub fn checked(self) -> Result<Self, PlanError> {
        if self.words.first().is_none_or(|program| program.trim().is_empty()) {
            return Err(PlanError::new(
                "the agent has no program",
                "give the program and its arguments, as in [\"my-agent\", \"--task\", \"{prompt}\"]",
            ));
        }
        if self.words.iter().any(|word| word.contains('\0')) {
            return Err(PlanError::new("an argument contains a NUL character", "remove it"));
        }
        if self.login && self.kind.maker().is_none() {
            return Err(PlanError::new(
                "withy knows only the sign-ins of `claude` and `codex`",
                "give this agent access to its sign-in with `sandbox.write` and `sandbox.hosts`",
            ));
        }
        Ok(self)
    }

    /// The hosts that it connects to for its own sign-in and models.
    pub fn hosts(&self) -> &'static [&'static str] {
        match (self.kind, self.login) {
            (AgentKind::Claude, true) => {
                &["api.anthropic.com", "claude.ai", "console.anthropic.com", "platform.claude.com"]
            }
            (AgentKind::Codex, true) => &["api.openai.com", "auth.openai.com", "chatgpt.com"],
            _ => &[],
        }
    }
}

impl AgentKind {
    /// The provider whose models it uses unless it is told otherwise.
    pub fn maker(self) -> Option<&'static str> {
        match self {
            Self::Claude => Some("anthropic"),
            Self::Codex => Some("openai"),
            Self::Command | Self::Acp => None,
        }
    }
}

impl Settings {
    pub fn outside_agent(&self, name: &str) -> Option<OutsideAgent> {
        self.agents.get(name).cloned().or_else(|| OutsideAgent::known(name))
    }

    /// The outside agent that `model` stands for, if it stands for one.
    pub fn agent_of(&self, model: &ModelName) -> Option<OutsideAgent> {
        self.outside_agent(model.agent()?)
    }

    /// The outside agent `name` with `model`, if it can be given that model.
    pub fn agent_with(&self, name: &str, model: &ModelName) -> Option<ModelName> {
        let agent = self.outside_agent(name)?;
        let model = model.served()?;
        let api = self.providers.get(model.provider()).and_then(|it| it.api.as_deref());
        let speaks = match (agent.kind, api.filter(|_| !agent.login)) {
            (AgentKind::Command | AgentKind::Acp, _) => true,
            (kind, None) => kind.maker() == Some(model.provider()),
            (AgentKind::Claude, Some(api)) => api == "anthropic" || api == super::provider::VERTEX,
            (AgentKind::Codex, Some(api)) => api == "openai-responses",
        };
        speaks.then(|| ModelName::of_agent(name, Some(&model)))
    }

    /// `usual`, unless a model is `named`. A named model runs in `usual`'s outside agent if it can, else in the built-in one.
    pub fn choose_model(&self, usual: &ModelName, named: Option<&ModelName>) -> ModelName {
        let Some(named) = named else { return usual.clone() };
        usual
            .agent()
            .and_then(|agent| self.agent_with(agent, named))
            .unwrap_or_else(|| named.clone())
    }
}

pub fn name(text: &str) -> Result<String, PlanError> {
    let is_word = has_only_name_characters(text);
    if is_word && (1..=MAX_NAME_BYTES).contains(&text.len()) && text != BUILT_IN {
        return Ok(text.to_owned());
    }
    Err(PlanError::new(
        format!("{} cannot be the name of an agent", quote(text)),
        "use 1 to 64 letters, digits, `-` and `_`, and not `withy`, which is the built-in agent",
    ))
}

pub fn unsuited(agent: &str, model: &ModelName) -> PlanError {
    PlanError::new(
        format!("the agent `{agent}` can't use the model `{model}`"),
        "name a model from the agent's own vendor, or leave the model out",
    )
}
