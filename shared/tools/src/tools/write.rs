//! Writes a whole file.

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::{
    Outcome,
    content::{self, Contents, Encoding},
    error::ToolError,
    file::{self, Saved},
    target::Target,
    tools::{Context, Tool, ignored},
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Write {
    file_path: String,
    content: String,
}

impl Tool for Write {
    const DESCRIPTION: &str =
        "Create a file and its folders, or replace all of a file. To change part of one, use Edit.";

    fn resource(&self) -> Option<String> {
        Some(self.file_path.clone())
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let target = context.target.clone();
        let tool_state = context.tool_state.clone();
        let mut outcome =
            spawn_blocking(move || self.save(&target, &tool_state.contents)).await??;
        outcome.output += ignored::warning(&context).await;
        Ok(outcome)
    }
}

impl Write {
    fn save(self, target: &Target, contents: &Contents) -> Result<Outcome, ToolError> {
        // An unreadable file can't have been read by the agent either, so it may be replaced without the staleness check.
        let old = content::bytes_of(target).ok().flatten();
        let is_known = old.as_ref().and_then(|old| contents.is_known(target, old));
        if is_known == Some(false) {
            return Err(ToolError::Changed(target.name()));
        }
        let encoding = old.and_then(|old| Encoding::of(&old));
        let (bytes, note) = match encoding.map(|it| (it.name(), it.encode(&self.content))) {
            Some((_, Ok(bytes))) => (bytes, String::new()),
            Some((name, Err(lacking))) => (
                self.content.into_bytes(),
                format!(" It was in {name}, which has no `{lacking}`, and is now in UTF-8."),
            ),
            None => (self.content.into_bytes(), String::new()),
        };
        let done = match file::save(target, &bytes)? {
            Saved::Created => "Created",
            Saved::Replaced => "Replaced",
        };
        let output = format!("{done} `{}` ({} bytes).{note}", target.name(), bytes.len());
        Ok(Outcome {
            seen: is_known.map(|_| contents.see(target, &bytes)),
            ..Outcome::success(output)
        })
    }
}
