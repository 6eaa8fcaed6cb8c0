//! The event log. Only this module and its children use sled.
//!
//! Every write survives a crash of the process. A write that anything depends on is synced, and survives a power cut too. Keys:
//!
//! - `r/RUN/` and a big-endian sequence number: one record;
//! - `i/REPOSITORY/`, a big-endian start time and `RUN`: the id of a run of that repository;
//! - `o/RUN`: the summary of a run that has stopped;
//! - `s/SERIES`: a series;
//! - `t/` and a name: what is kept of a schedule;
//! - `flushes`: see [`opening`].

mod dump;
mod opening;
mod rewrite;
mod series;
mod summary;

use std::path::{Path, PathBuf};
use std::thread;
use std::time::SystemTime;

use tokio::sync::{mpsc, oneshot, watch};
use withy_git::RepositoryId;
use withy_proto::v1;
use withy_run::{RunId, Spec};

use self::opening::FlushCount;
pub use self::summary::summarize;
use crate::machine::{Event, Run, Start};
use crate::wire::Invalid;
use crate::wire::record::{self, Record};

const MAX_WAITING_WRITES: usize = 256;

#[derive(Clone, Debug, thiserror::Error)]
pub enum JournalError {
    #[error("could not open the journal at {}: {cause}", path.display())]
    Open { path: PathBuf, cause: String },
    #[error(
        "the journal at {} has format {format}, which a newer withy wrote: upgrade, or set WITHY_HOME to another \
         folder",
        path.display()
    )]
    Newer { path: PathBuf, format: u32 },
    #[error(
        "the journal is damaged ({cause}), and has been set aside as {}. Its runs are no longer listed, but their \
         branches, commits and transcripts are kept. Run the command again to continue with a new journal",
        kept.display()
    )]
    SetAside { cause: String, kept: PathBuf },
    #[error(
        "the journal at {} has lost its latest records, to a power cut or to damage, so recent runs may be missing \
         or behind. Run the command again to continue with the rest",
        path.display()
    )]
    Shortened { path: PathBuf },
    #[error("could not use the journal: {0}")]
    Storage(String),
    #[error("the journal of run {run} can't be read: {cause}")]
    Unreadable { run: RunId, cause: Invalid },
}

#[derive(Clone)]
pub struct Journal {
    database: sled::Db,
    writes: mpsc::Sender<Write>,
    failure: watch::Sender<Option<JournalError>>,
}

/// Where one run's next records go.
pub struct Log {
    journal: Journal,
    run: RunId,
    length: u64,
}

/// A run as rebuilt from its records.
pub struct Replay {
    pub run: Run,
    pub log: Log,
    /// When its last record was made.
    pub last_at: SystemTime,
}

struct Write {
    batch: sled::Batch,
    is_synced: bool,
    done: oneshot::Sender<Result<(), JournalError>>,
}

impl Journal {
    /// Opens the journal, and starts the one thread that writes to it. It blocks.
    pub fn open(path: &Path) -> Result<Self, JournalError> {
        let failed = |cause: String| JournalError::Open { path: path.to_owned(), cause };
        let (database, flush_count) = opening::open(path)?;
        let (writes, waiting) = mpsc::channel(MAX_WAITING_WRITES);
        let writer = database.clone();
        let thread = thread::Builder::new().name("journal".to_owned());
        thread
            .spawn(move || write_in_batches(&writer, flush_count, waiting))
            .map_err(|error| failed(error.to_string()))?;
        Ok(Self { database, writes, failure: watch::Sender::new(None) })
    }

    /// Resolves once a write has failed. sled then refuses everything, until another process opens it.
    pub fn breakdown(&self) -> impl Future<Output = JournalError> + use<> {
        let sender = self.failure.clone();
        async move {
            let failure =
                sender.subscribe().wait_for(Option::is_some).await.map(|failure| failure.clone());
            failure.ok().flatten().expect("the sender is held, and the failure is set")
        }
    }

    /// Stores a run's first record and, in the same write, the series that the run joins.
    pub async fn begin(
        &self,
        start: &Start,
        series: Option<&v1::Series>,
        at: SystemTime,
    ) -> Result<Log, JournalError> {
        let run = &start.spec.id;
        let mut batch = sled::Batch::default();
        batch.insert(record_key(run, 0), record::encode_start(start, at));
        batch.insert(index_key(&start.spec, at), run.as_str());
        series.inspect(|it| series::add(&mut batch, it));
        self.write(batch).await?;
        Ok(Log { journal: self.clone(), run: run.clone(), length: 1 })
    }

