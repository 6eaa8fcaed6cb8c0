//! Decodes files into the form that the model is shown, and tracks which version of each the agent has read.

mod encoding;
pub(crate) mod extract;
pub(crate) mod picture;

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hasher},
    io::Read,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use lru::LruCache;
use tokio_util::sync::CancellationToken;
use withy_run::transcript::{Image, Seen};

pub(crate) use self::encoding::Encoding;
use crate::{Workspace, error::ToolError, file, target::Target};

/// The most of a file that is held in memory.
pub(crate) const FILE_BYTES: usize = 16 << 20;
const CACHED_FILES: usize = 100;
const CACHED_BYTES: usize = 25_000_000;

pub(crate) enum Content {
    Text(String, Encoding),
    /// An image and its caption.
    Picture(Image, String),
    /// The text of each page.
    Pdf(Vec<String>),
    Binary,
}

pub(crate) struct Contents {
    /// Decoded files by the digest of their bytes. The bytes are read every time, so an entry can never be stale.
    cache: Mutex<LruCache<u64, Arc<Content>>>,
    /// The digest of each file that the agent has read, as it last knew the file.
    seen: Mutex<HashMap<String, u64>>,
}

/// Stable only within one build of withy. After an upgrade, the worst case is that unchanged files look changed.
pub(crate) fn digest(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// A file's bytes, unless there are more than [`FILE_BYTES`]. It blocks.
pub(crate) fn bytes_of(target: &Target) -> Result<Option<Vec<u8>>, ToolError> {
    let (file, size) = file::open(target)?;
    if size > FILE_BYTES as u64 {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    file.take(FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| target.failed("read", cause))?;
    Ok(Some(bytes).filter(|bytes| bytes.len() <= FILE_BYTES))
}

impl Content {
    /// An error says why an image or a PDF can't be shown. It blocks.
    pub(crate) fn decode(
        bytes: &[u8],
        workspace: &Workspace,
        cancel: &CancellationToken,
    ) -> Result<Content, String> {
        Ok(if picture::is_one(bytes) {
            let (picture, caption) = picture::fit(bytes)?;
            Content::Picture(picture, caption)
        } else if extract::is_pdf(bytes) {
            Content::Pdf(extract::pages(bytes, workspace, cancel)?)
        } else {
            Encoding::of(bytes).map_or(Content::Binary, |it| Content::Text(it.decode(bytes), it))
        })
    }

    fn size(&self) -> usize {
        match self {
            Content::Text(text, _) => text.len(),
            Content::Picture(picture, _) => picture.base64.len(),
            Content::Pdf(pages) => pages.iter().map(String::len).sum(),
            Content::Binary => 0,
        }
    }
}

impl Default for Contents {
    fn default() -> Contents {
        Contents { cache: Mutex::new(LruCache::unbounded()), seen: Mutex::default() }
    }
}

impl Contents {
    /// The content of bytes with this digest. `decode` is called unless it is in the cache.
    pub(crate) fn get(
        &self,
        digest: u64,
        decode: impl FnOnce() -> Result<Content, String>,
    ) -> Result<Arc<Content>, String> {
        if let Some(content) = lock(&self.cache).get(&digest) {
            return Ok(content.clone());
        }
        let content = Arc::new(decode()?);
        let mut cache = lock(&self.cache);
        cache.put(digest, content.clone());
        while cache.len() > CACHED_FILES
            || cache.iter().map(|(_, it)| it.size()).sum::<usize>() > CACHED_BYTES
        {
            cache.pop_lru();
        }
        Ok(content)
    }

    pub(crate) fn note(&self, seen: &Seen) {
        lock(&self.seen).insert(seen.file.clone(), seen.digest);
    }

    /// Notes that the agent now knows the file to have these bytes.
    pub(crate) fn see(&self, target: &Target, bytes: &[u8]) -> Seen {
        let seen = Seen { file: target.name(), digest: digest(bytes) };
        self.note(&seen);
        seen
    }

    /// Whether the file is unchanged since the agent last saw it. `None` if the agent has never read it.
    pub(crate) fn is_known(&self, target: &Target, bytes: &[u8]) -> Option<bool> {
        let known = lock(&self.seen).get(&target.name()).copied();
        known.map(|known| known == digest(bytes))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for a file of `bytes`, and says whether it had to be decoded.
    fn misses(contents: &Contents, digest: u64, bytes: usize) -> bool {
        let mut is_missed = false;
        let decode = || {
            is_missed = true;
            Ok(Content::Pdf(vec!["x".repeat(bytes)]))
        };
        contents.get(digest, decode).unwrap();
        is_missed
    }

    #[test]
    fn the_least_recently_used_file_goes_at_either_limit() {
        let contents = Contents::default();
        assert!((0..100).all(|file| misses(&contents, file, 1)));
        assert!(!misses(&contents, 0, 1) && misses(&contents, 100, 1));
        assert!(!misses(&contents, 0, 1) && misses(&contents, 1, 1));

        let contents = Contents::default();
        assert!((0..2).all(|file| misses(&contents, file, 10_000_000)));
        assert!(!misses(&contents, 0, 1) && misses(&contents, 2, 10_000_000));
        assert!(!misses(&contents, 0, 1) && misses(&contents, 1, 1));
    }
}
