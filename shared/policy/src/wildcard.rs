//! Patterns in which `*` stands for any text: those of commands and of tool names.

/// What a `Bash(…)` rule says about a command.
#[derive(Clone, Debug)]
pub(crate) struct CommandPattern {
    /// The ways to read the pattern. The one as written comes first.
    readings: Vec<String>,
}

impl CommandPattern {
    pub(crate) fn new(pattern: &str) -> CommandPattern {
        let mut readings = vec![pattern.to_owned()];
        // Claude Code escapes the parentheses of the rules that it saves.
        let pattern = pattern.replace("\\(", "(").replace("\\)", ")");
        match pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *")) {
            Some(prefix) => readings.extend([prefix.to_owned(), format!("{prefix} *")]),
            None => readings.push(pattern),
        }
        CommandPattern { readings }
    }

    pub(crate) fn matches(&self, command: &str) -> bool {
        self.matches_past(0, command)
    }

    /// Whether it matches with no wildcard in the first `length` bytes.
    pub(crate) fn matches_past(&self, length: usize, command: &str) -> bool {
        let is_long_enough = |reading: &str| reading.find('*').unwrap_or(reading.len()) >= length;
        self.readings.iter().any(|reading| is_long_enough(reading) && matches(reading, command))
    }

    /// Whether the rule is this very command.
    pub(crate) fn is_exactly(&self, command: &str) -> bool {
        self.readings.iter().any(|reading| reading == command)
    }
}

pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let Some(rest) = rest.strip_suffix(last) else { return false };
    pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}
