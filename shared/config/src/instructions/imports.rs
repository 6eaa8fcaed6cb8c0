//! Finds the `@path` imports of a Markdown file, and drops its HTML comments, which are only for people.

const MAX_IMPORTS: usize = 100;

/// Gives the text without its block comments, and the paths that it imports. Code is left as it is.
pub(crate) fn split(markdown: &str) -> (String, Vec<String>) {
    let mut text = String::new();
    let mut imports = Vec::new();
    let mut fence = None;
    let mut in_comment = false;
    for mut line in markdown.lines() {
        if fence.is_none() && (in_comment || line.trim_start().starts_with("<!--")) {
            let after = line.split_once("-->").map(|(_, after)| after);
            in_comment = after.is_none();
            match after.filter(|after| !after.trim().is_empty()) {
                Some(after) => line = after,
                None => continue,
            }
        }
        match (fence, ["```", "~~~"].into_iter().find(|mark| line.trim_start().starts_with(mark))) {
            (None, Some(mark)) => fence = Some(mark),
            (Some(open), Some(mark)) if open == mark => fence = None,
            (Some(_), _) => {}
            (None, None) => imports.extend(
                line.split('`').step_by(2).flat_map(str::split_whitespace).filter_map(path),
            ),
        }
        text.extend([line, "\n"]);
    }
    imports.truncate(MAX_IMPORTS);
    (text.trim().to_owned(), imports)
}

fn path(word: &str) -> Option<String> {
    let path = word.trim_start_matches('(').strip_prefix('@')?.split('#').next()?;
    Some(path.trim_end_matches(['.', ',', ';', ':', ')', '!', '?']).to_owned())
        .filter(|path| !path.is_empty())
}
