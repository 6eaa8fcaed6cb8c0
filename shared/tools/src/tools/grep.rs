//! Finds lines by regular expression.

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::{
    Outcome,
    error::ToolError,
    file, text,
    tools::{Context, Tool, walk},
};

const LINE_CHARS: usize = 500;
/// The most memory for one line of a file, and for the compiled pattern.
const MEMORY_BYTES: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Grep {
    /// Regular expression, as for ripgrep. Start with (?i) to ignore case.
    pattern: String,
    /// File or folder to search. Default: the worktree.
    path: Option<String>,
}

impl Tool for Grep {
    const DESCRIPTION: &str =
        "Search the files that git does not ignore. Gives each matching line as path:line:text.";

    fn resource(&self) -> Option<String> {
        Some(self.path.clone().unwrap_or_else(|| ".".into()))
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let compile = move || {
            RegexMatcherBuilder::new()
                .multi_line(true)
                // This lets `$` match before a CR. The searcher still splits lines at LF.
                .crlf(true)
                .line_terminator(Some(b'\n'))
                .size_limit(MEMORY_BYTES)
                .dfa_size_limit(MEMORY_BYTES)
                .build(&self.pattern)
        };
        let matcher = spawn_blocking(compile).await?.map_err(|error| ToolError::BadPattern {
            kind: "regular expression for one line",
            cause: error.to_string(),
        })?;
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MEMORY_BYTES))
            .build();
        let call_log = context.call_log.clone();
        walk::search(context, move |visit, listing| {
            if !visit.entry.file_type().is_some_and(|kind| kind.is_file()) {
                return Ok(());
            }
            let content = visit.stop.watch(file::open_found(&visit.target)?);
            let before = listing.lines();
            let found = sinks::Bytes(|number, line| {
                let name = visit.target.name();
                let line = text::line(line, LINE_CHARS);
                Ok(listing.push(&format!("{name}:{number}:{line}")))
            });
            let searched = searcher.search_reader(&matcher, content, found);
            if listing.lines() > before {
                call_log.touch(visit.target.name());
            }
            searched
        })
        .await
    }
}
