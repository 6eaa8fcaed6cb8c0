//! One simple command, and the spellings of it that rules are tried on.

use super::files::Folder;
use super::word::{Word, unquoted, written};
use crate::wildcard::CommandPattern;

/// Variables that can't make a program run other code.
const HARMLESS_VARIABLES: &str = "CI CGO_ENABLED COLUMNS FORCE_COLOR GOARCH GOOS LANG LC_ALL LC_COLLATE LC_CTYPE \
    NODE_ENV NO_COLOR PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TZ";
const GIT_FLAGS_WITH_A_VALUE: &str =
    "-C -c --git-dir --work-tree --namespace --config-env --attr-source";
pub(super) const FIND_RUNS: &str = "-exec -execdir -ok -okdir";

#[derive(Debug)]
pub(crate) struct Part {
    /// The wrappers and variables before the program.
    pub(super) lead: Vec<Word>,
    /// The program and its arguments.
    pub(super) words: Vec<Word>,
    pub(super) folder: Folder,
    /// Whether this is a wrapper that only runs another command, and so needs no permission of its own.
    pub(crate) is_transparent: bool,
    /// The forms of the command that deny and ask rules are matched against.
    pub(crate) spellings: Vec<String>,
}

impl Part {
    pub(super) fn new(lead: Vec<Word>, words: Vec<Word>, folder: Folder) -> Part {
        let mut part = Part { lead, words, folder, is_transparent: false, spellings: Vec::new() };
        let named = |arguments: &[Word]| {
            format!("{} {}", part.program(), unquoted(arguments)).trim_end().to_owned()
        };
        let mut spellings = vec![written(&part.words), part.text()];
        if !part.has_spaced_program() {
            spellings
                .extend([unquoted(&part.words), unquoted(part.lead.iter().chain(&part.words))]);
            spellings.extend([named(part.arguments()), named(part.arguments_past_global_flags())]);
        }
        spellings.dedup();
        part.spellings = spellings;
        part
    }

    pub(crate) fn text(&self) -> String {
        written(self.lead.iter().chain(&self.words))
    }

    /// Allow rules skip wrappers and harmless variables. Any other variable must be spelled out in the rule.
    pub(crate) fn is_allowed_by(&self, pattern: &CommandPattern) -> bool {
        let is_find_acting =
            |word: &Word| word.text == "-delete" || is_among(&word.text, FIND_RUNS);
        if self.has_spaced_program()
            || (self.program() == "find" && self.words.iter().any(is_find_acting))
        {
            return pattern.is_exactly(&self.text());
        }
        let spelled = |join: fn(&[Word]) -> String| {
            let lead = join(&self.lead);
            let command = join(&self.words);
            (self.has_harmless_variables() && pattern.matches(&command))
                || (!lead.is_empty()
                    && pattern.matches_past(lead.len() + 2, &format!("{lead} {command}")))
        };
        spelled(|words| written(words)) || spelled(|words| unquoted(words))
    }

    /// The program's name, without its folder.
    pub(super) fn program(&self) -> &str {
        self.words.first().and_then(|word| word.text.rsplit('/').next()).unwrap_or_default()
    }

    pub(super) fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// For git, the subcommand and what follows it.
    pub(super) fn arguments_past_global_flags(&self) -> &[Word] {
        let mut rest = self.arguments();
        while let Some(flag) = rest.first().filter(|word| self.program() == "git" && word.is_flag())
        {
            rest = rest
                .get(if is_among(&flag.text, GIT_FLAGS_WITH_A_VALUE) { 2 } else { 1 }..)
                .unwrap_or_default();
        }
        rest
    }

    /// Whether the program comes from `PATH`, `/bin` or `/usr/bin`, so that its name can be trusted, unlike `./ls`.
    pub(super) fn is_system_program(&self) -> bool {
        let folder = self.words.first().and_then(|word| word.text.strip_suffix(self.program()));
        matches!(folder, Some("" | "/bin/" | "/usr/bin/"))
    }

    pub(super) fn has_harmless_variables(&self) -> bool {
        self.lead.iter().filter_map(Word::variable).all(is_harmless_variable)
    }

    /// Whether the program's name has a space. Unquoted, it would look like a program and an argument.
    fn has_spaced_program(&self) -> bool {
        self.program().contains(char::is_whitespace)
    }
}

pub(super) fn is_harmless_variable(name: &str) -> bool {
    is_among(name, HARMLESS_VARIABLES)
}

/// Whether `word` is in a list that has spaces between its items.
pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|item| item == word)
}
