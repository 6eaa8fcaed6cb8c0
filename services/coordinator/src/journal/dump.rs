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

impl Dump {
    fn add(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.keys.push(key);
        self.values.push(value);
    }
}

impl Journal {
    /// Passes the whole journal to `write`, a piece at a time, while the journal stays in use. It blocks.
    ///
    /// A run's records are append-only, so each run is copied as a crash at some moment would have left it. Series go first,
    /// since a series may lag behind its runs but must not name one that is missing.
    pub fn dump(&self, mut write: impl FnMut(Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let read = |prefix: &[u8]| {
            let mut dump = Dump::default();
            for entry in self.database.scan_prefix(prefix) {
                let (key, value) = entry?;
                dump.add(key.to_vec(), value.to_vec());
            }
            io::Result::Ok(dump)
        };
        write(read(b"s/")?.encode_to_vec())?;
        write(read(b"t/")?.encode_to_vec())?;
        let Dump { keys, values } = read(b"i/")?;
        for (key, run) in keys.into_iter().zip(values) {
            let summary_key = [b"o/", &run[..]].concat();
            let summary = self.database.get(&summary_key)?;
            let mut dump = read(&[b"r/", &run[..], b"/"].concat())?;
            // The run has been removed meanwhile.
            if dump.keys.is_empty() {
                continue;
            }
            // A summary matches the records only if the run has not resumed while they were read.
            if self.database.get(&summary_key)? == summary
                && let Some(summary) = summary
            {
                dump.add(summary_key, summary.to_vec());
            }
            dump.add(key, run);
            write(dump.encode_to_vec())?;
        }
        Ok(())
    }

    /// Loads one piece that `dump` produced.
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
