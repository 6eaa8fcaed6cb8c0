//! Workers that have dialled in by themselves, shared fairly between people, and then between each one's runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::time::timeout;
use withy_git::RepositoryId;
use withy_proto::{Pulse, v1};
use withy_run::RunId;
use withy_telemetry::{TraceId, metrics};

use super::{Order, Worker};
use crate::failure::{Failure, FailureClass};
use crate::team::{Caller, Tokens};
use crate::wire::job::WorkerStream;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// How long to wait before warning. A worker disconnects briefly between jobs, and all do just after a restart.
const QUIET_ABSENCE: Duration = Duration::from_secs(3);

pub struct Pool {
    /// How long a job waits while no worker that could take it is connected, busy or not.
    patience: Duration,
    tokens: Arc<Tokens>,
    state: Mutex<State>,
}

/// What a worker says of itself, and what its token allows.
pub struct Member {
    pub name: String,
    pub version: String,
    pub labels: Vec<String>,
    pub warm: Vec<RepositoryId>,
    pub token: Caller,
}

/// A worker's place in the pool, or a job's in the queue, until this is dropped.
pub struct PoolEntry {
    pool: Arc<Pool>,
    number: u64,
}

/// Hands a worker to the lease that waits for it.
type Handoff = oneshot::Sender<(PoolEntry, WorkerStream)>;

#[derive(Default)]
struct State {
    /// One counter numbers workers, jobs and turns, so a lower number is always older.
    clock: u64,
    workers: BTreeMap<u64, (Member, WorkerState)>,
    queue: BTreeMap<u64, (Need, Handoff)>,
    /// When each run that still has a job waiting last got a worker.
    last_turn: HashMap<RunId, u64>,
    /// The same for each owner.
    owners_turn: HashMap<String, u64>,
}

enum WorkerState {
    Idle(oneshot::Sender<Handoff>),
    Busy(Box<Need>, Instant),
}

#[derive(Clone)]
struct Need {
    run: RunId,
    trace_id: TraceId,
    repository: RepositoryId,
    label: Option<String>,
    owner: String,
    shown: v1::FleetJob,
}

