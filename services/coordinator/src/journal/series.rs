//! Series and schedules. Each is one value, which a change replaces whole.

use prost::Message;
use withy_proto::v1;

use super::{Journal, JournalError, storage};

impl Journal {
    pub async fn series(&self, id: &str) -> Result<Option<v1::Series>, JournalError> {
        self.get(format!("s/{id}")).await
    }

    /// Every series that can be read. The others are skipped.
    pub async fn all_series(&self) -> Result<Vec<v1::Series>, JournalError> {
        self.read(|journal| {
            let values = journal.database.scan_prefix("s/").values().flatten();
            Ok(values.flat_map(|bytes| v1::Series::decode(&*bytes)).collect())
        })
        .await
    }

    pub async fn store_series(&self, series: &v1::Series) -> Result<(), JournalError> {
        let mut batch = sled::Batch::default();
        add(&mut batch, series);
        self.write(batch).await
    }

    pub async fn remove_series(&self, id: &str) -> Result<(), JournalError> {
        let mut batch = sled::Batch::default();
        batch.remove(format!("s/{id}").as_str());
        self.write(batch).await
    }

    pub async fn schedule(&self, key: &str) -> Result<Option<v1::Schedule>, JournalError> {
        self.get(format!("t/{key}")).await
    }

    pub async fn store_schedule(
        &self,
        key: &str,
        schedule: &v1::Schedule,
    ) -> Result<(), JournalError> {
        let mut batch = sled::Batch::default();
        batch.insert(format!("t/{key}").as_str(), schedule.encode_to_vec());
        self.write(batch).await
    }

    async fn get<M: Message + Default + 'static>(
        &self,
        key: String,
    ) -> Result<Option<M>, JournalError> {
        self.read(move |journal| {
            let bytes = journal.database.get(key).map_err(storage)?;
            bytes.map(|bytes| M::decode(&*bytes).map_err(storage)).transpose()
        })
        .await
    }
}

pub(super) fn add(batch: &mut sled::Batch, series: &v1::Series) {
    batch.insert(format!("s/{}", series.id).as_str(), series.encode_to_vec());
}
