//! Reads the settings of tools: `shell`, `[search]` and `[tools.NAME]`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value as Json;

use super::keys::Section;
use super::table::{Table, Value};
use crate::error::{quote, quote_path};
use crate::{PlanError, RecordedCall, Search, StandIn, read_text, tools};

pub(super) fn is_powershell(shell: &Value<'_>) -> Result<bool, PlanError> {
    shell.text(|name| match name {
        "bash" => Ok(false),
        "pwsh" => Ok(true),
        _ => Err(PlanError::new(
            format!("there is no `shell` called {}", quote(name)),
            "use \"bash\" or \"pwsh\"",
        )),
    })
}

/// The `search` of `parent`. It is taken whole, so that a key never goes to an address from another file.
pub(super) fn search(parent: &Table<'_>) -> Result<Option<Search>, PlanError> {
    let read = || {
        let Some(table) = parent.group("search", Section::Search)? else { return Ok(None) };
        let text = |key| table.get(key).map(|value| value.text(|it| Ok(it.to_owned()))).transpose();
        let (api, base_url, key_env) = (text("api")?, text("base_url")?, text("key_env")?);
        let search = Search::new(&api.unwrap_or_default(), base_url.as_deref(), key_env.as_deref());
        search.map(Some).map_err(|error| table.blame(error))
    };
    // People paste keys here, so no line of it is shown.
    read().map_err(PlanError::without_text)
}

/// The `tools` of `parent`.
pub(super) fn stand_ins(parent: &Table<'_>) -> Result<BTreeMap<String, StandIn>, PlanError> {
    let Some(all) = parent.get("tools") else { return Ok(BTreeMap::new()) };
    let read = |(name, entry): (&str, Value<'_>)| {
        let table = entry.table(Section::Tool)?;
        let mut own = StandIn::default();
        table.set("answer", &mut own.answer, |it| it.text(|text| Ok(Some(text.to_owned()))))?;
        table.set("is_error", &mut own.is_error, Value::boolean)?;
        table.set("recorded", &mut own.recorded, |it| {
            it.text(|file| recorded(&it.place().resolve(file)?, name))
        })?;
        if own.answer.is_none() && own.recorded.is_empty() {
            let cause = format!("{} has no answer and no recorded call", quote(name));
            return Err(table.blame(PlanError::new(
                cause,
                "give `answer`, or a `recorded` file that has calls of it",
            )));
        }
        Ok((tools::replaceable(name).map_err(|error| table.blame(error))?, own))
    };
    all.named_tables("[tools.NAME]")?.into_iter().map(read).collect()
}

/// The calls of `tool` in a file that `withy logs --calls` printed.
fn recorded(file: &Path, tool: &str) -> Result<Vec<RecordedCall>, PlanError> {
    let unreadable = |why: String| {
        PlanError::new(
            format!("{} is not a list of calls: {why}", quote_path(file)),
            "make it with `withy logs RUN TASK --calls`",
        )
    };
    let calls: Vec<Json> =
        serde_json::from_str(&read_text(file)?).map_err(|error| unreadable(error.to_string()))?;
    let read = |call: &Json| match call["output"].as_str() {
        Some(output) if call["input"].is_object() => Ok(RecordedCall {
            input: call["input"].clone(),
            output: output.to_owned(),
            is_error: call["is_error"] == true,
        }),
        _ => Err(unreadable("a call lacks its `input` or its `output`".to_owned())),
    };
    calls.iter().filter(|call| call["tool"] == tool).map(read).collect()
}
