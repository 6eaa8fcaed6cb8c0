//! Programs that run another command, and where in their arguments it is.

use super::part::{FIND_RUNS, Part, is_among};
use super::word::{Word, unquoted};

/// What a wrapper runs.
pub(super) enum Inner {
    /// A command. `start` is the index of its first word among the wrapper's words.
    Command {
        start: usize,
        words: Vec<Word>,
    },
    Script(Word),
    /// A script on standard input.
    Input,
    Unknown,
}

#[derive(Default)]
pub(super) struct Wrapped {
    pub(super) inner: Vec<Inner>,
    /// Whether the wrapper only runs the inner command, with no other effect that matters.
    pub(super) is_transparent: bool,
}

pub(super) fn unwrap(part: &Part) -> Wrapped {
    let arguments = part.arguments();
    let has_flags = arguments.first().is_some_and(Word::is_flag);
    let command = |flags_with_a_value, operands| command_after(part, flags_with_a_value, operands);
    let (inner, is_transparent) = match part.program() {
        "command" if arguments.first().is_some_and(|word| word.has_short_flag("vV")) => {
            (None, false)
        }
        // The grammar takes a keyword for a program when it follows `time` or `!`.
        "command" | "builtin" | "nohup" | "noglob" | "!" | "{" | "if" | "then" | "elif"
        | "else" | "while" | "until" | "do" => (command("", 0), true),
        "setsid" | "coproc" | "busybox" => (command("", 0), false),
        "exec" => (command("-a", 0), !has_flags),
        "timeout" => (command("-s -k --signal --kill-after", 1), true),
        "time" => (command("-f -o --format --output", 0), !has_flags || arguments[0].text == "-p"),
        "nice" => (command("-n --adjustment", 0), true),
        "ionice" => (command("-c -n --class --classdata", 0), true),
        "stdbuf" => (command("-i -o -e --input --output --error", 0), true),
        "env" => (
            split_string(arguments).or_else(|| command("-u -C -a --unset --chdir --argv0", 0)),
            !has_flags,
        ),
        "sudo" | "doas" => {
            (command("-u -g -h -p -C -D -R -T -U -r -t --user --group --host --chdir", 0), false)
        }
        "xargs" => (xargs(part), !has_flags),
        "flock" => (
            dash_c(arguments).or_else(|| command("-w -E --timeout --conflict-exit-code", 1)),
            false,
        ),
        "su" => (dash_c(arguments), false),
        "watch" => (
            joined(arguments.get(skip_flags(arguments, "-n --interval")..).unwrap_or_default()),
            false,
        ),
        "eval" => (joined(arguments.get(skip_flags(arguments, "")..).unwrap_or_default()), true),
        "trap" => {
            (arguments.iter().find(|word| !word.is_flag()).cloned().map(Inner::Script), false)
        }
        "sh" | "bash" | "dash" | "zsh" | "ksh" | "ash" => {
            (shell(arguments), !has_flags || is_plain(&arguments[0]))
        }
        "source" | "." => (arguments.first().and_then(script_file), false),
        "git" => (arguments.iter().any(is_git_alias).then_some(Inner::Unknown), false),
        "find" => return Wrapped { inner: find(&part.words), is_transparent: false },
        _ => (None, false),
    };
    let is_transparent = is_transparent && inner.is_some() && part.is_system_program();
    Wrapped { inner: inner.into_iter().collect(), is_transparent }
}

fn command_after(part: &Part, flags_with_a_value: &str, operands: usize) -> Option<Inner> {
    let start = 1 + skip_flags(part.arguments(), flags_with_a_value) + operands;
    let words = part.words.get(start..).filter(|words| !words.is_empty())?.to_vec();
    Some(Inner::Command { start, words })
}

