//! Parses TOML, and explains why a file is not TOML.

use std::ops::Range;
use std::{panic, thread};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, Deserializer, Error};
use toml_parser::lexer::TokenKind;
use withy_run::error::{PlanError, quote_path};

use super::{Kind, misfit, schema};
use crate::file::Source;

/// The parser allows 80 inline tables with 80 dots in each key. Dropping that tree overflows an ordinary stack.
const STACK_BYTES: usize = 64 * 1024 * 1024;

/// Reads the keys of a file of this kind.
pub fn parse<T: DeserializeOwned + JsonSchema + Send>(
    source: &Source,
    kind: Kind,
) -> Result<T, PlanError> {
    let work = || {
        let (root, errors) = DeTable::parse_recoverable(&source.text);
        // Report the earliest error in the file. The parser makes several passes, so its first may be a knock-on effect.
        let start = |error: &&Error| error.span().map_or(usize::MAX, |span| span.start);
        if let Some(error) = errors.iter().min_by_key(start) {
            return Err(explain(source, error));
        }
        let belongs = root.get_ref().keys().all(|key| kind.other_file(key.get_ref()).is_none());
        let refused = match T::deserialize(Deserializer::from(root)) {
            Ok(keys) if belongs => return Ok(keys),
            other => other.err().and_then(|error| error.span()),
        };
        let (root, _) = DeTable::parse_recoverable(&source.text);
        let found = misfit::find(source, kind, root.get_ref(), &schema::of::<T>(), refused.clone());
        Err(found.unwrap_or_else(|| {
            let error = PlanError::new("this value cannot be read", "see `withy schema`");
            source.blame_span(refused.unwrap_or_default(), error).without_text()
        }))
    };
    thread::scope(|scope| {
        match thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
            Err(error) => Err(PlanError::new(
                format!("cannot start a thread to read {}: {error}", quote_path(&source.path)),
                "check this user's limits on memory and processes",
            )),
        }
    })
}

fn explain(source: &Source, error: &Error) -> PlanError {
    let message = error.message();
    let cause = format!("invalid TOML: {message}");
    let Some(span) = error.span() else {
        return PlanError::new(cause, remedy(message, "")).about(&quote_path(&source.path));
    };
    if let Some((offset, character, name, remedy)) = look_alike_near(&source.text, span.start) {
        let cause = format!(
            "invalid TOML: {name} (U+{:04X}) is not part of its syntax",
            u32::from(character)
        );
        return source
            .blame_span(offset..offset + character.len_utf8(), PlanError::new(cause, remedy));
    }
    if span.start >= source.text.len()
        && let Some(start) = unclosed_text(&source.text)
    {
        let error = PlanError::new(
            "invalid TOML: this text is never closed",
            "end it with the same three quotes",
        );
        return source.blame_span(start..start + 3, error);
    }
    let remedy =
        remedy(message, source.text.get(line_around(&source.text, span.start)).unwrap_or_default());
    source.blame_span(span, PlanError::new(cause, remedy))
}

fn remedy(message: &str, line: &str) -> &'static str {
    match message {
        "duplicate key" if line.contains("task]") => {
            "start each task with `[[task]]`, in double brackets"
        }
        "duplicate key" => "give each key once; a new task needs a `[[task]]` line of its own",
        _ if line.starts_with("```") => "remove Markdown's fences from around the TOML",
        _ if message.contains("recurs") => "nest fewer lists and tables",
        _ if message.starts_with("unclosed") => "close each bracket and brace that is opened",
        _ if message.contains("array") => {
            "write a list as [\"a\", \"b\"], and check that the one above is closed"
        }
        _ if message.contains("escape") || message.contains("unicode") => {
            "double each backslash, or put the text in single quotes"
        }
        _ => {
            "write `key = \"text\"`, and put text that has quotes or several lines between ''' and '''"
        }
    }
}

/// Where a multi-line string starts that runs on to the end of the file, which is where the parser reports it.
fn unclosed_text(text: &str) -> Option<usize> {
    let last = toml_parser::Source::new(text)
        .lex()
        .filter(|token| token.kind() != TokenKind::Eof)
        .last()?;
    let (quotes, rest) = text.get(last.span().start()..)?.split_at_checked(3)?;
    let is_multi_line =
        matches!(last.kind(), TokenKind::MlBasicString | TokenKind::MlLiteralString);
    (is_multi_line && !rest.ends_with(quotes)).then_some(last.span().start())
}

/// Finds a character that a word processor or a web page put in place of syntax, on the line of the byte `error`.
fn look_alike_near(text: &str, error: usize) -> Option<(usize, char, &'static str, &'static str)> {
    let line = line_around(text, error);
    let tokens = toml_parser::Source::new(text).lex();
    tokens.filter(|token| line.contains(&token.span().start())).find_map(|token| {
        let start = token.span().start();
        let written = text.get(start..token.span().end())?;
        let (offset, character) = match token.kind() {
            TokenKind::Atom => {
                written.char_indices().find(|(_, character)| look_alike(*character).is_some())?
            }
            // These characters are valid inside a string, unless one was meant to close it.
            TokenKind::BasicString if !written.ends_with('"') => {
                closing_quote(written, ['“', '”'])?
            }
            TokenKind::LiteralString if !written.ends_with('\'') => {
                closing_quote(written, ['‘', '’'])?
            }
            _ => return None,
        };
        look_alike(character).map(|(name, remedy)| (start + offset, character, name, remedy))
    })
}

fn closing_quote(string: &str, quotes: [char; 2]) -> Option<(usize, char)> {
    string.char_indices().rfind(|(_, character)| quotes.contains(character))
}

fn line_around(text: &str, offset: usize) -> Range<usize> {
    let (head, tail) = text.split_at(text.floor_char_boundary(offset));
    head.rfind('\n').map_or(0, |newline| newline + 1)
        ..head.len() + tail.find('\n').unwrap_or(tail.len())
}

/// What a character is called, and what to do about it.
fn look_alike(character: char) -> Option<(&'static str, &'static str)> {
    const SPACE: &str = "replace it with an ordinary space";
    Some(match character {
        '\u{2018}'..='\u{201f}' | '«' | '»' => {
            ("a curly quote", "replace it with a straight quote: \" or '")
        }
        '\u{a0}' | '\u{2007}' | '\u{202f}' => ("a no-break space", SPACE),
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {
            ("an invisible character", "delete it")
        }
        '\u{ff01}'..='\u{ff5e}' => ("a full-width character", "replace it with its ASCII form"),
        _ if character.is_whitespace() && !character.is_ascii() => ("a typographic space", SPACE),
        _ => return None,
    })
}
