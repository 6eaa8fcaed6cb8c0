//! One page of a transcript. No line is parsed, so a long one is quick.

use std::io;
use std::path::Path;

use withy_policy::Redactor;
use withy_proto::v1;

use crate::transcript;

const PAGE: usize = 100;
/// Keys that mark notable entries. Inside a JSON string the quotes would be escaped, so no text can imitate them.
const LANDMARKS: [&str; 3] = [r#""kind":"brief""#, r#""todos":["#, r#""claim":{"#];

/// Returns `None` if the transcript is still `known_bytes` long. With no `first`, returns the last page.
pub async fn read(
    path: &Path,
    first: Option<u64>,
    known_bytes: Option<u64>,
) -> io::Result<Option<v1::Excerpt>> {
    if known_bytes == Some(tokio::fs::metadata(path).await.map_or(0, |file| file.len())) {
        return Ok(None);
    }
    let stored = transcript::read(path).await?;
    Ok(Some(tokio::task::spawn_blocking(move || cut(&stored, first)).await?))
}

fn cut(stored: &[u8], first: Option<u64>) -> v1::Excerpt {
    let text = String::from_utf8_lossy(stored);
    let redactor = Redactor::new(Vec::new());
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let first = first.map(|first| first as usize).filter(|first| *first < lines.len());
    let first = first.unwrap_or(lines.len().saturating_sub(PAGE));
    let redacted = |line: &&str| redactor.redact(line).into_owned().into_bytes();
    let landmarks =
        LANDMARKS.iter().filter_map(|key| lines.iter().rfind(|line| line.contains(key)));
    v1::Excerpt {
        bytes: stored.len() as u64,
        total: lines.len() as u64,
        first: first as u64,
        entries: lines[first..].iter().take(PAGE).flat_map(redacted).collect(),
        landmarks: landmarks.flat_map(redacted).collect(),
    }
}
