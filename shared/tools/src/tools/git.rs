//! Shows what the task has changed, whatever the agent has staged or committed, and changes nothing.

use std::{path::Path, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use withy_sandbox::Command;

use crate::{
    Outcome,
    error::ToolError,
    tools::{Context, Tool},
};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const OUTPUT_BYTES: usize = 8 << 20;
/// A copy of the index takes in the new files. Paths to leave out come on standard input, one to a line.
const DIFF: &str = r#"index=$(mktemp) && trap 'rm -f "$index"' EXIT &&
cp -p "$(git rev-parse --git-path index)" "$index" && export GIT_INDEX_FILE=$index || exit
git add --intent-to-add --ignore-errors . 2>/dev/null
while IFS= read -r path; do set -- "$@" ":(exclude,literal)$path"; done
git -c core.quotePath=false diff --no-color --no-ext-diff --no-textconv $WITHY_VIEW "$WITHY_START" -- ":(literal)$WITHY_PATH" "$@""#;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Git {
    /// Default: diff.
    view: Option<View>,
    /// A file or a folder. Default: the worktree.
    path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum View {
    Status,
    Stat,
    Diff,
}

impl Tool for Git {
    const DESCRIPTION: &str = "See your task's own changes since its start, new files included: the list of files, their line counts, or the diff.";

    fn resource(&self) -> Option<String> {
        Some(self.path.clone().unwrap_or_else(|| ".".into()))
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let names = diff(&context, "--name-only --no-renames -z", &[]).await?;
        let is_withheld = context.rules.withheld(&context.places);
        let withheld: Vec<_> =
            names.split_terminator('\0').filter(|name| is_withheld(Path::new(name))).collect();
        let flags = match self.view {
            Some(View::Status) => "--name-status",
            Some(View::Stat) => "--stat=200",
            Some(View::Diff) | None => "--patch",
        };
        let shown = diff(&context, flags, &withheld).await?;
        let mut outcome = Outcome::success(
            if shown.is_empty() { "[No changes.]" } else { shown.trim_end() }.into(),
        );
        if !withheld.is_empty() {
            outcome.remark(&format!(
                "Changed files left out, as a `Read` rule covers them: {}.",
                withheld.len()
            ));
        }
        Ok(outcome)
    }
}

async fn diff(context: &Context, flags: &str, left_out: &[&str]) -> Result<String, ToolError> {
    let env = [
        ("WITHY_VIEW", flags.to_owned()),
        ("WITHY_START", context.tool_state.workspace.start.clone()),
        ("WITHY_PATH", context.target.name()),
    ];
    let command = Command {
        env: env.map(|(name, value)| (name.to_owned(), value)).into(),
        input: Some(left_out.iter().flat_map(|name| [name, "\n"]).collect()),
        split_stdout: true,
        ..Command::new(DIFF, TIME_LIMIT, OUTPUT_BYTES)
    };
    let output = context.sandbox.run(command, &context.cancel).await?;
    match output.end.is_success() {
        true => Ok(output.stdout),
        false if context.rules.hides_files() => Err(ToolError::Advice(
            "Git can't see the task's start, as a `Read` deny rule has closed the history.".into(),
        )),
        false => Err(ToolError::Advice(format!("Git {}: {}", output.end, output.text))),
    }
}