/// How many of the first words are flags and their values.
fn skip_flags(words: &[Word], flags_with_a_value: &str) -> usize {
    let takes_value = |flag: &str| is_among(flag, flags_with_a_value);
    let mut count = 0;
    while let Some(word) = words.get(count).filter(|word| word.is_flag()) {
        if word.text == "--" {
            return count + 1;
        }
        // In a group of letters, the first that takes a value takes the rest of the group, if there is a rest.
        let letter =
            word.text.char_indices().find(|(_, letter)| takes_value(&format!("-{letter}")));
        let ends_group =
            !word.text.starts_with("--") && letter.is_some_and(|(at, _)| at + 1 == word.text.len());
        count += if ends_group || takes_value(&word.text) { 2 } else { 1 };
    }
    count
}

fn joined(words: &[Word]) -> Option<Inner> {
    let text = unquoted(words);
    let is_computed = words.iter().any(|word| word.is_computed);
    (!words.is_empty()).then(|| Inner::Script(Word { source: text.clone(), text, is_computed }))
}

fn dash_c(arguments: &[Word]) -> Option<Inner> {
    let flag = arguments.iter().take(4).position(|word| is_among(&word.text, "-c --command"))?;
    // After the name of a shell, the flag is the shell's.
    let is_own = arguments.iter().take(flag).all(|word| !word.text.ends_with("sh"));
    arguments.get(flag + 1).filter(|_| is_own).cloned().map(Inner::Script)
}

/// `env -S 'a b' c` runs `a b c`.
fn split_string(arguments: &[Word]) -> Option<Inner> {
    let flags = arguments.iter().take(skip_flags(arguments, "-u -C"));
    let (at, flag) = flags
        .enumerate()
        .find(|(_, word)| word.has_short_flag("S") || word.text.starts_with("--s"))?;
    if is_among(&flag.text, "-S --split-string") {
        joined(&arguments[at + 1..])
    } else {
        Some(Inner::Unknown)
    }
}

fn xargs(part: &Part) -> Option<Inner> {
    let flags = "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars";
    let mut inner = command_after(part, flags, 0)?;
    if let Inner::Command { words, .. } = &mut inner {
        words.push(Word::unseen());
    }
    Some(inner)
}

fn shell(arguments: &[Word]) -> Option<Inner> {
    let mut has_script = false;
    let mut reads_input = false;
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if is_among(&word.text, "--version --help") {
            return None;
        }
        if !word.text.starts_with(['-', '+']) {
            return match (has_script, reads_input) {
                (true, _) => Some(Inner::Script(word.clone())),
                (_, true) => Some(Inner::Input),
                _ => script_file(word),
            };
        }
        has_script |= word.has_short_flag("c");
        reads_input |= word.has_short_flag("s");
        if word.has_short_flag("oO") || is_among(&word.text, "+o +O --rcfile --init-file") {
            words.next();
        }
    }
    Some(Inner::Input)
}

/// A script in a file is a program like any other, unless the file is really a stream.
fn script_file(word: &Word) -> Option<Inner> {
    if word.text == "/dev/stdin" {
        Some(Inner::Input)
    } else {
        word.source.starts_with("<(").then_some(Inner::Unknown)
    }
}

/// Whether a shell's first flag is harmless: not a long option or `-i`, which can load a file of the caller's choice.
fn is_plain(flag: &Word) -> bool {
    !flag.text.starts_with("--") && !flag.has_short_flag("i")
}

fn is_git_alias(word: &Word) -> bool {
    word.text.starts_with("alias.") && word.text.contains('=')
}

fn find(words: &[Word]) -> Vec<Inner> {
    let mut commands = Vec::new();
    let mut rest = words.iter().enumerate();
    while let Some((at, _)) = rest.find(|(_, word)| is_among(&word.text, FIND_RUNS)) {
        let words = rest
            .by_ref()
            .map(|(_, word)| word.clone())
            .take_while(|word| !is_among(&word.text, "; +"));
        commands.push(Inner::Command { start: at + 1, words: words.collect() });
    }
    commands
}
