//! A run that has a driver, as the rest of the coordinator sees it.

use std::sync::Arc;

use tokio::sync::{RwLock, mpsc, oneshot, watch};
use withy_run::Pause;

use super::Submission;
use crate::machine::{Input, Run};

/// How a driver ended: `Ok` if its run stopped and that was stored, or else why it could not continue.
type End = Result<(), String>;

pub struct Driven {
    pub run: Arc<RwLock<Run>>,
    inputs: mpsc::Sender<Submission>,
    pause: watch::Sender<Option<Pause>>,
    /// Notifies on every change to the run, and holds the `End` once the driver has finished.
    progress: watch::Sender<Option<End>>,
    /// Has a receiver for each viewer that shows requests to a person.
    attendants: watch::Sender<()>,
}

/// Tells viewers that the driver has finished, even if it panics.
pub(super) struct Finishing {
    driven: Arc<Driven>,
    end: End,
}

impl Driven {
    pub(super) fn new(run: Run, inputs: mpsc::Sender<Submission>) -> Self {
        Self {
            run: Arc::new(RwLock::new(run)),
            inputs,
            pause: watch::Sender::new(None),
            progress: watch::Sender::new(None),
            attendants: watch::Sender::new(()),
        }
    }

    /// Gives the machine a client's input. Returns whether it had any effect, in which case its events are stored.
    pub async fn offer(&self, input: Input) -> bool {
        let (stored, had_effect) = oneshot::channel();
        self.inputs.send((input, Some(stored))).await.is_ok() && had_effect.await == Ok(true)
    }

    /// Asks the run to pause. If asked more than once, the first reason is kept.
    pub fn pause(&self, pause: Pause) {
        self.pause.send_modify(|asked| _ = asked.get_or_insert(pause));
    }

    /// Pauses the run because its coordinator is stopping.
    pub fn stop_with_coordinator(&self) {
        self.pause(Pause::CoordinatorStopped);
    }

    pub fn is_stopped_with_coordinator(&self) -> bool {
        *self.pause.borrow() == Some(Pause::CoordinatorStopped)
    }

    /// The run counts as attended for as long as the returned receiver is kept.
    pub fn attend(&self) -> watch::Receiver<()> {
        self.attendants.subscribe()
    }

    pub(super) fn is_attended(&self) -> bool {
        self.attendants.receiver_count() > 0
    }

    /// Wakes on every change. It never holds the driver up: a slow viewer only sees fewer steps.
    pub fn changes(&self) -> watch::Receiver<Option<End>> {
        self.progress.subscribe()
    }

    /// How the driver ended, once it has.
    pub fn end(&self) -> Option<End> {
        self.progress.borrow().clone()
    }

    pub async fn finished(&self) {
        let _ = self.changes().wait_for(Option::is_some).await;
    }

    /// Resolves once the run is on its way to stopping.
    pub async fn winding_down(&self) {
        tokio::select! {
            _ = self.pause_asked() => {}
            () = self.finished() => {}
        }
    }

    pub(super) async fn pause_asked(&self) -> Pause {
        let asked =
            self.pause.subscribe().wait_for(Option::is_some).await.map(|pause| pause.clone());
        asked.ok().flatten().expect("the sender is in `self`, and the reason is set")
    }

    pub(super) fn announce_change(&self) {
        self.progress.send_modify(|_| {});
    }

    pub(super) fn finishing(self: &Arc<Self>) -> Finishing {
        Finishing { driven: self.clone(), end: Err("a bug in withy stopped the run".to_owned()) }
    }
}

impl Finishing {
    pub(super) fn with(mut self, end: End) {
        self.end = end;
    }
}

impl Drop for Finishing {
    fn drop(&mut self) {
        self.driven.progress.send_replace(Some(self.end.clone()));
    }
}
