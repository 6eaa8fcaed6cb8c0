//! The journal's keys and values, for a backup.

use std::io;

use prost::Message;

use super::{Journal, JournalError};

#[derive(Message)]
struct Dump {
    #[prost(bytes = "vec", repeated, tag = "1")]
    keys: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "2")]
    values: Vec<Vec<u8>>,
}

impl Journal {
    /// Gives `write` all of it, a piece at a time, while it is written to. It blocks.
    ///
    /// A run's records are only added to, so each is as a crash at some moment would have left it. Series go first,
    /// since one may lag behind its runs but must name none that is missing.
    pub fn dump(&self, mut write: impl FnMut(Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let mut piece = |prefix: &[u8]| {
            let mut dump = Dump::default();
            for entry in self.database.scan_prefix(prefix) {
                let (key, value) = entry?;
                dump.keys.push(key.to_vec());
                dump.values.push(value.to_vec());
            }
            write(dump.encode_to_vec()).map(|()| dump.values)
        };
        piece(b"s/")?;
        piece(b"t/")?;
        piece(b"i/")?.iter().try_for_each(|run| piece(&[b"r/", &run[..], b"/"].concat()).map(drop))
    }

    /// Takes in one of those pieces.
    pub async fn load(&self, piece: &[u8]) -> Result<(), JournalError> {
        let Dump { keys, values } = Dump::decode(piece).map_err(super::storage)?;
        let mut batch = sled::Batch::default();
        keys.into_iter().zip(values).for_each(|(key, value)| batch.insert(key, value));
        self.write_as(batch, false).await
    }

    pub async fn sync(&self) -> Result<(), JournalError> {
        self.write(sled::Batch::default()).await
    }
}
