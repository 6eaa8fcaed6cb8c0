//! Colours a file's lines by their syntax, and marks the words that changed.

use similar::{ChangeTag, TextDiff};
use synoptic::TokOpt;

use super::patch::{File, Line};

/// Below this similarity, two lines count as unrelated, and their changed words are not marked.
const LEAST_LIKENESS: f32 = 0.5;

#[derive(Debug, PartialEq)]
pub struct Piece {
    pub text: String,
    /// Such as `keyword`, or empty.
    pub class: String,
    pub has_changed: bool,
}

/// The pieces of each line.
pub fn pieces(file: &File) -> Vec<Vec<Piece>> {
    let line = |(line, (classes, changes)): (&Line, (Vec<String>, Vec<bool>))| {
        let mut pieces = Vec::<Piece>::new();
        for (at, letter) in line.text.chars().enumerate() {
            let (class, has_changed) =
                (classes.get(at).map_or("", String::as_str), changes.get(at) == Some(&true));
            match pieces.last_mut().filter(|it| it.class == class && it.has_changed == has_changed)
            {
                Some(piece) => piece.text.push(letter),
                None => {
                    pieces.push(Piece { text: letter.into(), class: class.to_owned(), has_changed })
                }
            }
        }
        pieces
    };
    file.lines.iter().zip(classes(file).into_iter().zip(changes(&file.lines))).map(line).collect()
}

/// The syntax class of each character. Each side of each hunk is highlighted alone, as it may begin inside a string.
fn classes(file: &File) -> Vec<Vec<String>> {
    let mut classes = vec![Vec::new(); file.lines.len()];
    let Some(mut syntax) =
        synoptic::from_extension(file.name.rsplit('.').next().unwrap_or_default(), 1)
    else {
        return classes;
    };
    let numbered = Vec::from_iter(file.lines.iter().enumerate());
    for (hunk, side) in
        numbered.split(|(_, line)| line.kind == "hunk").flat_map(|hunk| [(hunk, 0), (hunk, 1)])
    {
        let own = hunk.iter().filter(|(_, line)| line.numbers[side].is_some());
        let (places, texts): (Vec<usize>, Vec<_>) =
            own.map(|(at, line)| (at, line.text.clone())).unzip();
        syntax.run(&texts);
        for (row, (at, text)) in places.into_iter().zip(&texts).enumerate() {
            let spread = |token| match token {
                TokOpt::Some(text, class) => vec![class; text.chars().count()],
                TokOpt::None(text) => vec![String::new(); text.chars().count()],
            };
            classes[at] = syntax.line(row, text).into_iter().flat_map(spread).collect();
        }
    }
    classes
}

/// Whether each character has changed.
fn changes(lines: &[Line]) -> Vec<Vec<bool>> {
    let mut changes = vec![Vec::new(); lines.len()];
    for [old, new] in pairs(lines)
        .into_iter()
        .filter_map(|[old, new]| Some([old?, new?]))
        .filter(|[old, new]| old != new)
    {
        let words = TextDiff::from_words(&lines[old].text, &lines[new].text);
        let side = |left_out| {
            let own = words.iter_all_changes().filter(|change| change.tag() != left_out);
            own.flat_map(|change| {
                vec![change.tag() != ChangeTag::Equal; change.value().chars().count()]
            })
            .collect()
        };
        if words.ratio() >= LEAST_LIKENESS {
            (changes[old], changes[new]) = (side(ChangeTag::Insert), side(ChangeTag::Delete));
        }
    }
    changes
}

/// The line indices of each side-by-side row: a run of removed lines is paired with the added ones that follow it.
pub fn pairs(lines: &[Line]) -> Vec<[Option<usize>; 2]> {
    let (mut pairs, mut start) = (Vec::new(), 0);
    for run in lines.chunk_by(|one, next| {
        matches!((one.kind, next.kind), ("del", "del" | "add") | ("add", "add"))
    }) {
        let removed = run.iter().take_while(|line| line.kind == "del").count();
        let added = run.len() - removed;
        match run[0].kind {
            "same" | "hunk" => pairs.push([Some(start); 2]),
            _ => pairs.extend((0..removed.max(added)).map(|row| {
                [
                    (row < removed).then_some(start + row),
                    (row < added).then_some(start + removed + row),
                ]
            })),
        }
        start += run.len();
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::super::patch::Patch;
    use super::*;

    #[test]
    fn a_line_has_its_syntax_and_its_changed_words_and_all_of_its_text() {
        let patch =
            "diff --git a/f.rs b/f.rs\n@@ -1 +1,2 @@\n-\tlet a = 1;\n+\tlet b = 1;\n+// é\n";
        let file = Patch::parse(patch, 100).files.remove(0);
        let lines = pieces(&file);
        let with = |is: fn(&Piece) -> bool| {
            String::from_iter(lines[2].iter().filter(|it| is(it)).map(|it| &*it.text))
        };
        assert_eq!(
            [with(|it| it.has_changed), with(|it| it.class == "keyword"), with(|_| true)],
            ["b", "let", "\tlet b = 1;"]
        );
        assert_eq!(pairs(&file.lines)[1..], [[Some(1), Some(2)], [None, Some(3)]]);
    }
}
