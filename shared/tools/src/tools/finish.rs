//! Ends the task, with the agent's claim.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use withy_run::transcript::Finish;

use crate::{
    Outcome,
    error::ToolError,
    tools::{Context, Tool},
};

impl Tool for Finish {
    const DESCRIPTION: &str =
        "End your task. Call this last, also when you cannot do it. Only the summary is passed on.";

    fn resource(&self) -> Option<String> {
        self.ok.then(|| self.summary.clone())
    }

    async fn run(mut self, context: Context) -> Result<Outcome, ToolError> {
        // The claim is compared with git's list, which names files from the root.
        for file in self.files.iter_mut().flatten() {
            let path = Path::new(file);
            let relative = path.strip_prefix(context.target.root()).or(path.strip_prefix("."));
            *file = relative.unwrap_or(path).display().to_string();
        }
        Ok(Outcome { finish: Some(self), ..Outcome::success("Received.".into()) })
    }
}

/// A reviewer's `Finish`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Judgement {
    /// True if the work may land as it is.
    ok: bool,
    /// Why. If you refuse, this is all that the author is told.
    #[serde(alias = "summary")]
    reason: String,
}

impl Tool for Judgement {
    const DESCRIPTION: &str = "End your review with your verdict.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        Finish { ok: self.ok, summary: self.reason, files: None, subject: None, description: None }
            .run(context)
            .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SubmitReview {
    /// Your answer to the question that you were asked.
    ok: bool,
    /// Why. If `ok` is false, say exactly what must change.
    reason: String,
    /// For a whole result: one line, in the style of the repository's log.
    title: Option<String>,
    /// For a whole result: its pull request's description, in Markdown.
    description: Option<String>,
}

impl Tool for SubmitReview {
    const DESCRIPTION: &str = "End your review with your verdict.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let Self { ok, reason, title, description } = self;
        Finish { ok, summary: reason, files: None, subject: title, description }.run(context).await
    }
}
