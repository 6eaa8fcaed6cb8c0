//! Ends the task, with the agent's claim.

use std::path::Path;

use crate::{
    Finish, Outcome,
    error::ToolError,
    permission::Permission,
    tool::{Context, Flags, Tool},
};

impl Tool for Finish {
    const NAME: &str = "Finish";
    const DESCRIPTION: &str =
        "End your task. Call this last, also when you cannot do it. Only the summary is passed on.";
    const FLAGS: Flags = Flags { concurrent: false, destructive: false, interruptible: false };

    fn permission(&self) -> Permission {
        Permission::Finish { summary: self.ok.then(|| self.summary.clone()) }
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
