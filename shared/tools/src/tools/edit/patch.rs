//! Applies the hunks of OpenAI's patch format, which places a change by the lines around it.

/// One change: consecutive lines of context, removals and additions.
#[derive(Default)]
struct Hunk<'a> {
    /// The `@@` lines that locate the hunk, such as the first line of the enclosing function.
    anchors: Vec<&'a str>,
    /// Each with its mark: a space, `-` or `+`.
    lines: Vec<(char, &'a str)>,
    is_at_end: bool,
}

/// Lines that stay keep their bytes, and new ones get the file's line ending.
pub(crate) fn apply(old: &[u8], patch: &str) -> Result<Vec<u8>, String> {
    let lines = Vec::from_iter(old.split_inclusive(|byte| *byte == b'\n'));
    let ending: &[u8] =
        if lines.first().is_some_and(|it| it.ends_with(b"\r\n")) { b"\r\n" } else { b"\n" };
    let mut new = Vec::new();
    let mut done = 0;
    for hunk in hunks(patch)? {
        let start = hunk.find(&lines, done)?;
        new.extend(lines[done..start].concat());
        done = start;
        for (mark, text) in hunk.lines {
            if mark != '-' && !new.is_empty() && !new.ends_with(b"\n") {
                new.extend(ending);
            }
            match mark {
                '+' => new.extend([text.as_bytes(), ending].concat()),
                ' ' => new.extend(lines[done]),
                _ => {}
            }
            done += usize::from(mark != '+');
        }
    }
    new.extend(lines[done..].concat());
    Ok(new)
}

fn hunks(patch: &str) -> Result<Vec<Hunk<'_>>, String> {
    let mut hunks = Vec::new();
    let mut hunk = Hunk::default();
    for line in patch.trim_end_matches('\n').lines() {
        if let Some(anchor) = line.strip_prefix("@@") {
            if !hunk.lines.is_empty() {
                hunks.push(std::mem::take(&mut hunk));
            }
            hunk.anchors.extend(Some(anchor.trim()).filter(|it| !it.is_empty()));
            continue;
        }
        let mut rest = line.chars();
        match rest.next().unwrap_or(' ') {
            mark @ (' ' | '-' | '+') => hunk.lines.push((mark, rest.as_str())),
            _ if line == "*** End of File" => hunk.is_at_end = true,
            _ if line == "*** End Patch" => {}
            _ => return Err("Each line of a patch must begin with a space, -, + or @@.".to_owned()),
        }
    }
    hunks.extend((!hunk.lines.is_empty()).then_some(hunk));
    if hunks.is_empty() { Err("The patch changes nothing.".to_owned()) } else { Ok(hunks) }
}

impl Hunk<'_> {
    /// The index of the first line at or after `from` where the hunk matches.
    fn find(&self, lines: &[&[u8]], mut from: usize) -> Result<usize, String> {
        let old = Vec::from_iter(
            self.lines.iter().filter(|(mark, _)| *mark != '+').map(|(_, text)| text.as_bytes()),
        );
        let mut after_anchor = None;
        for anchor in &self.anchors {
            let is_it = |line: &&[u8]| line.trim_ascii().starts_with(anchor.as_bytes());
            match lines[from..].iter().position(is_it) {
                Some(found) => {
                    from += found;
                    after_anchor = Some(from + 1);
                }
                // An earlier hunk may have been under the same line.
                None if lines[..from].iter().any(is_it) => {}
                None => return Err(format!("The file has no line `{anchor}`. Read it again.")),
            }
        }
        if old.is_empty() {
            return Ok(after_anchor.filter(|_| !self.is_at_end).unwrap_or(lines.len()));
        }
        let last = lines.len().checked_sub(old.len());
        let fits = |start: &usize| {
            old.iter()
                .zip(&lines[*start..])
                .all(|(old, line)| old.trim_ascii_end() == line.trim_ascii_end())
        };
        let found = last.and_then(|last| {
            (if self.is_at_end { last.max(from) } else { from }..=last).find(fits)
        });
        found.ok_or_else(|| format!("The lines that begin with `{}` were not found as the patch has them. Read the file again.", String::from_utf8_lossy(old[0])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hunk_goes_under_its_anchor_and_the_rest_keeps_its_bytes() {
        let old = b"def a():\r\n  pass\r\ndef b():\r\n  pass\r\nend";
        let new = apply(old, "@@ def b():\n-  pass\n+  return 1\n@@\n end\n+more\n").unwrap();
        assert_eq!(new, b"def a():\r\n  pass\r\ndef b():\r\n  return 1\r\nend\r\nmore\r\n");
        assert!(apply(old, "@@\n-  fail\n").unwrap_err().contains("`  fail`"));
        assert!(apply(old, "@@ def c():\n-  pass\n").unwrap_err().contains("no line"));
    }
}
