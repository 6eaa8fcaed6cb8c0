//! The trace that is kept with a run.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use crate::Spans;

/// An append-only file with one batch of OTLP JSON on each line. Its methods block.
#[derive(Clone, Debug)]
pub struct SpanFile {
    path: PathBuf,
}

impl SpanFile {
    pub fn new(path: PathBuf) -> SpanFile {
        SpanFile { path }
    }

    /// Adds a batch, making the file and its folder if need be.
    pub fn append(&self, spans: &Spans) -> io::Result<()> {
        if spans.is_empty() {
            return Ok(());
        }
        if let Some(folder) = self.path.parent() {
            fs::create_dir_all(folder)?;
        }
        // Spans may hold content, so the file is the user's alone.
        let mut file =
            File::options().read(true).append(true).create(true).mode(0o600).open(&self.path)?;
        let start = if is_torn(&file)? { "\n" } else { "" };
        // One write, so that two appends at once do not mix.
        file.write_all(format!("{start}{}\n", spans.to_json()).as_bytes())
    }

    /// Reads every span. Of two with the same id, only the later is kept. Torn lines are skipped.
    pub fn read(&self) -> io::Result<Spans> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Spans::default()),
            opened => opened?,
        };
        let mut spans = Spans::default();
        for line in BufReader::new(file).split(b'\n') {
            spans.extend(Spans::from_json(&line?).unwrap_or_default());
        }
        let mut seen = HashSet::new();
        spans.records.reverse();
        spans.records.retain(|record| seen.insert(record.span.span_id.clone()));
        spans.records.reverse();
        Ok(spans)
    }
}

/// Whether a writer died in the middle of the last line.
fn is_torn(file: &File) -> io::Result<bool> {
    let Some(last) = file.metadata()?.len().checked_sub(1) else { return Ok(false) };
    let mut byte = [0];
    file.read_exact_at(&mut byte, last)?;
    Ok(byte != *b"\n")
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::names;
    use crate::samples::{batch, finished};

    fn span_file() -> (TempDir, SpanFile) {
        let folder = TempDir::new().unwrap();
        let file = SpanFile::new(folder.path().join("run/spans.jsonl"));
        (folder, file)
    }

    #[test]
    fn a_missing_file_is_empty() {
        let (_folder, file) = span_file();
        assert!(file.read().unwrap().is_empty());
    }

    #[test]
    fn what_was_appended_is_read_back() {
        let (_folder, file) = span_file();
        file.append(&batch(0..2)).unwrap();
        file.append(&Spans::default()).unwrap();
        file.append(&batch(2..5)).unwrap();
        assert_eq!(file.read().unwrap(), batch(0..5));
        assert_eq!(fs::read_to_string(&file.path).unwrap().lines().count(), 2);
    }

    #[test]
    fn a_line_torn_anywhere_costs_only_itself() {
        let (_folder, file) = span_file();
        file.append(&batch([0])).unwrap();
        let first = fs::read(&file.path).unwrap();
        let torn = Spans::from_finished(names::WORKER, vec![finished("é", 1)]).to_json();
        for length in 0..torn.len() {
            fs::write(&file.path, [&first, &torn.as_bytes()[..length]].concat()).unwrap();
            file.append(&batch([2])).unwrap();
            assert_eq!(file.read().unwrap(), batch([0, 2]));
        }
    }

    #[test]
    fn a_span_stored_twice_reads_as_the_later() {
        let (_folder, file) = span_file();
        file.append(&batch(0..2)).unwrap();
        file.append(&Spans::from_finished(names::COORDINATOR, vec![finished("later", 0)])).unwrap();
        let read: Vec<_> = file.read().unwrap().rows().into_iter().map(|row| row.name).collect();
        assert_eq!(read, ["later", "merge"]);
    }
}
