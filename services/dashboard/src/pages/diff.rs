//! A patch, file by file, with line numbers and the words that changed.

use askama::Template;
use similar::{ChangeTag, TextDiff};
use withy_client::{Chunks, ClientError, clean};

const MAX_BYTES: usize = 1 << 20;
const MAX_LINES: usize = 3_000;
const MAX_LINE_CHARS: usize = 1_000;
/// Two lines that are less alike than this are not the same line, changed.
const LEAST_LIKENESS: f32 = 0.5;

/// The diff of one commit, drawn once.
#[derive(Default)]
pub struct Cached(Option<(String, String)>);

#[derive(Default, Template)]
#[template(path = "diff.html")]
struct Diff {
    files: Vec<File>,
    is_cut: bool,
}

#[derive(Default)]
struct File {
    name: String,
    /// What git says of it, such as that it is new.
    notes: Vec<String>,
    lines: Vec<Line>,
}

struct Line {
    /// The class of its look: `hunk`, `same`, `add` or `del`.
    kind: &'static str,
    numbers: [Option<u64>; 2],
    /// Each with whether it is what changed.
    pieces: Vec<(bool, String)>,
}

impl Cached {
    /// `patch` is asked for only if `commit` is new.
    pub async fn of(
        &mut self,
        commit: Option<String>,
        patch: impl Future<Output = Result<Chunks, ClientError>>,
    ) -> Result<String, ClientError> {
        let Some(commit) = commit else { return Ok(Diff::default().to_string()) };
        if let Some((_, html)) = self.0.as_ref().filter(|(known, _)| *known == commit) {
            return Ok(html.clone());
        }
        let (patch, has_more) = patch.await?.start(MAX_BYTES).await?;
        let diff = Diff::parse(&String::from_utf8_lossy(&patch));
        Ok(self
            .0
            .insert((commit, Diff { is_cut: diff.is_cut || has_more, ..diff }.to_string()))
            .1
            .clone())
    }
}

impl Diff {
    fn parse(patch: &str) -> Self {
        let mut diff = Self::default();
        let mut next = [0; 2];
        let mut room = MAX_LINES;
        for line in patch.split_terminator('\n') {
            if room == 0 {
                diff.is_cut = true;
                break;
            }
            // Every line of a hunk begins with a sign or a space, so none can pass for this.
            if let Some(names) = line.strip_prefix("diff --git ") {
                diff.files.push(File { name: name_in(names), ..File::default() });
                room -= 1;
            } else if let Some(file) = diff.files.last_mut() {
                room -= usize::from(file.read(line, &mut next));
            }
        }
        diff.files.iter_mut().for_each(File::mark_words);
        diff
    }
}

impl File {
    /// `next` has the numbers of the next old and new line. Says whether the line is shown.
    fn read(&mut self, line: &str, next: &mut [u64; 2]) -> bool {
        let (kind, sides, text) = match line.split_at_checked(1) {
            Some(("@", _)) => {
                let mut starts = line
                    .split(' ')
                    .skip(1)
                    .map(|range| range.get(1..)?.split(',').next()?.parse().ok());
                *next = [(); 2].map(|()| starts.next().flatten().unwrap_or(0));
                ("hunk", [false, false], line)
            }
            _ if self.lines.is_empty() => {
                self.read_header(line);
                return false;
            }
            Some(("+", text)) => ("add", [false, true], text),
            Some(("-", text)) => ("del", [true, false], text),
            Some((" ", text)) => ("same", [true, true], text),
            _ => ("hunk", [false, false], line),
        };
        let numbers = [0, 1].map(|side| sides[side].then_some(next[side]));
        *next = [0, 1].map(|side| next[side] + u64::from(sides[side]));
        let text = text.strip_suffix('\r').map_or(text.to_owned(), |text| format!("{text}␍"));
        let mut shown = Vec::from_iter(
            text.chars().take(MAX_LINE_CHARS).collect::<String>().split('\t').map(clean::spell_out),
        )
        .join("\t");
        shown.extend(text.chars().nth(MAX_LINE_CHARS).map(|_| '…'));
        self.lines.push(Line { kind, numbers, pieces: vec![(false, shown)] });
        true
    }

