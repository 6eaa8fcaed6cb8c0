//! Runs long reads off the async threads, in a way that can be stopped.

use std::{
    io::{self, Read},
    pin::pin,
    time::Duration,
};

use tokio_util::sync::CancellationToken;

use crate::error::ToolError;

pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Tells blocking work when to give up.
pub(crate) struct Stop {
    cancel: CancellationToken,
}

/// Runs `work`, which is told to stop on `cancel`, at the time limit, or if this is dropped.
pub(crate) async fn run<T: Send + 'static>(
    cancel: &CancellationToken,
    work: impl FnOnce(&Stop) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let stop = Stop { cancel: cancel.child_token() };
    let stopper = stop.cancel.clone().drop_guard();
    let mut working = pin!(tokio::task::spawn_blocking(move || work(&stop)));
    let result = match withy_system::timeout(TIME_LIMIT, &mut working).await {
        Ok(result) => result?,
        Err(_) => {
            drop(stopper);
            working.await?
        }
    };
    if cancel.is_cancelled() { Err(ToolError::Cancelled) } else { result }
}

impl Stop {
    pub(crate) fn is_due(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Makes a reader fail once it is time to stop, however large its file is.
    pub(crate) fn watch(&self, reader: impl Read) -> impl Read {
        Watched { reader, stop: self }
    }
}

struct Watched<'a, R> {
    reader: R,
    stop: &'a Stop,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stop.is_due() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.reader.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn cancel_stops_a_read_that_would_never_end() {
        let cancel = CancellationToken::new();
        let (started, start) = tokio::sync::oneshot::channel();
        let work = run(&cancel, |stop| {
            started.send(()).unwrap();
            Ok(io::copy(&mut stop.watch(io::repeat(0)), &mut io::sink()))
        });
        let (result, ()) = tokio::join!(work, async {
            start.await.unwrap();
            cancel.cancel();
        });
        assert!(matches!(result, Err(ToolError::Cancelled)));
    }
}