impl Pool {
    pub fn new(patience: Duration, tokens: Arc<Tokens>) -> Self {
        Self { patience, tokens, state: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.lock().workers.is_empty()
    }

    pub fn workers(&self) -> Vec<v1::FleetWorker> {
        let shown = |(member, state): &(Member, WorkerState)| v1::FleetWorker {
            name: member.name.clone(),
            version: member.version.clone(),
            labels: member.labels.clone(),
            job: match state {
                WorkerState::Idle(_) => None,
                WorkerState::Busy(need, since) => {
                    Some(v1::FleetJob { seconds: since.elapsed().as_secs(), ..need.shown.clone() })
                }
            },
        };
        self.lock().workers.values().map(shown).collect()
    }

    /// Keeps a worker until a lease takes it, or it goes away.
    pub async fn keep(self: Arc<Self>, member: Member, mut stream: WorkerStream, pulse: Pulse) {
        let (offer, offered) = oneshot::channel();
        let _idle = metrics::idle_worker();
        let entry = self.entry(|state, number| {
            drop(state.workers.insert(number, (member, WorkerState::Idle(offer))))
        });
        tokio::select! {
            Ok(handoff) = offered => drop(handoff.send((entry, stream))),
            () = stream.idle(pulse) => {}
        }
    }

    pub(super) async fn take(
        self: &Arc<Self>,
        order: &Order<'_>,
        worker: &mut Worker,
    ) -> Result<WorkerStream, Failure> {
        let need = Need {
            run: order.spec.id.clone(),
            trace_id: order.trace_id,
            repository: order.repository().clone(),
            label: order.label.map(str::to_owned),
            owner: order.shown().owner,
            shown: order.shown(),
        };
        // Each poll adds its interval, so time in which this process was suspended does not count.
        let mut absence = Duration::ZERO;
        // A worker can go away just as it is chosen.
        loop {
            let (handoff, mut arrival) = oneshot::channel();
            let _place = self
                .entry(|state, number| drop(state.queue.insert(number, (need.clone(), handoff))));
            let arrived = loop {
                if let Ok(arrived) = timeout(LOOK_INTERVAL, &mut arrival).await {
                    break arrived;
                }
                absence += LOOK_INTERVAL;
                if self.lock().workers.values().any(|(member, _)| member.meets(&need)) {
                    absence = Duration::ZERO;
                } else if absence >= self.patience {
                    return Err(FailureClass::Unplaced.because(need.unmet()));
                } else if absence >= QUIET_ABSENCE {
                    (order.warn)(format!("a job is waiting, since {}", need.unmet()));
                }
            };
            if let Ok((entry, stream)) = arrived {
                *worker = Worker::PoolEntry(entry);
                return Ok(stream);
            }
        }
    }

    fn entry(self: &Arc<Self>, enter: impl FnOnce(&mut State, u64)) -> PoolEntry {
        let mut state = self.lock();
        let number = state.tick();
        enter(&mut state, number);
        self.match_all(&mut state);
        PoolEntry { pool: self.clone(), number }
    }

    fn match_all(&self, state: &mut State) {
        let is_shared = self.tokens.is_shared();
        while let Some((job, worker)) = state.next_match(is_shared) {
            state.assign(job, worker);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// The owner with the fewest workers goes first, then the one who has waited longest for a turn, and likewise among their
    /// runs. The job gets a warm worker if there is one, and of those the one with the fewest labels.
    fn next_match(&self, is_shared: bool) -> Option<(u64, u64)> {
        let (mut of_run, mut of_owner) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
        let mut idle = Vec::new();
        for (number, (member, worker_state)) in &self.workers {
            match worker_state {
                WorkerState::Busy(need, _) => {
                    *of_run.entry(&need.run).or_default() += 1;
                    *of_owner.entry(&need.owner).or_default() += 1;
                }
                WorkerState::Idle(_) => idle.push((*number, member)),
            }
        }
        let jobs = self.queue.iter().filter(|(_, (need, _))| {
            idle.iter().any(|(_, member)| member.meets(need))
                && !(is_shared && self.would_hold_all(need))
        });
        let (job, (need, _)) = jobs.min_by_key(|(_, (Need { owner, run, .. }, _))| {
            (
                of_owner.get(owner),
                self.owners_turn.get(owner),
                of_run.get(run),
                self.last_turn.get(run),
            )
        })?;
        let able = idle.iter().filter(|(_, member)| member.meets(need));
        let (worker, _) = able.min_by_key(|(_, member)| {
            (!member.warm.contains(&need.repository), member.labels.len())
        })?;
        Some((*job, *worker))
    }

    /// Whether one more worker would give the job's owner all that could do the job, if there are two or more.
    fn would_hold_all(&self, need: &Need) -> bool {
        let able = self.workers.values().filter(|(member, _)| member.meets(need));
        let (own, others): (Vec<_>, Vec<_>) = able.partition(
            |(_, state)| matches!(state, WorkerState::Busy(it, _) if it.owner == need.owner),
        );
        !own.is_empty() && others.len() == 1
    }

    fn assign(&mut self, job: u64, worker: u64) {
        let (need, handoff) = self.queue.remove(&job).expect("the job was just found");
        let (member, worker_state) =
            self.workers.get_mut(&worker).expect("the worker was just found");
        let Member { name: worker, version, token: Caller { name: token, .. }, .. } = &*member;
        tracing::info!(run = %need.run, trace_id = %need.trace_id, worker, version, token, "a worker was chosen");
        if let WorkerState::Idle(offer) =
            std::mem::replace(worker_state, WorkerState::Busy(need.clone().into(), Instant::now()))
        {
            let _ = offer.send(handoff);
        }
        let turn = self.tick();
        self.last_turn.retain(|run, _| self.queue.values().any(|(need, _)| need.run == *run));
        self.last_turn.insert(need.run, turn);
        self.owners_turn.insert(need.owner, turn);
    }
}

impl Member {
    fn meets(&self, need: &Need) -> bool {
        self.token.may_see(&need.repository)
            && need.label.as_ref().is_none_or(|label| self.labels.contains(label))
    }
}

impl Need {
    fn unmet(&self) -> String {
        let label = self
            .label
            .as_ref()
            .map(|label| format!(" with the label `{label}`"))
            .unwrap_or_default();
        format!("no worker{label} is connected for this repository")
    }
}

impl Drop for PoolEntry {
    fn drop(&mut self) {
        let mut state = self.pool.lock();
        state.workers.remove(&self.number);
        state.queue.remove(&self.number);
        // Its owner may now have the worker that was kept for others.
        self.pool.match_all(&mut state);
    }
}
