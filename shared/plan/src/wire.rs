//! Plans as protobuf messages. What comes in is checked like a file, since the coordinator trusts no client.

use std::time::Duration;

use withy_proto::v1;

use crate::error::{PlanError, quote};
use crate::{Action, Limits, Plan, Scope, Settings, Task, limits, plan};

impl From<&Plan> for v1::Plan {
    fn from(plan: &Plan) -> Self {
        let Settings { check, parallel, limits } = plan.settings();
        Self {
            goal: plan.goal().map(str::to_owned),
            tasks: plan.tasks().iter().map(Into::into).collect(),
            check: check.clone(),
            parallel: u32::try_from(*parallel).unwrap_or(u32::MAX),
            limits: Some(limits.into()),
            scripts: plan.scripts().clone(),
        }
    }
}

impl TryFrom<v1::Plan> for Plan {
    type Error = PlanError;

    fn try_from(message: v1::Plan) -> Result<Self, PlanError> {
        let v1::Plan { goal, tasks, check, parallel, limits, scripts } = message;
        plan::task_count(tasks.len())?;
        plan::script_bytes(scripts.values().map(String::len).sum())?;
        let settings = Settings {
            check: plan::optional_command(&check.unwrap_or_default())?,
            parallel: limits::parallel(parallel.into())?,
            limits: limits.ok_or_else(|| missing("its limits"))?.try_into()?,
        };
        let tasks = tasks.into_iter().map(Task::try_from).collect::<Result<Vec<_>, _>>()?;
        for task in &tasks {
            if let Action::Prompt { model, .. } = &task.action
                && model.is_script()
                && !scripts.contains_key(model.id())
            {
                return Err(missing(&format!("the text of the script {}", quote(model.id()))));
            }
        }
        Self::new(goal, tasks, settings, scripts).map_err(|fault| fault.error)
    }
}

impl From<&Task> for v1::Task {
    fn from(Task { id, action, after, writes, limits }: &Task) -> Self {
        let action = match action {
            Action::Prompt { prompt, model } => v1::task::Action::Prompt(v1::Prompt {
                text: prompt.clone(),
                model: model.to_string(),
            }),
            Action::Command { run } => v1::task::Action::Run(run.clone()),
        };
        Self {
            id: id.to_string(),
            action: Some(action),
            after: after.iter().map(ToString::to_string).collect(),
            writes: writes.as_ref().map(|scope| v1::Scope { patterns: scope.patterns().to_vec() }),
            limits: Some(limits.into()),
        }
    }
}

impl TryFrom<v1::Task> for Task {
    type Error = PlanError;

    fn try_from(message: v1::Task) -> Result<Self, PlanError> {
        let subject = format!("task {}", quote(&message.id));
        task(message).map_err(|error| error.about(&subject))
    }
}

impl From<&Limits> for v1::Limits {
    fn from(&Limits { max_turns, timeout, repairs, summary_chars }: &Limits) -> Self {
        Self {
            max_turns,
            timeout_ms: u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX),
            repairs,
            summary_chars: u32::try_from(summary_chars).unwrap_or(u32::MAX),
        }
    }
}

impl TryFrom<v1::Limits> for Limits {
    type Error = PlanError;

    fn try_from(
        v1::Limits { max_turns, timeout_ms, repairs, summary_chars }: v1::Limits,
    ) -> Result<Self, PlanError> {
        Ok(Self {
            max_turns: limits::max_turns(max_turns.into())?,
            timeout: limits::timeout(Duration::from_millis(timeout_ms))?,
            repairs: limits::repairs(repairs.into())?,
            summary_chars: limits::summary_chars(summary_chars.into())?,
        })
    }
}

fn task(v1::Task { id, action, after, writes, limits }: v1::Task) -> Result<Task, PlanError> {
    let action = match action.ok_or_else(|| missing("a prompt or a command"))? {
        v1::task::Action::Prompt(v1::Prompt { text, model }) => {
            Action::Prompt { prompt: plan::prompt(&text)?, model: model.parse()? }
        }
        v1::task::Action::Run(run) => Action::Command { run: plan::command(&run)? },
    };
    Ok(Task {
        id: id.parse()?,
        action,
        after: after.iter().map(|id| id.parse()).collect::<Result<_, _>>()?,
        writes: writes.map(|scope| Scope::new(scope.patterns)).transpose()?,
        limits: limits.ok_or_else(|| missing("its limits"))?.try_into()?,
    })
}

fn missing(part: &str) -> PlanError {
    PlanError::new(
        format!("the message came without {part}"),
        "use the same version of withy on both sides",
    )
}
