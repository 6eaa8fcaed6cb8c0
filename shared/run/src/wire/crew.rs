//! Roles, outside agents, and the settings of the agents that a run adds, as protobuf messages.

use withy_proto::v1;

use super::missing;
use crate::{
    AgentKind, Approver, EarlierRun, ModelName, OutsideAgent, PlanError, Planning, Role, Round,
    SupervisorSettings, limits,
};

impl From<&SupervisorSettings> for v1::Crew {
    fn from(crew: &SupervisorSettings) -> Self {
        let name = |model: &Option<ModelName>| model.as_ref().map(ToString::to_string);
        Self {
            model: name(&crew.model),
            agent: crew.agent.clone(),
            supervisor_model: name(&crew.supervisor_model),
            review: crew.review,
            review_model: name(&crew.review_model),
            replans: crew.replans,
        }
    }
}

impl TryFrom<v1::Crew> for SupervisorSettings {
    type Error = PlanError;

    fn try_from(message: v1::Crew) -> Result<Self, PlanError> {
        Ok(Self {
            model: model(message.model)?,
            agent: message.agent,
            supervisor_model: model(message.supervisor_model)?,
            review: message.review,
            review_model: model(message.review_model)?,
            replans: limits::replans(message.replans.into())?,
        })
    }
}

impl From<&Planning> for v1::Planning {
    fn from(Planning { approver, earlier }: &Planning) -> Self {
        let approver = match approver {
            Approver::Person => v1::Approver::Person,
            Approver::Advance => v1::Approver::Advance,
            Approver::Nobody => v1::Approver::Nobody,
        };
        Self { approver: approver.into(), earlier: earlier.as_ref().map(Into::into) }
    }
}

impl TryFrom<v1::Planning> for Planning {
    type Error = PlanError;

    fn try_from(message: v1::Planning) -> Result<Self, PlanError> {
        let approver = match message.approver() {
            v1::Approver::Person => Approver::Person,
            v1::Approver::Advance => Approver::Advance,
            v1::Approver::Nobody => Approver::Nobody,
            v1::Approver::Unspecified => return Err(missing("its `approver`")),
        };
        let read = |v1::Earlier { run, report, origin, is_origin_dirty }| EarlierRun {
            run,
            report,
            origin,
            is_origin_dirty,
        };
        Ok(Self { approver, earlier: message.earlier.map(read) })
    }
}

impl From<Round> for v1::Round {
    fn from(Round { loop_id, number, progress, schedule }: Round) -> Self {
        Self { loop_id, number, progress, schedule }
    }
}

impl From<v1::Round> for Round {
    fn from(v1::Round { loop_id, number, progress, schedule }: v1::Round) -> Self {
        Self { loop_id, number, progress, schedule }
    }
}

impl From<&EarlierRun> for v1::Earlier {
    fn from(earlier: &EarlierRun) -> Self {
        let EarlierRun { run, report, origin, is_origin_dirty } = earlier.clone();
        Self { run, report, origin, is_origin_dirty }
    }
}

impl From<&Role> for v1::Role {
    fn from(role: &Role) -> Self {
        let Role { name, description, instructions, tools, delegates, model, max_turns, warnings } =
            role.clone();
        let model = model.map(|model| model.to_string());
        Self { name, description, instructions, tools, delegates, model, max_turns, warnings }
    }
}

impl TryFrom<v1::Role> for Role {
    type Error = PlanError;

    fn try_from(message: v1::Role) -> Result<Self, PlanError> {
        let v1::Role { name, description, instructions, tools, delegates, warnings, .. } = message;
        let max_turns =
            message.max_turns.map(|turns| limits::max_turns(turns.into())).transpose()?;
        Ok(Self {
            name,
            description,
            instructions,
            tools,
            delegates,
            model: model(message.model)?,
            max_turns,
            warnings,
        })
    }
}

impl From<&OutsideAgent> for v1::OutsideAgent {
    fn from(OutsideAgent { kind, words, login }: &OutsideAgent) -> Self {
        let kind = match kind {
            AgentKind::Claude => v1::AgentKind::Claude,
            AgentKind::Codex => v1::AgentKind::Codex,
            AgentKind::Command => v1::AgentKind::Command,
            AgentKind::Acp => v1::AgentKind::Acp,
        };
        Self { kind: kind.into(), words: words.clone(), login: *login }
    }
}

impl TryFrom<v1::OutsideAgent> for OutsideAgent {
    type Error = PlanError;

    fn try_from(message: v1::OutsideAgent) -> Result<Self, PlanError> {
        let kind = match message.kind() {
            v1::AgentKind::Claude => AgentKind::Claude,
            v1::AgentKind::Codex => AgentKind::Codex,
            v1::AgentKind::Command => AgentKind::Command,
            v1::AgentKind::Acp => AgentKind::Acp,
            v1::AgentKind::Unspecified => return Err(missing("an agent's `kind`")),
        };
        Self { kind, words: message.words, login: message.login }.checked()
    }
}

pub(super) fn model(name: Option<String>) -> Result<Option<ModelName>, PlanError> {
    name.map(|name| name.parse()).transpose()
}
