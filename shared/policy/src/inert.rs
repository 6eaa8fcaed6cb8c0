//! Neutralises text that a forge would act on, when an agent writes it in a commit message or a pull request.

use std::sync::LazyLock;

use regex::Regex;

/// Each pattern that triggers an action on a forge, and its harmless replacement. A forge's names and numbers are ASCII, and
/// Unicode's `\w` takes milliseconds to compile.
const COMMANDS: [(&str, &str); 5] = [
    // A closing keyword before an issue.
    (
        r"(?i)\b((?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?|reopen(?:s|ed)?):?\s*)((?:issues?\s+)?(?:[[:word:]./-]*[#!][0-9]+|GH-[0-9]+|https?://\S+/[0-9]+))",
        "$1(see $2)",
    ),
    (
        r"(?i)\[(skip[ -][[:word:]]+(?: [[:word:]]+)?|[[:word:]]+[ -]skip|no[ -]ci|skip_?ci|ci_?skip)\]",
        "($1)",
    ),
    (r"\*\*\*(NO_CI)\*\*\*", "($1)"),
    // A zero-width space after `@` keeps the name readable without mentioning anyone.
    (r"(^|[^[:alnum:]])@([[:word:]])", "$1@\u{200b}$2"),
    // A trailer, a note for release tools, a slash command, or the start of a patch.
    (
        r"(?m)^[ \t*|]*([A-Za-z][[:word:]]*(?:-[[:word:]]+)+[ \t]*:|BREAKING CHANGES?\b|/[a-z_]+(?:\s|$)|---)",
        "> $1",
    ),
];

pub(crate) static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    COMMANDS.map(|(pattern, _)| {
        Regex::new(pattern).expect("the patterns are fixed, and the test compiles each")
    })
});

/// The text with closing keywords, `[skip ci]`, mentions and trailers disabled. Idempotent.
pub fn inert(text: &str) -> String {
    let rules = PATTERNS.iter().zip(COMMANDS);
    rules.fold(text.to_owned(), |text, (pattern, (_, harmless))| {
        pattern.replace_all(&text, harmless).into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn commands_become_words_and_other_text_stays() {
        for (said, written) in [
            ("Closes #1, fixes: org/app#2", "Closes (see #1), fixes: (see org/app#2)"),
            (
                "Resolved\nhttps://example.com/o/r/issues/3.",
                "Resolved\n(see https://example.com/o/r/issues/3).",
            ),
            ("[skip ci] [CI SKIP] [no ci] ***NO_CI***", "(skip ci) (CI SKIP) (no ci) (NO_CI)"),
            ("@all, not a@example.com", "@\u{200b}all, not a@example.com"),
            (
                "Done.\n Co-authored-by: B\nBREAKING CHANGE: x\n/merge",
                "Done.\n> Co-authored-by: B\n> BREAKING CHANGE: x\n> /merge",
            ),
            (
                "Note: fix UTF-8 in #4, at list[Node]\n/api/notes is new",
                "Note: fix UTF-8 in #4, at list[Node]\n/api/notes is new",
            ),
        ] {
            assert_eq!([inert(said), inert(written)], [written; 2]);
        }
    }
}
