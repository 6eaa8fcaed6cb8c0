use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use crate::GitError;
use crate::error::AtPath;

/// The most that may arrive as one pack.
const MAX_BYTES: u64 = 4 << 30;

/// A pack or a patch on its way somewhere, in a nameless file so that its size costs no memory.
pub struct Spool {
    file: tokio::fs::File,
    folder: PathBuf,
    appended: u64,
}

impl Spool {
    pub(crate) fn new(folder: &Path) -> Result<Self, GitError> {
        let file = tempfile::tempfile_in(folder).at(folder)?;
        Ok(Self { file: file.into(), folder: folder.to_owned(), appended: 0 })
    }

    pub async fn append(&mut self, bytes: &[u8]) -> Result<(), GitError> {
        self.appended += bytes.len() as u64;
        if self.appended > MAX_BYTES {
            return Err(GitError::PackTooLarge { limit: MAX_BYTES });
        }
        self.file.write_all(bytes).await.at(&self.folder)?;
        self.file.flush().await.at(&self.folder)
    }

    /// Reads it from the start, in pieces of `size` bytes at most.
    pub async fn into_pieces(
        self,
        size: usize,
    ) -> Result<impl Stream<Item = Result<Bytes, GitError>> + Send + Unpin + use<>, GitError> {
        let file = tokio::fs::File::from_std(self.handle().await?);
        Ok(ReaderStream::with_capacity(file, size).map(move |piece| piece.at(&self.folder)))
    }

    /// Another handle on the file, at its start.
    pub(crate) async fn handle(&self) -> Result<File, GitError> {
        let mut file = self.file.try_clone().await.at(&self.folder)?.into_std().await;
        file.rewind().at(&self.folder)?;
        Ok(file)
    }
}
