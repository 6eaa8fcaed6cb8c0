//! A task's transcript: an append-only file of JSON Lines, which the coordinator keeps.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;
use withy_policy::Redactor;
use withy_run::transcript::TranscriptError;

pub struct Transcript {
    file: File,
    entries: u64,
    /// How many entries are known to be on disk.
    synced: u64,
}

impl Transcript {
    /// Opens a transcript for appending, and returns its content. A line that a crash cut short is dropped.
    pub async fn open(path: &Path) -> io::Result<(Self, Vec<u8>)> {
        let stored = read(path).await?;
        let file = File::options().create(true).append(true).open(path).await?;
        file.set_len(stored.len() as u64).await?;
        let entries = stored.iter().filter(|byte| **byte == b'\n').count() as u64;
        Ok((Self { file, entries, synced: 0 }, stored))
    }

    pub async fn append(&mut self, mut line: String) -> io::Result<()> {
        if line.contains('\n') {
            return Err(io::Error::new(ErrorKind::InvalidData, "an entry has a line break in it"));
        }
        line.push('\n');
        self.file.write_all(line.as_bytes()).await?;
        self.file.flush().await?;
        self.entries += 1;
        Ok(())
    }

    /// Syncs the file. On a journalling file system, this also makes a new file's name durable.
    pub async fn sync(&mut self) -> io::Result<()> {
        if self.synced < self.entries {
            self.file.sync_all().await?;
            self.synced = self.entries;
        }
        Ok(())
    }

    pub fn entries(&self) -> u64 {
        self.entries
    }
}

/// Truncates a transcript before its first unreadable line, if any, and returns the path of a copy of the original.
pub async fn mend(path: &Path) -> io::Result<Option<PathBuf>> {
    let stored = read(path).await?;
    let Err(TranscriptError::Damaged { line, .. }) =
        withy_run::transcript::Transcript::parse(&stored)
    else {
        return Ok(None);
    };
    let kept =
        path.with_added_extension(format!("damaged-{}", jiff::Timestamp::now().as_millisecond()));
    fs::copy(path, &kept).await?;
    let sound: usize =
        stored.split_inclusive(|byte| *byte == b'\n').take(line - 1).map(<[u8]>::len).sum();
    File::options().write(true).open(path).await?.set_len(sound as u64).await?;
    Ok(Some(kept))
}

/// Returns the error's text if a later version of withy wrote the transcript.
pub async fn is_newer(path: &Path) -> Option<String> {
    let error = withy_run::transcript::Transcript::parse(&read(path).await.ok()?).err()?;
    matches!(error, TranscriptError::Newer { .. }).then(|| error.to_string())
}

/// The whole lines of a transcript. A task that has not started has none.
pub async fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut stored = match fs::read(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        stored => stored?,
    };
    stored.truncate(stored.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    Ok(stored)
}

/// A transcript for a person. Known keys were never stored; this also takes out what looks like a secret.
pub async fn read_redacted(path: &Path) -> io::Result<Vec<u8>> {
    let stored = read(path).await?;
    let redacted = tokio::task::spawn_blocking(move || {
        let redactor = Redactor::new(Vec::new());
        let text = String::from_utf8_lossy(&stored);
        text.split_inclusive('\n').map(|line| redactor.redact(line)).collect::<String>()
    });
    Ok(redacted.await?.into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_torn_line_does_not_spoil_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("task.jsonl");
        std::fs::write(&path, "{\"n\":1}\n{\"n\":").unwrap();

        let (mut transcript, stored) = Transcript::open(&path).await.unwrap();
        transcript.append("{\"n\":2}".to_owned()).await.unwrap();

        assert_eq!((stored.as_slice(), transcript.entries()), (&b"{\"n\":1}\n"[..], 2));
        assert_eq!(read(&path).await.unwrap(), b"{\"n\":1}\n{\"n\":2}\n");
    }
}
