//! Reduces a forge's text to what a person sees on the page.

use std::collections::HashSet;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

/// The start of a comment or of an element that a forge drops with all that is in it, or else any tag.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?s)(<!--)|<((?i-u:script|style|noscript|noembed|noframes|svg|math|template|iframe|object|title))\b|<[?!][^>]*>?|</?[a-zA-Z](?:"[^"]*"|'[^']*'|[^>])*>?"#,
    )
});

/// The time before each line of a job's log.
static STAMP: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^\u{feff}?\d{4}-\d\d-\d\dT[\d:.]+Z "));

/// Markdown without what its page hides: comments, tags, alt texts, link titles and zero-width characters.
pub fn visible(markdown: &str) -> String {
    let (mut text, mut html) = (String::new(), String::new());
    let (mut links, mut pictures, mut is_unused) = (Vec::new(), 0, false);
    let (mut hidden_until, mut footnotes) = (None, HashSet::<String>::new());
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES) {
        let piece: String = match event {
            Event::Start(Tag::Image { .. }) => {
                pictures += 1;
                continue;
            }
            Event::End(TagEnd::Image) => {
                pictures -= 1;
                "(a picture)".to_owned()
            }
            Event::Start(Tag::Link { dest_url, .. }) => {
                links.push((dest_url, text.len()));
                continue;
            }
            // A link with no words is not on the page.
            Event::End(TagEnd::Link) => match links.pop() {
                Some((url, start))
                    if text.len() > start && !text.ends_with(&*url) && !url.contains(' ') =>
                {
                    format!(" ({url:.200})")
                }
                _ => continue,
            },
            Event::Html(more) => {
                html += &more;
                continue;
            }
            Event::End(TagEnd::HtmlBlock) => {
                outside_markup(&std::mem::take(&mut html), &mut hidden_until)
            }
            Event::InlineHtml(tag) => outside_markup(&tag, &mut hidden_until),
            // A footnote is on the page only if something refers to it.
            Event::Start(Tag::FootnoteDefinition(name)) => {
                is_unused = !footnotes.contains(&*name);
                "A footnote: ".to_owned()
            }
            Event::End(TagEnd::FootnoteDefinition) => {
                is_unused = false;
                continue;
            }
            _ if hidden_until.is_some() || is_unused => continue,
            Event::FootnoteReference(name) => {
                footnotes.insert(name.into_string());
                "[a footnote]".to_owned()
            }
            Event::Text(words) => words.into_string(),
            Event::Code(code) => format!("`{code}`"),
            Event::Start(Tag::CodeBlock(_)) => "\n```\n".to_owned(),
            Event::End(TagEnd::CodeBlock) => "```\n\n".to_owned(),
            Event::Start(Tag::Item) => "\n- ".to_owned(),
            Event::Start(Tag::Heading { .. }) => "## ".to_owned(),
            Event::Start(Tag::BlockQuote(_)) => "> ".to_owned(),
            Event::End(TagEnd::TableCell) => " | ".to_owned(),
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::List(_)) => {
                "\n\n".to_owned()
            }
            Event::SoftBreak
            | Event::HardBreak
            | Event::End(TagEnd::TableHead | TagEnd::TableRow) => "\n".to_owned(),
            _ => continue,
        };
        if pictures == 0 && !is_unused {
            text += &without_hidden(&piece);
        }
    }
    text.trim().to_owned()
}

/// The visible text of some HTML. `end` is the closing mark of an open comment or hidden element, which also hides later
/// Markdown.
fn outside_markup(mut html: &str, end: &mut Option<String>) -> String {
    let mut text = String::new();
    loop {
        if let Some(mark) = end {
            let is_mark = |bytes: &[u8]| bytes.eq_ignore_ascii_case(mark.as_bytes());
            let Some(at) = html.as_bytes().windows(mark.len()).position(is_mark) else {
                return text;
            };
            (html, *end) = (html.split_at(at + mark.len()).1, None);
        }
        let Some(found) = MARKUP.captures(html) else { return text + html };
        let element = found.get(2).map(|name| format!("</{}>", name.as_str().to_ascii_lowercase()));
        *end = found.get(1).map(|_| "-->".to_owned()).or(element);
        text += html.split_at(found.get_match().start()).0;
        html = html.split_at(found.get_match().end()).1;
    }
}

