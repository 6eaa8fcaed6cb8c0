//! The only operations that change records already in the journal.

use std::sync::Arc;

use withy_git::RepositoryId;
use withy_run::{RunId, Spec};

use super::{Journal, JournalError, record_key, storage, summary};
use crate::machine::Start;
use crate::wire::record::{self, Record};

impl Journal {
    /// Removes all of a run's records or none.
    pub async fn remove(&self, id: &RunId, repository: &RepositoryId) -> Result<(), JournalError> {
        let id = id.clone();
        let repository = repository.clone();
        let batch = self.read(move |journal| {
            let mut batch = journal.unlist(&id, &repository)?;
            for key in journal.database.scan_prefix(format!("r/{id}/")).keys() {
                batch.remove(key.map_err(storage)?);
            }
            Ok(batch)
        });
        self.write(batch.await?).await
    }

    /// Moves a run from the repository `from` to the one that `spec` names.
    pub async fn relocate(&self, from: &RepositoryId, spec: Arc<Spec>) -> Result<(), JournalError> {
        let from = from.clone();
        let batch = self.read(move |journal| {
            let key = record_key(&spec.id, 0);
            let bytes = journal.database.get(&key).map_err(storage)?.unwrap_or_default();
            let Ok((Record::Start(start), at)) = record::decode(&bytes) else {
                return Err(storage(format!("run {} has no first record", spec.id)));
            };
            let mut batch = journal.unlist(&spec.id, &from)?;
            batch.insert(super::index_key(&spec, at), spec.id.as_str());
            batch.insert(key, record::encode_start(&Start { spec, ..start }, at));
            Ok(batch)
        });
        self.write(batch.await?).await
    }

    /// A batch that takes a run off a repository's list, and drops its summary.
    fn unlist(&self, id: &RunId, repository: &RepositoryId) -> Result<sled::Batch, JournalError> {
        let mut batch = sled::Batch::default();
        summary::remove(&mut batch, id);
        for entry in self.database.scan_prefix(format!("i/{repository}/")) {
            let (key, run) = entry.map_err(storage)?;
            if run == id.as_str() {
                batch.remove(key);
            }
        }
        Ok(batch)
    }
}
