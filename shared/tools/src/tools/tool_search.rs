//! Finds and calls the tools that the model is not told of from the start.
//!
//! `ToolSearch` returns a tool's schema as a result, and `UseTool` carries its calls. So the list of tools, which begins every
//! cached prompt prefix, never changes.

use std::cmp::Reverse;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use withy_run::transcript::ToolSpec;

use crate::{
    Outcome,
    error::ToolError,
    tools::{Context, Tool, mcp},
};

/// Past this many, matches are only named.
const SHOWN: usize = 5;
const NAMED: usize = 100;
const DESCRIPTION_CHARS: usize = 2_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ToolSearch {
    /// Names, or keywords.
    query: String,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "`ToolCall::resolved` reads the fields, before a call gets here")]
pub(super) struct UseTool {
    name: String,
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    input: Value,
}

impl Tool for UseTool {
    const DESCRIPTION: &str = "Call a tool that ToolSearch has described.";

    async fn run(self, _: Context) -> Result<Outcome, ToolError> {
        Err(ToolError::Advice("Give `name` the tool that you want, and not UseTool.".into()))
    }
}

impl Tool for ToolSearch {
    const DESCRIPTION: &str = "Get the description and input schema of more tools:";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let catalogue = &context.tool_state.catalogue;
        let rules = &*context.rules;
        let query = self.query.to_lowercase();
        let is_word = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        let words: Vec<_> = query
            .trim_start_matches("select:")
            .split(|c| !is_word(c))
            .filter(|word| word.len() > 1)
            .collect();
        let mut tools: Vec<ToolSpec> = catalogue.deferred(rules).cloned().collect();
        // Start the servers that the query names. If it names none, start all, unless it is only names of built-in tools.
        let is_built_in =
            |word: &&str| tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(word));
        let is_named = |server: &&str| {
            words.iter().any(|word| {
                mcp::parts(word).map_or(*word, |(it, _)| it).eq_ignore_ascii_case(server)
            })
        };
        let mut servers: Vec<_> = catalogue.servers(rules).filter(is_named).collect();
        if servers.is_empty() && (words.is_empty() || !words.iter().all(is_built_in)) {
            servers = catalogue.servers(rules).collect();
        }
        let mut faults = Vec::new();
        for listed in join_all(servers.iter().map(|server| mcp::tools(&context, server))).await {
            let is_usable = |it: &ToolSpec| {
                catalogue.built_in(&it.name).is_none()
                    && catalogue.find(&it.name).is_some()
                    && !rules.hides_tool(&it.name)
            };
            match listed {
                Ok(listed) => tools.extend(listed.into_iter().filter(is_usable)),
                Err(error) => faults.push(error.to_string()),
            }
        }
        let mut outcome = Outcome::success(describe(&tools, &words));
        faults.iter().for_each(|fault| outcome.remark(fault));
        Ok(outcome)
    }
}

fn describe(tools: &[ToolSpec], words: &[&str]) -> String {
    let mut ranked: Vec<_> = tools.iter().map(|tool| (score(tool, words), tool)).collect();
    ranked.sort_by_key(|(score, _)| Reverse(*score));
    let (shown, others) =
        ranked.split_at(ranked.iter().take(SHOWN).filter(|(score, _)| *score > 0).count());
    let mut text =
        if shown.is_empty() { "No tool matches.\n" } else { "Call these with UseTool.\n" }
            .to_owned();
    for (_, ToolSpec { name, description, schema }) in shown {
        text += &format!("\n## {name}\n{description:.DESCRIPTION_CHARS$}\nInput: {schema}\n");
    }
    let others: Vec<_> = others.iter().take(NAMED).map(|(_, tool)| tool.name.as_str()).collect();
    if !others.is_empty() {
        text += &format!("\nOthers: {}.", others.join(", "));
    }
    text
}

fn score(tool: &ToolSpec, words: &[&str]) -> usize {
    let name = tool.name.to_lowercase();
    let description = tool.description.to_lowercase();
    let of_word = |word: &&str| match word {
        _ if name == *word => 100,
        _ if name.contains(word) => 5,
        _ => usize::from(word.len() > 3 && description.contains(word)),
    };
    words.iter().map(of_word).sum()
}
