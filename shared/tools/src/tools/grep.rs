//! Finds lines by regular expression, with the parameters of Claude Code's tool of this name.

use std::io;
use std::path::Path;

use globset::GlobSet;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::{Types, TypesBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::{
    Outcome,
    error::ToolError,
    file,
    listing::Listing,
    text,
    tools::{Context, Tool, glob, walk},
};

const LINE_CHARS: usize = 500;
/// The most memory for one line of a file, and for the compiled pattern.
const MEMORY_BYTES: usize = 16 << 20;
const MAX_CONTEXT: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Grep {
    /// Regular expression, as for ripgrep.
    pattern: String,
    /// File or folder to search. Default: the worktree.
    path: Option<String>,
    /// Only files that match, such as *.{js,ts}.
    glob: Option<String>,
    /// Only files of a type of ripgrep's, such as py.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Default: content.
    output_mode: Option<Mode>,
    #[serde(rename = "-i")]
    ignores_case: Option<bool>,
    #[serde(rename = "-n")]
    has_numbers: Option<bool>,
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[serde(rename = "-C", alias = "context")]
    around: Option<usize>,
    multiline: Option<bool>,
    head_limit: Option<u64>,
    offset: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Content,
    FilesWithMatches,
    Count,
}

/// Selects the files to search.
struct Filter {
    /// The glob, and whether it is negated (names the files to leave out).
    glob: Option<(GlobSet, bool)>,
    types: Option<Types>,
}

/// Writes what is found in one file.
struct Printer<'a> {
    grep: &'a Grep,
    name: String,
    listing: &'a mut Listing,
    /// How many lines of the result are still to be passed over.
    to_skip: &'a mut u64,
    matches: u64,
}

impl Tool for Grep {
    const DESCRIPTION: &str =
        "Search the files that git does not ignore. Gives each matching line as path:line:text.";

    fn resource(&self) -> Option<String> {
        Some(self.path.clone().unwrap_or_else(|| ".".into()))
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let filter = self.filter(&context.target.absolute())?;
        let (matcher, grep) = spawn_blocking(move || (self.matcher(), self)).await?;
        let (matcher, mut searcher) = (matcher?, grep.searcher());
        let mut to_skip = grep.offset.unwrap_or(0);
        let call_log = context.call_log.clone();
        walk::search(context, move |visit, listing| {
            if !visit.entry.file_type().is_some_and(|kind| kind.is_file()) || !filter.takes(&visit)
            {
                return Ok(());
            }
            grep.head_limit.filter(|limit| *limit > 0).inspect(|limit| listing.limit(*limit));
            let content = visit.stop.watch(file::open_found(&visit.target)?);
            let name = visit.target.name();
            let mut printer =
                Printer { grep: &grep, name, listing, to_skip: &mut to_skip, matches: 0 };
            let searched = searcher.search_reader(&matcher, content, &mut printer);
            if printer.matches > 0 {
                call_log.touch(visit.target.name());
                printer.sum_up();
            }
            searched
        })
        .await
    }
}

impl Grep {
    fn mode(&self) -> Mode {
        self.output_mode.unwrap_or(Mode::Content)
    }

    /// Compiles the pattern. It blocks.
    fn matcher(&self) -> Result<RegexMatcher, ToolError> {
        let is_multiline = self.multiline == Some(true);
        let built = RegexMatcherBuilder::new()
            .case_insensitive(self.ignores_case == Some(true))
            .multi_line(true)
            .dot_matches_new_line(is_multiline)
            // This lets `$` match before a CR. The searcher still splits lines at LF.
            .crlf(true)
            .line_terminator((!is_multiline).then_some(b'\n'))
            .size_limit(MEMORY_BYTES)
            .dfa_size_limit(MEMORY_BYTES)
            .build(&self.pattern);
        let kind =
            if is_multiline { "regular expression" } else { "regular expression for one line" };
        built.map_err(|error| ToolError::BadPattern { kind, cause: error.to_string() })
    }

    fn searcher(&self) -> Searcher {
        let lines = |own: Option<usize>| {
            own.or(self.around)
                .filter(|_| self.mode() == Mode::Content)
                .unwrap_or(0)
                .min(MAX_CONTEXT)
        };
        SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MEMORY_BYTES))
            .multi_line(self.multiline == Some(true))
            .before_context(lines(self.before))
            .after_context(lines(self.after))
            .build()
    }

    fn filter(&self, folder: &Path) -> Result<Filter, ToolError> {
        let glob = self.glob.as_deref().filter(|it| !it.is_empty()).map(|glob| {
            let negated = glob.strip_prefix('!');
            let compiled = glob::compile(negated.unwrap_or(glob), folder);
            compiled
                .map(|it| (it, negated.is_some()))
                .map_err(|cause| ToolError::BadPattern { kind: "glob", cause })
        });
        let types = self.kind.as_deref().filter(|it| !it.is_empty()).map(|kind| {
            let built = TypesBuilder::new().add_defaults().select(kind).build();
            built.map_err(|_| {
                ToolError::Advice("That `type` is none of ripgrep's. Use `glob`.".into())
            })
        });
        Ok(Filter { glob: glob.transpose()?, types: types.transpose()? })
    }
}

impl Filter {
    fn takes(&self, walk::Visit { name, below, .. }: &walk::Visit<'_>) -> bool {
        self.glob.as_ref().is_none_or(|(glob, is_negated)| {
            (glob.is_match(name) || glob.is_match(below)) != *is_negated
        }) && self.types.as_ref().is_none_or(|types| types.matched(name, false).is_whitelist())
    }
}

impl Printer<'_> {
    /// Says whether there is room for more.
    fn print(&mut self, line: &str) -> bool {
        match self.to_skip.checked_sub(1) {
            Some(left) => {
                *self.to_skip = left;
                true
            }
            None => self.listing.push(line),
        }
    }

    fn print_line(&mut self, mark: char, number: u64, line: &[u8]) -> bool {
        let number = if self.grep.has_numbers == Some(false) {
            String::new()
        } else {
            format!("{number}{mark}")
        };
        self.print(&format!("{}{mark}{number}{}", self.name, text::line(line, LINE_CHARS)))
    }

    fn sum_up(&mut self) {
        match self.grep.mode() {
            Mode::Content => {}
            Mode::FilesWithMatches => drop(self.print(&self.name.clone())),
            Mode::Count => drop(self.print(&format!("{}:{}", self.name, self.matches))),
        }
    }
}

impl Sink for Printer<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.matches += 1;
        let mut lines = (found.line_number().unwrap_or(0)..).zip(found.lines());
        Ok(match self.grep.mode() {
            Mode::Content => lines.all(|(number, line)| self.print_line(':', number, line)),
            Mode::FilesWithMatches => false,
            Mode::Count => true,
        })
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.print_line('-', line.line_number().unwrap_or(0), line.bytes()))
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        Ok(self.print("--"))
    }
}
