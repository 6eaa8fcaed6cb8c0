//! Reads a patch into files and numbered lines.

use withy_client::clean;

const MAX_LINE_CHARS: usize = 1_000;

#[derive(Default)]
pub struct Patch {
    pub files: Vec<File>,
    pub is_cut: bool,
}

#[derive(Default)]
pub struct File {
    pub name: String,
    /// What git's header says about the file, such as that it is new.
    pub notes: Vec<String>,
    pub lines: Vec<Line>,
}

pub struct Line {
    /// Its CSS class: `hunk`, `same`, `add` or `del`.
    pub kind: &'static str,
    pub numbers: [Option<u64>; 2],
    pub text: String,
}

impl Patch {
    pub fn parse(patch: &str, most_lines: usize) -> Self {
        let mut diff = Self::default();
        let mut next = [0; 2];
        let mut room = most_lines;
        for line in patch.split_terminator('\n') {
            if room == 0 {
                diff.is_cut = true;
                break;
            }
            // Every line of a hunk begins with a sign or a space, so none can be mistaken for this header.
            if let Some(names) = line.strip_prefix("diff --git ") {
                diff.files.push(File { name: name_in(names), ..File::default() });
                room -= 1;
            } else if let Some(file) = diff.files.last_mut() {
                room -= usize::from(file.read(line, &mut next));
            }
        }
        diff
    }
}

impl File {
    /// Reads one line, and returns whether it is shown. `next` has the next old and new line numbers.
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
        self.lines.push(Line { kind, numbers, text: shown });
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

    pub fn count(&self, kind: &str) -> usize {
        self.lines.iter().filter(|line| line.kind == kind).count()
    }
}

/// The name in `a/NAME b/NAME`. It may have spaces, but the halves are equal, except for a rename, which a later line corrects.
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
        let files = Patch::parse(patch, 100)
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
    fn lines_have_their_numbers_and_hide_nothing() {
        let patch = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -7,2 +9,3 @@\n same\n-let a = 1;\n+let b = 1;\n++++ \u{202e}\n";
        let lines = Patch::parse(patch, 100).files.remove(0).lines;
        let numbers = Vec::from_iter(lines.iter().skip(1).map(|line| line.numbers));
        assert_eq!(
            numbers,
            [[Some(7), Some(9)], [Some(8), None], [None, Some(10)], [None, Some(11)]]
        );
        assert_eq!(lines[4].text, "+++ \\u{202e}");
    }

    #[test]
    fn a_long_patch_is_cut_and_says_so() {
        let diff = Patch::parse(
            &format!("diff --git a/f b/f\n@@ -0,0 +1 @@\n{}", "+x\n".repeat(100)),
            100,
        );
        assert!(diff.is_cut && diff.files[0].lines.len() < 100);
    }
}
