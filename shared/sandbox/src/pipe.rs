//! The pipes of a command's output and input.

use std::{future::pending, io, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe::{Receiver, Sender},
    time::timeout,
};

use crate::capture::Capture;

/// How long a helper of the shell, such as `tee`, has to finish printing.
const DRAIN: Duration = Duration::from_millis(50);
const CHUNK: usize = 64 * 1024;
/// The most that an ordinary user can make a pipe hold.
const PIPE_CAPACITY: usize = 1024 * 1024;

pub(crate) struct Pipe {
    /// `None` once every writer has closed it.
    reader: Option<Receiver>,
    buffer: Vec<u8>,
    capture: Capture,
}

impl Pipe {
    pub(crate) fn open(max_output: usize) -> io::Result<(Pipe, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let reader = Some(Receiver::from_owned_fd(reader.into())?);
        Ok((Pipe { reader, buffer: vec![0; CHUNK], capture: Capture::new(max_output) }, writer))
    }

    /// A pipe that nothing writes to.
    pub(crate) fn closed() -> Pipe {
        Pipe { reader: None, buffer: Vec::new(), capture: Capture::new(0) }
    }

    /// Keeps reading until `work` is done, so that no writer is blocked meanwhile.
    pub(crate) async fn read_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let read = async {
            self.read_to_end().await;
            pending().await
        };
        tokio::select! {
            biased;
            done = work => done,
            never = read => never,
        }
    }

    /// Returns the output, and the pipe too if a background process still holds it.
    pub(crate) async fn drain(mut self) -> (String, Option<Receiver>) {
        let _ = timeout(DRAIN, self.read_to_end()).await;
        // On a busy machine the time can pass with the shell's own output still unread.
        if let Some(reader) = &self.reader {
            for _ in 0..PIPE_CAPACITY / CHUNK {
                let Ok(count @ 1..) = rustix::io::read(reader, &mut self.buffer[..]) else { break };
                self.capture.push(&self.buffer[..count]);
            }
        }
        (self.capture.into_text(), self.reader)
    }

    async fn read_to_end(&mut self) {
        while let Some(reader) = &mut self.reader {
            match reader.read(&mut self.buffer).await {
                Ok(0) | Err(_) => self.reader = None,
                Ok(count) => self.capture.push(&self.buffer[..count]),
            }
        }
    }
}

/// Discards background processes' output. A full pipe would block them, and a closed one would kill them.
pub(crate) async fn discard(mut reader: Receiver) {
    let _ = tokio::io::copy(&mut reader, &mut tokio::io::sink()).await;
}

/// Writes a command's input and closes it. It never returns, as the command may well go on.
pub(crate) async fn feed<T>(input: Option<(Sender, &str)>) -> T {
    if let Some((mut pipe, text)) = input {
        // A command need not read its input.
        let _ = pipe.write_all(text.as_bytes()).await;
    }
    pending().await
}
