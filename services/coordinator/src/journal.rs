//! The event log. This is the only module that uses sled.
//!
//! A flush survives the death of the process, but not a power cut. Keys:
//!
//! - `r/RUN/` and a big-endian sequence number: one record;
//! - `i/REPOSITORY/`, a big-endian start time and `RUN`: the id of a run of that repository.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use tokio::sync::{mpsc, oneshot};
use withy_git::RepositoryId;

use crate::machine::{Event, Run, Start};
use crate::spec::RunId;
use crate::wire::Invalid;
use crate::wire::record::{self, Record};

const CACHE_BYTES: u64 = 16 << 20;

/// sled's lock can outlive the process that held it for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

const MAX_WAITING_WRITES: usize = 256;

#[derive(Clone, Debug, thiserror::Error)]
pub enum JournalError {
    #[error("could not open the journal at {}: {cause}", path.display())]
    Open { path: PathBuf, cause: String },
    #[error("could not use the journal: {0}")]
    Storage(String),
    #[error("the journal of run {run} can't be read: {cause}")]
    Unreadable { run: RunId, cause: Invalid },
}

#[derive(Clone)]
pub struct Journal {
    database: sled::Db,
    writes: mpsc::Sender<Write>,
}

/// Where one run's next records go.
pub struct Log {
    journal: Journal,
    run: RunId,
    length: u64,
}

/// A run as its records leave it.
pub struct Replay {
    pub run: Run,
    pub log: Log,
    /// When its last record was made.
    pub last_at: SystemTime,
}

type Write = (sled::Batch, oneshot::Sender<Result<(), JournalError>>);

impl Journal {
    /// Opens the journal, and starts the one thread that writes to it. It blocks.
    pub fn open(path: &Path) -> Result<Self, JournalError> {
        let failed = |cause: String| JournalError::Open { path: path.to_owned(), cause };
        let config =
            sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let deadline = Instant::now() + LOCK_PATIENCE;
        let database = loop {
            match config.open() {
                Err(sled::Error::Io(error))
                    if error.kind() == io::ErrorKind::Other && Instant::now() < deadline =>
                {
                    thread::sleep(Duration::from_millis(10));
                }
                opened => break opened.map_err(|error| failed(error.to_string()))?,
            }
        };
        let (writes, waiting) = mpsc::channel(MAX_WAITING_WRITES);
        let writer = database.clone();
        let thread = thread::Builder::new().name("journal".to_owned());
        thread
            .spawn(move || write_in_batches(&writer, waiting))
            .map_err(|error| failed(error.to_string()))?;
        Ok(Self { database, writes })
    }

    /// Stores the beginning of a run.
    pub async fn begin(&self, start: &Start, at: SystemTime) -> Result<Log, JournalError> {
        let (run, repository) = (&start.spec.id, &start.spec.repository.id);
        let mut batch = sled::Batch::default();
        batch.insert(record_key(run, 0), record::encode_start(start, at));
        let micros = record::micros(at).to_be_bytes();
        batch.insert(
            [format!("i/{repository}/").as_bytes(), &micros, run.as_str().as_bytes()].concat(),
            run.as_str(),
        );
        self.write(batch).await?;
        Ok(Log { journal: self.clone(), run: run.clone(), length: 1 })
    }

    /// Rebuilds a run from its records, if there are any.
    pub async fn replay(&self, id: &RunId) -> Result<Option<Replay>, JournalError> {
        let id = id.clone();
        self.read(move |journal| {
            let unreadable = |cause| JournalError::Unreadable { run: id.clone(), cause };
            let mut replay: Option<Replay> = None;
            for bytes in journal.database.scan_prefix(format!("r/{id}/")).values() {
                match (record::decode(&bytes.map_err(storage)?).map_err(unreadable)?, &mut replay) {
                    ((Record::Start(start), at), None) => {
                        let log = Log { journal: journal.clone(), run: id.clone(), length: 1 };
                        replay = Some(Replay { run: Run::new(start, at), log, last_at: at });
                    }
                    ((Record::Event(event), at), Some(replay)) => {
                        replay.run.apply(&event, at);
                        (replay.log.length, replay.last_at) = (replay.log.length + 1, at);
                    }
                    _ => return Err(unreadable(Invalid::new("its records are out of order"))),
                }
            }
            Ok(replay)
        })
        .await
    }

    /// The runs of one repository, or of all, newest first.
    pub async fn runs(
        &self,
        repository: Option<&RepositoryId>,
    ) -> Result<Vec<RunId>, JournalError> {
        let prefix = repository.map_or("i/".to_owned(), |repository| format!("i/{repository}/"));
        self.read(move |journal| {
            let mut runs = Vec::new();
            for entry in journal.database.scan_prefix(prefix) {
                let (key, run) = entry.map_err(storage)?;
                let started = key.splitn(3, |byte| *byte == b'/').last().map(<[u8]>::to_vec);
                runs.extend(
                    String::from_utf8_lossy(&run).parse::<RunId>().map(|run| (started, run)),
                );
            }
            runs.sort_by(|(earlier, _), (later, _)| later.cmp(earlier));
            Ok(runs.into_iter().map(|(_, run)| run).collect())
        })
        .await
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Journal) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, JournalError> {
        let journal = self.clone();
        tokio::task::spawn_blocking(move || read(&journal)).await.map_err(storage)?
    }

    async fn write(&self, batch: sled::Batch) -> Result<(), JournalError> {
        let (done, is_done) = oneshot::channel();
        self.writes.send((batch, done)).await.map_err(storage)?;
        is_done.await.map_err(storage)?
    }
}

impl Log {
    /// Stores all of the events or none.
    pub async fn append(&mut self, events: &[Event], at: SystemTime) -> Result<(), JournalError> {
        if events.is_empty() {
            return Ok(());
        }
        let mut batch = sled::Batch::default();
        for (number, event) in (self.length..).zip(events) {
            batch.insert(record_key(&self.run, number), record::encode_event(event, at));
        }
        self.journal.write(batch).await?;
        self.length += events.len() as u64;
        Ok(())
    }
}

/// One flush covers every write that was waiting.
fn write_in_batches(database: &sled::Db, mut waiting: mpsc::Receiver<Write>) {
    let mut writes = Vec::new();
    while waiting.blocking_recv_many(&mut writes, MAX_WAITING_WRITES) > 0 {
        let (batches, replies): (Vec<_>, Vec<_>) = writes.drain(..).unzip();
        let applied = batches.into_iter().try_for_each(|batch| database.apply_batch(batch));
        let stored = applied.and_then(|()| database.flush()).map(drop).map_err(storage);
        for reply in replies {
            let _ = reply.send(stored.clone());
        }
    }
}

fn record_key(run: &RunId, number: u64) -> Vec<u8> {
    [format!("r/{run}/").as_bytes(), &number.to_be_bytes()].concat()
}

fn storage(error: impl ToString) -> JournalError {
    JournalError::Storage(error.to_string())
}
