//! Finds files by name.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Outcome,
    error::ToolError,
    file,
    tools::{Context, Tool, walk},
};

/// Braces are compiled by recursion, so their depth needs a bound.
const PATTERN_BYTES: usize = 1_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Glob {
    /// Such as src/**/*.{js,ts}. With no slash, it matches names at any depth.
    pattern: String,
    /// Folder to search. Default: the worktree.
    path: Option<String>,
}

impl Tool for Glob {
    const DESCRIPTION: &str = "List the files that match a pattern and that git does not ignore.";

    fn resource(&self) -> Option<String> {
        Some(self.path.clone().unwrap_or_else(|| ".".into()))
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let glob = compile(&self.pattern, &context.target.absolute())
            .map_err(|cause| ToolError::BadPattern { kind: "glob", cause })?;
        walk::search(context, move |visit, listing| {
            // Models write a pattern from the root about as often as from the path that they give.
            if glob.is_match(visit.below) || glob.is_match(visit.name) {
                file::confirm_found(&visit.target)?;
                listing.push(&visit.name.to_string_lossy());
            }
            Ok(())
        })
        .await
    }
}

pub(super) fn compile(pattern: &str, folder: &Path) -> Result<GlobSet, String> {
    let given = Path::new(pattern);
    let relative = given.strip_prefix(folder).or(given.strip_prefix(".")).unwrap_or(given);
    if relative.is_absolute() || relative.starts_with("..") {
        return Err(
            "it must be relative to the folder that is searched, and stay inside it.".into()
        );
    }
    let mut glob = relative.display().to_string();
    if glob.len() > PATTERN_BYTES {
        return Err(format!("it is longer than {PATTERN_BYTES} bytes."));
    }
    if !pattern.contains('/') {
        glob.insert_str(0, "**/");
    } else if pattern.ends_with('/') {
        glob = Path::new(&glob).join("**").display().to_string();
    }
    // A set reports a pattern that is too large to compile, where a single matcher would panic.
    let built = GlobBuilder::new(&glob).literal_separator(true).build();
    built.and_then(|glob| GlobSet::new([glob])).map_err(|error| error.kind().to_string())
}
