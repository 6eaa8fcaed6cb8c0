//! One word of a command, before and after the shell takes its quotes off.

#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    pub(super) source: String,
    /// Without quotes and escapes. Expansions stay as they were written.
    pub(super) text: String,
    /// Whether the shell would expand it, as with a variable, a substitution or a glob.
    pub(super) is_computed: bool,
}

impl Word {
    pub(super) fn new(source: &str) -> Word {
        let mut word = Word { source: source.to_owned(), ..Word::default() };
        let mut quote = None;
        let mut chars = source.chars().peekable();
        while let Some(c) = chars.next() {
            match (c, quote) {
                _ if quote == Some(c) => quote = None,
                (_, Some('\'')) => word.text.push(c),
                ('\'' | '"', None) => quote = Some(c),
                ('\\', _) => {
                    match chars.next_if(|next| quote.is_none() || "$`\"\\\n".contains(*next)) {
                        Some('\n') => {}
                        escaped => word.text.push(escaped.unwrap_or(c)),
                    }
                }
                // The escapes of `$'…'` are not decoded, so one that has any is not known.
                ('$', None) if matches!(chars.peek(), Some('\'' | '"')) => {
                    word.is_computed |= source.contains('\\')
                }
                _ => {
                    let is_variable =
                        c == '$' && chars.peek().is_some_and(|next| !"\" /".contains(*next));
                    let is_pattern = quote.is_none() && "*?[{(".contains(c) && source.len() > 1;
                    word.is_computed |= is_variable || is_pattern || c == '`' || source == "*";
                    word.text.push(c);
                }
            }
        }
        word
    }

    /// Stands for the arguments that `xargs` adds.
    pub(super) fn unseen() -> Word {
        Word { is_computed: true, ..Word::default() }
    }

    pub(super) fn is_flag(&self) -> bool {
        self.text.starts_with('-')
    }

    /// Whether it is a group of one-letter flags with any of these among them.
    pub(super) fn has_short_flag(&self, letters: &str) -> bool {
        self.is_flag()
            && !self.text.starts_with("--")
            && self.text.contains(|c| letters.contains(c))
    }

    /// The variable that it sets, if it has the form `NAME=value`.
    pub(super) fn variable(&self) -> Option<&str> {
        let name = self.text.split_once('=')?.0.trim_end_matches('+');
        (!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
            .then_some(name)
    }
}

/// The words without their quotes, a space between each two.
pub(super) fn unquoted<'a>(words: impl IntoIterator<Item = &'a Word>) -> String {
    join(words, |word| &word.text)
}

/// The words as they were written, a space between each two.
pub(super) fn written<'a>(words: impl IntoIterator<Item = &'a Word>) -> String {
    join(words, |word| &word.source)
}

fn join<'a>(words: impl IntoIterator<Item = &'a Word>, form: fn(&Word) -> &str) -> String {
    words.into_iter().filter(|word| !word.source.is_empty()).map(form).collect::<Vec<_>>().join(" ")
}