    /// Rebuilds a run from its records, if there are any.
    pub async fn replay(&self, id: &RunId) -> Result<Option<Replay>, JournalError> {
        let replay = self.read_records(id.clone()).await;
        if let Err(JournalError::Unreadable { .. }) = replay {
            self.forget_summary(id).await?;
        }
        replay
    }

    async fn read_records(&self, id: RunId) -> Result<Option<Replay>, JournalError> {
        self.read(move |journal| {
            let unreadable = |cause| JournalError::Unreadable { run: id.clone(), cause };
            let mut replay: Option<Replay> = None;
            for (number, entry) in (0..).zip(journal.database.scan_prefix(format!("r/{id}/"))) {
                let (key, bytes) = entry.map_err(storage)?;
                if key != record_key(&id, number) {
                    return Err(unreadable(Invalid::new(format!("record {number} is missing"))));
                }
                let bad = |cause| unreadable(Invalid::new(format!("record {number}: {cause}")));
                match (record::decode(&bytes).map_err(bad)?, &mut replay) {
                    ((Record::Start(start), at), None) if start.spec.id == id => {
                        let log = Log { journal: journal.clone(), run: id.clone(), length: 1 };
                        replay = Some(Replay { run: Run::new(start, at), log, last_at: at });
                    }
                    ((Record::Event(event), at), Some(replay)) => {
                        replay.run.check_fit(&event).map_err(Invalid::new).map_err(bad)?;
                        replay.run.apply(&event, at);
                        replay.log.length += 1;
                        replay.last_at = at;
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
        self.write_as(batch, true).await
    }

    async fn write_as(&self, batch: sled::Batch, is_synced: bool) -> Result<(), JournalError> {
        let (done, is_done) = oneshot::channel();
        self.writes.send(Write { batch, is_synced, done }).await.map_err(storage)?;
        is_done
            .await
            .map_err(storage)?
            .inspect_err(|error| drop(self.failure.send_replace(Some(error.clone()))))
    }
}

impl Log {
    /// Stores all of the events or none. `run` is the state after them.
    pub async fn append(
        &mut self,
        events: &[Event],
        run: &Run,
        at: SystemTime,
    ) -> Result<(), JournalError> {
        if events.is_empty() {
            return Ok(());
        }
        let mut batch = sled::Batch::default();
        for (number, event) in (self.length..).zip(events) {
            batch.insert(record_key(&self.run, number), record::encode_event(event, at));
        }
        let length = self.length + events.len() as u64;
        summary::add(&mut batch, run, length);
        // These events only update counts, so they can wait for the next sync.
        let is_count = |event: &Event| {
            matches!(
                event,
                Event::Waiting(_)
                    | Event::Placed(_)
                    | Event::Replied(_)
                    | Event::Briefed { .. }
                    | Event::ToolDecided { .. }
            )
        };
        self.journal.write_as(batch, !events.iter().all(is_count)).await?;
        self.length = length;
        Ok(())
    }
}

/// One flush covers every write that was waiting.
fn write_in_batches(
    database: &sled::Db,
    mut flush_count: FlushCount,
    mut waiting: mpsc::Receiver<Write>,
) {
    let mut writes = Vec::new();
    while waiting.blocking_recv_many(&mut writes, MAX_WAITING_WRITES) > 0 {
        let is_synced = writes.iter().any(|write| write.is_synced);
        let (batches, replies): (Vec<_>, Vec<_>) =
            writes.drain(..).map(|it| (it.batch, it.done)).unzip();
        let applied = batches.into_iter().try_for_each(|batch| database.apply_batch(batch));
        let stored = applied.and_then(|()| flush_count.flush(database, is_synced)).map_err(storage);
        for reply in replies {
            let _ = reply.send(stored.clone());
        }
    }
}

fn index_key(spec: &Spec, started: SystemTime) -> Vec<u8> {
    let prefix = format!("i/{}/", spec.repository.id);
    let micros = record::micros(started);
    [prefix.as_bytes(), &micros.to_be_bytes(), spec.id.as_str().as_bytes()].concat()
}

fn record_key(run: &RunId, number: u64) -> Vec<u8> {
    [format!("r/{run}/").as_bytes(), &number.to_be_bytes()].concat()
}

fn storage(error: impl ToString) -> JournalError {
    JournalError::Storage(error.to_string())
}
