use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::stream::{self, Stream, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;
use withy_system::blocking;

use crate::GitError;
use crate::error::AtPath;

/// The most that may arrive as one pack.
const MAX_BYTES: u64 = 4 << 30;

pub(crate) const MAX_BYTES_IN_MEMORY: usize = 256 << 10;

/// A pack or a patch in transit. A large one is kept in an unnamed temporary file, so that it costs no memory.
pub struct Spool {
    content: Content,
    folder: PathBuf,
    appended: u64,
}

enum Content {
    Memory(Vec<u8>),
    Disk(tokio::fs::File),
}

impl Spool {
    /// An empty one, for git to write through its `handle`.
    pub(crate) fn on_disk(folder: &Path) -> Result<Self, GitError> {
        let file = tempfile::tempfile_in(folder).at(folder)?;
        Ok(Self { content: Content::Disk(file.into()), folder: folder.to_owned(), appended: 0 })
    }

    pub(crate) fn holding(folder: &Path, bytes: Vec<u8>) -> Self {
        Self { content: Content::Memory(bytes), folder: folder.to_owned(), appended: 0 }
    }

    pub async fn append(&mut self, bytes: &[u8]) -> Result<(), GitError> {
        self.appended += bytes.len() as u64;
        if self.appended > MAX_BYTES {
            return Err(GitError::PackTooLarge { limit: MAX_BYTES });
        }
        match &mut self.content {
            Content::Memory(held) => {
                held.extend(bytes);
                if held.len() > MAX_BYTES_IN_MEMORY {
                    self.content = Content::Disk(spill(&self.folder, held.clone()).await?.into());
                }
                Ok(())
            }
            Content::Disk(file) => {
                file.write_all(bytes).await.at(&self.folder)?;
                file.flush().await.at(&self.folder)
            }
        }
    }

    /// Reads it from the start, in pieces of `size` bytes at most.
    pub async fn into_pieces(
        self,
        size: usize,
    ) -> Result<impl Stream<Item = Result<Bytes, GitError>> + Send + Unpin + use<>, GitError> {
        if let Some(held) = self.in_memory() {
            let pieces: Vec<_> = held.chunks(size).map(Bytes::copy_from_slice).map(Ok).collect();
            return Ok(stream::iter(pieces).left_stream());
        }
        let file = tokio::fs::File::from_std(self.handle().await?);
        Ok(ReaderStream::with_capacity(file, size)
            .map(move |piece| piece.at(&self.folder))
            .right_stream())
    }

    pub(crate) fn in_memory(&self) -> Option<&[u8]> {
        match &self.content {
            Content::Memory(held) => Some(held),
            Content::Disk(_) => None,
        }
    }

    /// A file with the spool's content, positioned at the start.
    pub(crate) async fn handle(&self) -> Result<File, GitError> {
        let mut file = match &self.content {
            Content::Memory(held) => spill(&self.folder, held.clone()).await?,
            Content::Disk(file) => file.try_clone().await.at(&self.folder)?.into_std().await,
        };
        file.rewind().at(&self.folder)?;
        Ok(file)
    }
}

async fn spill(folder: &Path, bytes: Vec<u8>) -> Result<File, GitError> {
    let folder = folder.to_owned();
    blocking(move || {
        let mut file = tempfile::tempfile_in(&folder).at(&folder)?;
        file.write_all(&bytes).at(&folder).map(|()| file)
    })
    .await
}