    fn read_header(&mut self, line: &str) {
        let words = [
            ("new file", "new"),
            ("deleted file", "deleted"),
            ("new mode", "mode changed"),
            ("Binary files", "binary"),
        ];
        self.notes.extend(
            words
                .iter()
                .find(|(start, _)| line.starts_with(start))
                .map(|(_, word)| (*word).to_owned()),
        );
        self.notes
            .extend(line.strip_prefix("rename from ").map(|old| format!("was {}", unquote(old))));
        if let Some(new) = line.strip_prefix("rename to ") {
            self.name = unquote(new);
        }
    }

    fn count(&self, kind: &str) -> usize {
        self.lines.iter().filter(|line| line.kind == kind).count()
    }

    /// Pairs each run of removed lines with the added ones that follow it.
    fn mark_words(&mut self) {
        for change in self.lines.chunk_by_mut(|one, next| {
            matches!((one.kind, next.kind), ("del", "del" | "add") | ("add", "add"))
        }) {
            let (removed, added) =
                change.split_at_mut(change.iter().take_while(|line| line.kind == "del").count());
            for (old, new) in removed.iter_mut().zip(added) {
                let before = old.pieces[0].1.clone();
                let after = new.pieces[0].1.clone();
                let words = TextDiff::from_words(&before, &after);
                let side = |left_out| {
                    let changes =
                        words.iter_all_changes().filter(|change| change.tag() != left_out);
                    changes
                        .map(|change| (change.tag() != ChangeTag::Equal, change.value().to_owned()))
                        .collect()
                };
                if words.ratio() >= LEAST_LIKENESS {
                    (old.pieces, new.pieces) = (side(ChangeTag::Insert), side(ChangeTag::Delete));
                }
            }
        }
    }
}

/// `a/NAME b/NAME`. A name may have spaces, but the two halves are alike unless a later line renames the file.
fn name_in(names: &str) -> String {
    let name = unquote(names.get(names.len() / 2 + 1..).unwrap_or(names));
    name.strip_prefix("b/").unwrap_or(&name).to_owned()
}

/// Undoes git's quoting of bytes beyond ASCII. Controls stay as escapes.
fn unquote(name: &str) -> String {
    let Some(mut rest) =
        name.strip_prefix('"').and_then(|it| it.strip_suffix('"')).map(str::as_bytes)
    else {
        return clean::spell_out(name);
    };
    let mut bytes = Vec::new();
    loop {
        let (byte, after) = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), after)
            }
            [b'\\', byte @ (b'"' | b'\\'), after @ ..] | [byte, after @ ..] => (*byte, after),
            [] => return clean::spell_out(&String::from_utf8_lossy(&bytes)),
        };
        bytes.push(byte);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_however_git_spells_them() {
        let patch = "diff --git a/a b.txt b/a b.txt\nnew file mode 100644\n\
            diff --git \"a/\\303\\251\\\"\\n\" \"b/\\303\\251\\\"\\n\"\nBinary files differ\n\
            diff --git a/old b/newer\nrename from old\nrename to newer\n";
        let files = Diff::parse(patch)
            .files
            .into_iter()
            .map(|it| (it.name, it.notes.concat(), it.lines.len()));
        let expected = [("a b.txt", "new"), ("é\"\\n", "binary"), ("newer", "was old")];
        assert_eq!(
            Vec::from_iter(files),
            expected.map(|(name, note)| (name.to_owned(), note.to_owned(), 0))
        );
    }

    #[test]
    fn lines_have_their_numbers_and_changed_words_and_hide_nothing() {
        let patch = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -7,2 +9,3 @@\n same\n-let a = 1;\n+let b = 1;\n++++ \u{202e}\n";
        let lines = Diff::parse(patch).files.remove(0).lines;
        let numbers = Vec::from_iter(lines.iter().skip(1).map(|line| line.numbers));
        assert_eq!(
            numbers,
            [[Some(7), Some(9)], [Some(8), None], [None, Some(10)], [None, Some(11)]]
        );
        assert_eq!(Vec::from_iter(lines[3].pieces.iter().filter(|it| it.0).map(|it| &it.1)), ["b"]);
        assert_eq!(lines[4].pieces[0].1, "+++ \\u{202e}");
    }

    #[test]
    fn a_long_patch_is_cut_and_says_so() {
        let diff = Diff::parse(&format!(
            "diff --git a/f b/f\n@@ -0,0 +1 @@\n{}",
            "+x\n".repeat(MAX_LINES)
        ));
        assert!(diff.is_cut && diff.files[0].lines.len() < MAX_LINES);
    }
}
