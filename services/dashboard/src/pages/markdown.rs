//! Renders an agent's Markdown harmlessly: HTML tags stay text, and no image is loaded.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd, html};
use withy_client::clean;

pub fn html(text: &str) -> String {
    let text = clean::clean(text);
    let mut targets = Vec::new();
    let events = Parser::new_ext(&text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
        .into_offset_iter()
        .filter_map(|(event, place)| {
            let (before, source) =
                (text.get(..place.start).unwrap_or_default(), text.get(place).unwrap_or_default());
            // Not emphasis, as in `__init__.py` and `2*3*4`.
            let is_code = !source.contains(' ')
                && (source.starts_with("__") || before.ends_with(char::is_alphanumeric));
            let marks = |count| Event::Text(source.get(..count).unwrap_or_default().into());
            Some(match event {
                Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) if is_code => marks(1),
                Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if is_code => marks(2),
                Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
                Event::SoftBreak => Event::HardBreak,
                // A link's text could mislead, so its URL is shown, as text that can't be clicked.
                Event::Start(
                    Tag::Link { dest_url, link_type, .. } | Tag::Image { dest_url, link_type, .. },
                ) => {
                    let is_bare = matches!(
                        link_type,
                        pulldown_cmark::LinkType::Autolink | pulldown_cmark::LinkType::Email
                    );
                    targets.push((!is_bare).then_some(dest_url));
                    return None;
                }
                Event::End(TagEnd::Link | TagEnd::Image) => {
                    Event::Text(format!(" ({})", targets.pop()??).into())
                }
                Event::Start(Tag::Heading { .. }) => Event::Start(Tag::Heading {
                    level: HeadingLevel::H4,
                    id: None,
                    classes: Vec::new(),
                    attrs: Vec::new(),
                }),
                Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
                // Drop a code block's language and a table's alignments, which would become a class and a style.
                Event::Start(Tag::CodeBlock(_)) => {
                    Event::Start(Tag::CodeBlock(pulldown_cmark::CodeBlockKind::Indented))
                }
                Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
                event => event,
            })
        });
    let mut page = r#"<div class="markdown">"#.to_owned();
    html::push_html(&mut page, events);
    page + "</div>"
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_is_rendered_and_has_no_tag_link_or_picture_of_its_own() {
        let page = super::html(
            "**Done** <img src=x> [a](javascript:b) ![c](http://d/e)\n\n<script>f</script>\n\n```x\" y\ng\n```",
        );
        assert!(
            page.contains("<strong>Done</strong>") && page.contains("a (javascript:b)"),
            "{page}"
        );
        assert!(super::html("__init__.py is 2*3*4").contains("__init__.py is 2*3*4"));
        for harm in ["<img", "<a ", "<script", "language-"] {
            assert!(!page.contains(harm), "{page}");
        }
    }
}
