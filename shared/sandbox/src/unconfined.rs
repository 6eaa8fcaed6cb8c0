//! An unconfined thread, which reads `/proc` and sends signals for a keeper without namespaces.
//!
//! The keeper's other threads need the monitor for that, but it must end its commands even when the monitor has died. Commands
//! are forked from a confined thread, and can't trace the keeper, so they can't use this one to escape.

use std::{
    io,
    sync::{
        OnceLock,
        mpsc::{SyncSender, sync_channel},
    },
    thread,
};

type Work = Box<dyn FnOnce() + Send>;

static THREAD: OnceLock<SyncSender<Work>> = OnceLock::new();

/// Must be called before the calling thread is confined.
pub(crate) fn start(drop_capabilities: fn() -> io::Result<()>) -> io::Result<()> {
    let (sender, works) = sync_channel::<Work>(0);
    thread::Builder::new().spawn(move || {
        // The thread needs no capabilities, and still works if dropping them fails.
        let _ = drop_capabilities();
        works.into_iter().for_each(|work| work());
    })?;
    THREAD.get_or_init(|| sender);
    Ok(())
}

/// Runs `look` on the unconfined thread, or on this one if the process has none.
pub(crate) fn run<T: Send + 'static>(look: impl FnOnce() -> T + Send + 'static) -> T {
    let Some(thread) = THREAD.get() else { return look() };
    let (sender, seen) = sync_channel(1);
    let _ = thread.send(Box::new(move || drop(sender.send(look()))));
    seen.recv().expect("the thread lasts as long as the process")
}
