//! Reads typed lines.

use std::io::{BufRead, IsTerminal, Read, stderr, stdin};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};

/// A terminal's own limit on a line.
const MAX_LINE_BYTES: usize = 4096;

static NEVER_ASKS: AtomicBool = AtomicBool::new(false);

/// Whether a person can be asked a question.
pub fn can_ask() -> bool {
    stdin().is_terminal() && stderr().is_terminal() && !NEVER_ASKS.load(Ordering::Relaxed)
}

/// Turns off prompts, for a command whose user is looking elsewhere and would never see one.
pub fn never_ask() {
    NEVER_ASKS.store(true, Ordering::Relaxed);
}

/// Drops what has been typed so far, which can't be an answer to a question that is yet to be shown.
pub fn discard() {
    if is_ours() {
        let _ = tcflush(stdin(), QueueSelector::IFlush);
    }
}

/// Waits for a line, and gives it trimmed and in lower case. Gives nothing at the end of the input.
pub fn answer() -> Option<String> {
    let mut answer = String::new();
    let read = stdin().lock().take(MAX_LINE_BYTES as u64).read_line(&mut answer);
    super::note(super::Page::end);
    read.is_ok_and(|length| length > 0).then(|| answer.trim().to_lowercase())
}

/// The next whole line, if there is one. It never blocks, so that a question can be withdrawn.
pub fn line() -> Option<String> {
    if !is_ours() || rustix::io::ioctl_fionread(stdin()).ok()? == 0 {
        return None;
    }
    let mut bytes = [0; MAX_LINE_BYTES];
    let length = rustix::io::read(stdin(), &mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
}

/// Whether this process is in the foreground. A background job that touches its terminal's input is stopped.
fn is_ours() -> bool {
    tcgetpgrp(stdin()).ok().is_none_or(|group| group == rustix::process::getpgrp())
}
