//! Reads `[agents.NAME]`.

use std::collections::BTreeMap;

use super::keys::Section;
use super::table::{Table, Value};
use crate::{AgentKind, OutsideAgent, PlanError, outside};

/// The `agents` of `parent`. Each is taken whole.
pub(super) fn read(parent: &Table<'_>) -> Result<BTreeMap<String, OutsideAgent>, PlanError> {
    let Some(all) = parent.get("agents") else { return Ok(BTreeMap::new()) };
    let read = |(name, entry): (&str, Value<'_>)| {
        let table = entry.table(Section::Agent)?;
        Ok((outside::name(name).map_err(|error| table.blame(error))?, agent(name, &table)?))
    };
    all.named_tables("[agents.NAME]")?.into_iter().map(read).collect()
}

fn agent(name: &str, table: &Table<'_>) -> Result<OutsideAgent, PlanError> {
    let list = |key| table.get(key).as_ref().map(words).transpose();
    let (args, mut login) = (list("args")?.unwrap_or_default(), false);
    table.set("login", &mut login, Value::boolean)?;
    let (kind, words) = match (list("command")?, list("acp")?, OutsideAgent::known(name)) {
        (Some(words), None, _) => (AgentKind::Command, words),
        (None, Some(words), _) => (AgentKind::Acp, words),
        (None, None, Some(known)) => (known.kind, known.words),
        _ => {
            return Err(table.blame(PlanError::new(
                format!("the agent `{name}` must have either `command` or `acp`"),
                "write `command = [\"my-agent\", \"{prompt}\"]`, or `acp = [\"my-agent\", \"acp\"]`",
            )));
        }
    };
    let agent = OutsideAgent { kind, words: [words, args].concat(), login };
    agent.checked().map_err(|error| table.blame(error))
}

fn words(list: &Value<'_>) -> Result<Vec<String>, PlanError> {
    list.items()?.iter().map(|word| word.text(|text| Ok(text.to_owned()))).collect()
}
