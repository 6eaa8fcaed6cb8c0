//! Errors as a user reads them: the cause, the line and the remedy.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// How many characters of a line are shown on each side of a mistake's start.
const CONTEXT_CHARS: usize = 70;
/// How many characters of a name or a value a message repeats.
const QUOTE_CHARS: usize = 200;

/// Why a plan, a config file or a flag was refused.
///
/// `Display` gives the whole message without an `error:` prefix. It is bounded, and safe to print on a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct PlanError {
    cause: String,
    remedy: String,
    excerpt: Option<Box<Excerpt>>,
}

/// The part of a file's line that holds a mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Excerpt {
    file: String,
    line: usize,
    column: usize,
    text: String,
    mark: Range<usize>,
}

impl PlanError {
    /// What is wrong, followed by the line that it is on, if it has one.
    pub fn cause(&self) -> String {
        match &self.excerpt {
            Some(excerpt) => format!("{}\n{excerpt}", self.cause),
            None => self.cause.clone(),
        }
    }

    /// What to do about it.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }

    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), excerpt: None }
    }

    /// For a proto message that lacks `part`.
    pub(crate) fn missing(part: &str) -> Self {
        Self::new(
            format!("the message came without {part}"),
            "use the same version of withy on both sides",
        )
    }

    /// Points at the bytes `span` of `text`, unless the error already points somewhere.
    pub fn in_file(mut self, file: &Path, text: &str, span: Range<usize>) -> Self {
        self.excerpt.get_or_insert_with(|| Box::new(Excerpt::new(file, text, span)));
        self
    }

    /// Gives the line's number in place of its text, which may hold a secret.
    pub fn without_text(mut self) -> Self {
        match self.excerpt.take() {
            Some(at) => self.about(&format!("{}:{}:{}", at.file, at.line, at.column)),
            None => self,
        }
    }

    /// Prefixes the cause with where the value came from, for a value that is on no line of a file, such as a flag's.
    pub fn about(mut self, subject: &str) -> Self {
        self.cause = format!("{subject}: {}", self.cause);
        self
    }
}

impl fmt::Display for PlanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nhelp: {}", self.cause(), self.remedy)
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, text, mark } = self;
        // The renderer would count the column from where a long line was cut.
        writeln!(f, "{}--> {file}:{line}:{column}", " ".repeat(line.to_string().len()))?;
        let snippet = Snippet::source(text)
            .line_start(*line)
            .annotation(AnnotationKind::Primary.span(mark.clone()));
        // The text is already short, so the renderer must not cut it again.
        let renderer = Renderer::plain().term_width(usize::from(u16::MAX));
        f.write_str(renderer.render(&[Group::with_level(Level::ERROR).element(snippet)]).trim_end())
    }
}

impl Excerpt {
    fn new(file: &Path, text: &str, span: Range<usize>) -> Self {
        // A mistake at the very end is shown on the last line that has text.
        let start = text.floor_char_boundary(span.start.min(text.trim_end_matches('\n').len()));
        let (head, tail) = text.split_at(start);
        let before = head.rsplit('\n').next().unwrap_or_default();
        let rest = tail.split('\n').next().unwrap_or_default();
        let column = before.chars().count();

        let skipped = column.saturating_sub(CONTEXT_CHARS);
        let mut shown = String::from(if skipped > 0 { "..." } else { "" });
        shown.extend(before.chars().skip(skipped).map(printable));
        let mut mark = shown.len()..shown.len();
        for (offset, character) in rest.char_indices().take(CONTEXT_CHARS) {
            shown.push(printable(character));
            if start + offset < span.end {
                mark.end = shown.len();
            }
        }
        if rest.chars().nth(CONTEXT_CHARS).is_some() {
            shown.push_str("...");
        }
        let line = head.matches('\n').count() + 1;
        Self { file: shorten(&file.to_string_lossy()), line, column: column + 1, text: shown, mark }
    }
}

/// Shortens a user's text, makes it printable and puts it in backticks, for use in a message.
pub fn quote(text: &str) -> String {
    format!("`{}`", shorten(text))
}

pub fn quote_path(path: &Path) -> String {
    quote(&path.to_string_lossy())
}

/// The candidate that `word` is most likely a typo of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = shorten(word).to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    scored
        .filter(|(score, _)| *score > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Cuts out the middle, since the end of a path says as much as its start.
pub fn shorten(text: &str) -> String {
    let characters = text.chars().map(printable);
    let count = text.chars().count();
    if count <= QUOTE_CHARS {
        return characters.collect();
    }
    let half = QUOTE_CHARS / 2;
    characters
        .clone()
        .take(half)
        .chain("...".chars())
        .chain(characters.skip(count - half))
        .collect()
}

/// Replaces what a terminal would obey or hide: controls, zero-width spaces and changes of direction.
fn printable(character: char) -> char {
    match character {
        '\t' => ' ',
        '\u{200b}'
        | '\u{200e}'
        | '\u{200f}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}'
        | '\u{feff}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}
