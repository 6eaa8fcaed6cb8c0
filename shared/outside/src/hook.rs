//! How a program's hook, inside the sandbox, asks its worker about a call.
//!
//! It sends a secret and a line break, then the hook's JSON, and closes its side. The answer is the hook's exit code
//! as one digit, and then its text.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown};
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use withy_system::timeout;

/// Holds `PORT:SECRET`.
const VARIABLE: &str = "WITHY_DOOR";
const MAX_BYTES: u64 = 16 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The exit code with which a hook blocks a call.
const BLOCK: u8 = 2;

pub struct HookListener {
    listener: TcpListener,
    pub port: u16,
}

/// A hook that waits for its answer. If this is dropped, it blocks the call.
pub(crate) struct Caller(TcpStream);

impl HookListener {
    pub async fn open() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok(Self { port: listener.local_addr()?.port(), listener })
    }

    pub(crate) fn variable(&self, secret: &str) -> (String, String) {
        (VARIABLE.to_owned(), format!("{}:{secret}", self.port))
    }

    pub(crate) async fn caller(&self) -> Option<Caller> {
        self.listener.accept().await.ok().map(|(stream, _)| Caller(stream))
    }
}

impl Caller {
    /// Reads the hook's request. `None` if it lacks the secret, as one from another user's process would.
    pub async fn hear(mut self, secret: String) -> Option<(Self, Value)> {
        let mut bytes = Vec::new();
        timeout(TIME_LIMIT, (&mut self.0).take(MAX_BYTES).read_to_end(&mut bytes))
            .await
            .ok()?
            .ok()?;
        let said = bytes.strip_prefix(secret.as_bytes())?.strip_prefix(b"\n")?;
        Some((self, serde_json::from_slice(said).ok()?))
    }

    /// An error blocks the call, and is what the agent is told.
    pub async fn answer(mut self, answer: Result<String, String>) {
        let text = answer.map_or_else(|why| format!("{BLOCK}{why}"), |output| format!("0{output}"));
        let _ = timeout(TIME_LIMIT, self.0.write_all(text.as_bytes())).await;
    }
}

/// The `main` of a hook's process. Any failure returns the blocking exit code, since another code would let the call pass.
pub fn run_hook() -> u8 {
    let answer = ask().unwrap_or_default();
    if answer
        .strip_prefix('0')
        .is_some_and(|output| write!(io::stdout(), "{output}").and(io::stdout().flush()).is_ok())
    {
        return 0;
    }
    let why = answer.get(1..).unwrap_or("withy could not be asked about this call.");
    let _ = io::stderr().write_all(why.as_bytes());
    BLOCK
}

fn ask() -> Option<String> {
    let address = std::env::var(VARIABLE).ok()?;
    let (port, secret) = address.split_once(':')?;
    let mut stream =
        std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().ok()?)).ok()?;
    io::copy(&mut Read::chain(format!("{secret}\n").as_bytes(), io::stdin()), &mut stream).ok()?;
    stream.shutdown(Shutdown::Write).ok()?;
    io::read_to_string(stream).ok()
}