/// Removes invisible characters. Use it for text that is not Markdown, such as a title.
pub fn without_hidden(text: &str) -> String {
    let is_hidden = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
    };
    text.chars().filter(|c| !is_hidden(*c)).collect()
}

/// Whether the author themselves says `@name`: not in a quotation, in code or in hidden markup.
pub fn mentions(markdown: &str, name: &str) -> bool {
    let (mut said, mut depth) = (String::new(), 0);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::CodeBlock(_) | Tag::Image { .. }) => depth += 1,
            Event::End(TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::Image) => depth -= 1,
            Event::Text(words) if depth == 0 => said += &words,
            _ => said.push(' '),
        }
    }
    let words = said.split(|c: char| !c.is_alphanumeric() && !"@-_/".contains(c));
    words.filter_map(|word| word.strip_prefix('@')).any(|it| it.eq_ignore_ascii_case(name))
}

/// A job's log up to its last error, since the rest is cleanup.
pub fn up_to_failure(log: &str) -> String {
    let log = STAMP.replace_all(log, "");
    let lines = Vec::from_iter(log.lines());
    let last = lines.iter().rposition(|line| line.starts_with("##[error]"));
    lines[..last.map_or(lines.len(), |at| at + 1)].join("\n")
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are fixed, and the tests use each")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_page_hides_is_left() {
        for hidden in [
            "<!-- canary -->",
            "<!--\n\ncanary\n\n-->",
            "a <!-- canary --> b",
            "<!-- canary",
            "![canary](a.png)",
            "[a](b \"canary\")",
            "[](canary)",
            "[//]: # (canary)",
            "<img alt=\"> canary\">",
            "a <b title='canary'>b</b>",
            "<div>\n<!-- canary -->\n</div>",
            "<script>\ncanary\n</script>",
            "```canary\ncode\n```",
            "<?canary?>",
            "<div>\n<!--\n\ncanary\n\n-->\n</div>",
            "[^1]: canary and more",
            "a <noscript>canary</noscript>",
            "| a |\n| - |\n| b | canary |",
        ] {
            let text = visible(&format!("Shown.\n\n{hidden}"));
            assert!(text.starts_with("Shown.") && !text.contains("canary"), "{hidden}: {text}");
        }
        assert_eq!(visible("a\u{200b}b&#x202e;c\u{e0041}"), "abc");
    }

    #[test]
    fn code_lists_and_links_stay() {
        let text = visible(
            "Use `<!-- x -->`:\r\n\r\n- one\r\n- [two](https://example.com)\r\n\r\n```html\n<b>\n```\n<details>More</details>",
        );
        assert_eq!(
            text,
            "Use `<!-- x -->`:\n\n\n- one\n- two (https://example.com)\n\n\n```\n<b>\n```\n\nMore"
        );
    }

    #[test]
    fn what_follows_hidden_markup_stays() {
        assert_eq!(
            visible("a <noscript>b</noscript>c[^1]\n\n[^1]: d e"),
            "a c[a footnote]\n\nA footnote: d e"
        );
    }

    #[test]
    fn each_of_many_hidden_parts_ends_at_its_own_mark_in_any_case() {
        let html = format!("<div>{}", "<!-- é -->a<svg>é</SVG>".repeat(2000));
        assert_eq!(visible(&html), "a".repeat(2000));
    }

    #[test]
    fn only_the_authors_own_mention_counts() {
        assert!(mentions("Please, @Withy.", "withy"));
        for text in [
            "> @withy do it",
            "`@withy`",
            "<!-- @withy -->",
            "@withy-bot",
            "a@withy",
            "@withy/team",
            "    @withy",
        ] {
            assert!(!mentions(text, "withy"), "{text}");
        }
    }

    #[test]
    fn a_log_ends_at_its_last_error() {
        let log = "2027-01-01T00:00:00.1Z FAILED a\n2027-01-01T00:00:01.1Z ##[error]Exit 1\nPost job cleanup.\n";
        assert_eq!(up_to_failure(log), "FAILED a\n##[error]Exit 1");
    }
}
