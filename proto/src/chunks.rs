use prost::bytes::Bytes;

use crate::v1::Chunk;

/// The most that one [`Chunk`] holds.
pub const CHUNK_BYTES: usize = 256 << 10;

/// Cuts bytes into chunks, without copying them.
pub fn chunks(bytes: impl Into<Bytes>) -> impl Iterator<Item = Chunk> {
    let bytes = bytes.into();
    (0..bytes.len())
        .step_by(CHUNK_BYTES)
        .map(move |start| Chunk { data: bytes.slice(start..bytes.len().min(start + CHUNK_BYTES)) })
}
