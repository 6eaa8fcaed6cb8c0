//! A language server's answers, as lines for a model.

use std::{collections::HashMap, fmt::Debug, path::PathBuf};

use lsp_types::{
    Diagnostic, DiagnosticSeverity, DocumentSymbol, DocumentSymbolResponse, GotoDefinitionResponse,
    HoverContents, Location, MarkedString, OneOf, Range, SymbolKind, Url, WorkspaceSymbolResponse,
};

use super::text_of;
use crate::{listing::Listing, target::Target, tools::Context};

const MAX_LINES: u64 = 300;
const LINE_CHARS: usize = 200;
const MESSAGE_CHARS: usize = 600;

pub(super) enum Answer {
    Hover(HoverContents),
    Locations(GotoDefinitionResponse),
    FileSymbols(DocumentSymbolResponse),
    ProjectSymbols(WorkspaceSymbolResponse),
    Diagnostics(Vec<Diagnostic>),
}

/// Formats the answer for the model. It blocks.
pub(super) fn describe(answer: Option<Answer>, context: &Context) -> String {
    let if_empty = match answer {
        Some(Answer::Diagnostics(_)) => "The language server reports no problem in this file.",
        _ => "The language server found nothing.",
    };
    let mut lines =
        Lines { context, listing: Listing::new(MAX_LINES, context.room), files: HashMap::new() };
    if let Some(answer) = answer {
        lines.add(answer);
    }
    let remark = match lines.listing.is_cut() {
        true => Some("There are more."),
        false => (lines.listing.lines() == 0).then_some(if_empty),
    };
    lines.listing.finish(remark.map(str::to_owned))
}

struct Lines<'a> {
    context: &'a Context,
    listing: Listing,
    /// The text of the files that have been quoted.
    files: HashMap<PathBuf, String>,
}

impl Lines<'_> {
    fn add(&mut self, answer: Answer) {
        match answer {
            Answer::Hover(HoverContents::Markup(markup)) => self.text(&markup.value),
            Answer::Hover(HoverContents::Scalar(part)) => self.hover(&part),
            Answer::Hover(HoverContents::Array(parts)) => {
                parts.iter().for_each(|it| self.hover(it))
            }
            Answer::Locations(GotoDefinitionResponse::Scalar(one)) => {
                self.quote(&one.uri, one.range)
            }
            Answer::Locations(GotoDefinitionResponse::Array(all)) => {
                all.iter().for_each(|it| self.quote(&it.uri, it.range));
            }
            Answer::Locations(GotoDefinitionResponse::Link(links)) => {
                links.iter().for_each(|it| self.quote(&it.target_uri, it.target_selection_range));
            }
            Answer::FileSymbols(DocumentSymbolResponse::Nested(tree)) => self.outline(&tree, 0),
            Answer::FileSymbols(DocumentSymbolResponse::Flat(all))
            | Answer::ProjectSymbols(WorkspaceSymbolResponse::Flat(all)) => {
                all.iter().for_each(|it| self.symbol(it.kind, &it.name, &it.location));
            }
            Answer::ProjectSymbols(WorkspaceSymbolResponse::Nested(all)) => {
                for symbol in all {
                    let location = match symbol.location {
                        OneOf::Left(location) => location,
                        OneOf::Right(file) => Location::new(file.uri, Range::default()),
                    };
                    self.symbol(symbol.kind, &symbol.name, &location);
                }
            }
            Answer::Diagnostics(all) => self.diagnostics(all),
        }
    }

    fn text(&mut self, text: &str) {
        for line in text.trim().lines() {
            self.listing.push(line);
        }
    }

    fn hover(&mut self, part: &MarkedString) {
        self.text(match part {
            MarkedString::String(text) => text,
            MarkedString::LanguageString(code) => &code.value,
        });
    }

    fn quote(&mut self, uri: &Url, range: Range) {
        let Some((name, target)) = self.file(uri) else { return };
        let text = target.filter(|_| !self.listing.is_cut()).map(|target| {
            &*self
                .files
                .entry(target.relative().into())
                .or_insert_with(|| text_of(&target).unwrap_or_default())
        });
        let number = line_of(range);
        let line = text.and_then(|text| text.lines().nth(number - 1)).unwrap_or_default().trim();
        self.listing.push(format!("{name}:{number}: {line:.LINE_CHARS$}").trim_end());
    }

    fn symbol(&mut self, kind: SymbolKind, name: &str, location: &Location) {
        let Some((file, _)) = self.file(&location.uri) else { return };
        let line = line_of(location.range);
        self.listing.push(&format!("{} {name:.LINE_CHARS$}, {file}:{line}", word(kind)));
    }

    fn outline(&mut self, symbols: &[DocumentSymbol], depth: usize) {
        let indent = "  ".repeat(depth);
        for DocumentSymbol { kind, name, selection_range, children, .. } in symbols {
            let line = line_of(*selection_range);
            self.listing.push(&format!("{indent}{} {name:.LINE_CHARS$}, line {line}", word(kind)));
            self.outline(children.as_deref().unwrap_or_default(), depth + 1);
        }
    }

    fn diagnostics(&mut self, mut all: Vec<Diagnostic>) {
        all.sort_by_key(|it| (it.severity, it.range.start.line, it.message.clone()));
        all.dedup_by_key(|it| (it.range.start.line, it.message.clone()));
        let file = self.context.target.name();
        for Diagnostic { range, severity, message, .. } in all {
            let severity = word(severity.unwrap_or(DiagnosticSeverity::ERROR));
            let line = line_of(range);
            self.listing.push(&format!("{file}:{line}: {severity}: {message:.MESSAGE_CHARS$}"));
        }
    }

    /// A file's display name, and its target if it is in the worktree. `None` if a rule withholds the file.
    fn file(&self, uri: &Url) -> Option<(String, Option<Target>)> {
        let Context { rules, places, .. } = self.context;
        let path = uri.to_file_path().ok()?.display().to_string();
        match Target::find(places, &path) {
            Ok(target) if rules.withheld(places)(target.relative()) => None,
            Ok(target) => Some((target.name(), Some(target))),
            Err(_) => Some((path, None)),
        }
    }
}

/// The range's first line, counted from 1.
fn line_of(range: Range) -> usize {
    range.start.line as usize + 1
}

/// The LSP name of a symbol kind or severity, in lower case.
fn word(kind: impl Debug) -> String {
    format!("{kind:?}").to_lowercase()
}
