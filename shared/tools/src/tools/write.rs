//! Writes a whole file.

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::{
    Outcome,
    error::ToolError,
    file::{self, Saved},
    ignored,
    permission::Permission,
    tool::{Context, Flags, Tool},
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Write {
    file_path: String,
    content: String,
}

impl Tool for Write {
    const NAME: &str = "Write";
    const DESCRIPTION: &str =
        "Create a file and its folders, or replace all of a file. To change part of one, use Edit.";
    const FLAGS: Flags = Flags::WRITES;

    fn permission(&self) -> Permission {
        Permission::Write(self.file_path.clone())
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let (target, bytes) = (context.target.clone(), self.content.len());
        let done =
            match spawn_blocking(move || file::save(&target, self.content.as_bytes())).await?? {
                Saved::Created => "Created",
                Saved::Replaced => "Replaced",
            };
        let (name, warning) = (context.target.name(), ignored::warning(&context).await);
        Ok(Outcome::success(format!("{done} `{name}` ({bytes} bytes).{warning}")))
    }
}
