//! Parses untrusted shell text with tree-sitter, within limits, and finds the substitutions that its grammar misses.

use std::ops::ControlFlow;

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

/// The parser reports about once in a hundred steps. Its time grows with the square of a pipeline's length.
const MAX_PROGRESS_REPORTS: usize = 500;

/// Parses `text`, to which the tree's byte ranges apply. `None` if that takes too many steps.
pub(super) fn parse(text: &str) -> Option<Tree> {
    let bytes = masked(text);
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut reports = 0;
    let mut progress = |_: &ParseState| {
        reports += 1;
        if reports > MAX_PROGRESS_REPORTS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let options = ParseOptions::new().progress_callback(&mut progress);
    parser.parse_with_options(
        &mut |offset, _| bytes.get(offset..).unwrap_or_default(),
        None,
        Some(options),
    )
}

/// Puts `_` for bytes that are part of a word to the shell, and that the grammar gets wrong.
fn masked(text: &str) -> Vec<u8> {
    let bytes = text.as_bytes();
    let mask = |(at, &byte): (usize, &u8)| {
        // The scanner indexes C's character tables with whole code points, and treats more characters as spaces than bash does.
        let is_unusual =
            !byte.is_ascii() || (byte.is_ascii_control() && !matches!(byte, b'\n' | b'\t'));
        // It joins a line that starts like `\rm` to the one before.
        let starts_line = byte == b'\\'
            && at > 0
            && bytes[at - 1] == b'\n'
            && bytes.get(at + 1).is_some_and(u8::is_ascii_alphabetic);
        if is_unusual || starts_line { b'_' } else { byte }
    };
    bytes.iter().enumerate().map(mask).collect()
}

/// The scripts between backticks or in `$(…)`, in text where quotes protect nothing, such as a here-document.
pub(super) fn substitutions(text: &str) -> Vec<String> {
    let mut scripts = Vec::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let mut script = String::new();
        match c {
            '\\' => drop(chars.next()),
            '`' => {
                while let Some(c) = chars.next().filter(|&c| c != '`') {
                    let escaped =
                        chars.next_if(|next| c == '\\' && matches!(next, '`' | '\\' | '$'));
                    script.push(escaped.unwrap_or(c));
                }
            }
            // A second parenthesis starts arithmetic.
            '$' if chars.next_if_eq(&'(').is_some() && chars.peek() != Some(&'(') => {
                let mut depth = 0_usize;
                let mut quote = None;
                while let Some(c) = chars.next() {
                    match (c, quote) {
                        (')', None) if depth == 0 => break,
                        (')', None) => depth -= 1,
                        ('(', None) => depth += 1,
                        ('\'' | '"', None) => quote = Some(c),
                        _ if quote == Some(c) => quote = None,
                        _ => {}
                    }
                    script.push(c);
                    script.extend(chars.next_if(|_| c == '\\' && quote != Some('\'')));
                }
            }
            _ => {}
        }
        scripts.extend((!script.is_empty()).then_some(script));
    }
    scripts
}
