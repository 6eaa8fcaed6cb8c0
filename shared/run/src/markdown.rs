//! Text that goes into Markdown on a forge.

/// Keeps text from becoming HTML, a link, an image or a command once it is posted.
pub fn escape(text: &str) -> String {
    let escape_prose = |prose: &str| {
        let prose = prose
            .replace('\\', "\\\\")
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('[', "\\[");
        prose.replace("__", "\\_\\_").replace('`', "\\`")
    };
    let escape_line = |line: &str| {
        let parts: Vec<_> = line.split('`').collect();
        if parts.len() % 2 == 0 || line.contains("``") || line.contains('|') {
            return escape_prose(line);
        }
        let parts = parts
            .iter()
            .enumerate()
            .map(|(at, part)| if at % 2 == 0 { escape_prose(part) } else { format!("`{part}`") });
        parts.collect()
    };
    // A forge may turn the text into a commit message, where code spans protect nothing.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    withy_policy::inert(&text).lines().map(escape_line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::escape;

    #[test]
    fn an_agents_text_stays_text_outside_code_spans() {
        assert_eq!(
            escape("Use `Vec<u8>`, <img src=x> ![a](b) @all"),
            "Use `Vec<u8>`, &lt;img src=x> !\\[a](b) @\u{200b}all"
        );
        assert_eq!(escape("```\n<b>`"), "\\`\\`\\`\n&lt;b>\\`");
    }
}
