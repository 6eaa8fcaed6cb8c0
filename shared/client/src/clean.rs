//! Removes from text the escape sequences that a terminal would act on, and the characters that a reader would not see.

use std::iter::Peekable;
use std::str::Chars;

const ESCAPE: char = '\x1b';

/// The text without escape sequences and controls. Tabs and line ends stay.
pub fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    let mut rest = text.chars().peekable();
    while let Some(character) = rest.next() {
        match character {
            ESCAPE => skip_sequence(&mut rest),
            // A terminal would overwrite the line, so show both versions on separate lines.
            '\r' if !matches!(rest.peek(), None | Some('\r' | '\n')) => cleaned.push('\n'),
            '\n' | '\t' => cleaned.push(character),
            _ if is_obeyed(character) => {}
            _ => cleaned.push(character),
        }
    }
    cleaned
}

/// The first line that has something to read.
pub fn first_line(text: &str) -> String {
    clean(text).lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default().to_owned()
}

/// The text on one line, with every character that can't be seen written as an escape.
pub fn spell_out(text: &str) -> String {
    let spell = |character: char| match character {
        '\\' | '"' | '\'' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    text.chars().map(spell).collect()
}

/// The same JSON, with the control characters that JSON allows raw in a string written as escapes.
pub fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character >= '\x7f' && is_obeyed(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Controls, and the marks that change the direction of text or break a line.
fn is_obeyed(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn skip_sequence(rest: &mut Peekable<Chars<'_>>) {
    if rest.next_if(|next| matches!(next, ']' | 'P' | 'X' | '^' | '_')).is_some() {
        // End an OSC or similar string at any control character, so that an unterminated one hides no more than its line.
        while rest.next_if(|next| !next.is_control()).is_some() {}
        return;
    }
    let last_parameter = if rest.next_if_eq(&'[').is_some() { '?' } else { '/' };
    while rest.next_if(|next| (' '..=last_parameter).contains(next)).is_some() {}
    rest.next_if(char::is_ascii_graphic);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_go_and_words_stay() {
        for (text, cleaned) in [
            ("\x1b[1;31mred\x1b[0m é\t日本\n", "red é\t日本\n"),
            ("a\x1b]0;title\x07b\x1b]8;;http://x\x1b\\c", "abc"),
            ("a\x1b]52;never closed\nb", "a\nb"),
            ("a\x1bcb\x1b(Bc\x1b[?1049hd\x1b", "abcd"),
            ("10%\r20%\r\ndone\r", "10%\n20%\ndone"),
            ("a\x08\x00\u{9b}\u{202e}b", "ab"),
        ] {
            assert_eq!(clean(text), cleaned);
        }
    }

    #[test]
    fn no_mix_of_controls_leaves_one() {
        let alphabet: Vec<char> = "\x1b\x1b[]P\\;1m \x07\r\n\u{9b}é日".chars().collect();
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..12).map(|_| alphabet[dice.usize(..alphabet.len())]).collect();
            assert!(clean(&text).chars().all(|c| c == '\n' || !c.is_control()), "{text:?}");
        }
    }

    #[test]
    fn escaped_json_is_the_same_value() {
        let text = "a\x1b\u{9b}\u{202e}\x7fé";
        let json = escape_json(&serde_json::to_string(text).unwrap());
        assert!(!json.chars().any(is_obeyed));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
