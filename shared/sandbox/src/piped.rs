//! Runs a command whose input and output are streamed while it runs.
//!
//! Its input and output are named pipes in the commands' temporary folder. So it is an ordinary command to the keeper, which
//! confines it and ends it like any other, and a reader that falls behind slows it down.

use std::{ffi::CString, io, os::unix::ffi::OsStrExt, path::Path};

use rustix::fs::{Mode, OFlags};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio_util::sync::CancellationToken;

use crate::{Command, Output, Sandbox, SandboxError};

/// Redirects output to the pipe, which is under `/tmp` with namespaces. No newline, so the script keeps its line numbers.
const PLUMBING: &str = concat!(
    r#"[ -d "$WITHY_PIPES" ] || WITHY_PIPES=/tmp/${WITHY_PIPES##*/}; "#,
    r#"exec >"$WITHY_PIPES/out" || exit; "#,
);
const PIPED_INPUT: &str = r#"exec <"$WITHY_PIPES/in" || exit; "#;

/// A command's standard input and output. Its shell can't begin if the input is dropped at once.
pub struct Pipes {
    pub input: Sender,
    pub output: Receiver,
}

impl Sandbox {
    /// As [`Sandbox::run`], with pipes to the command. It runs while the future is polled, whose output is its standard error. A
    /// command with a [`Command::input`] reads that instead of its pipe.
    pub fn piped(
        &self,
        mut command: Command,
        cancel: CancellationToken,
    ) -> Result<(Pipes, impl Future<Output = Result<Output, SandboxError>> + use<>), SandboxError>
    {
        let folder = tempfile::tempdir_in(self.temporary()).map_err(SandboxError::Follow)?;
        let (held_input, input) = pipe(&folder.path().join("in")).map_err(SandboxError::Follow)?;
        let (output, held_output) =
            pipe(&folder.path().join("out")).map_err(SandboxError::Follow)?;
        let piped_input = if command.input.is_none() { PIPED_INPUT } else { "" };
        command.script.insert_str(0, &format!("{PLUMBING}{piped_input}unset WITHY_PIPES; "));
        command.env.push(("WITHY_PIPES".into(), folder.path().to_string_lossy().into_owned()));
        let sandbox = self.clone();
        let run = async move {
            // Hold the other ends open, or the pipes would seem closed until the shell had opened them.
            let _held = (held_input, held_output, folder);
            sandbox.run(command, &cancel).await
        };
        Ok((Pipes { input, output }, run))
    }
}

/// Both ends of a new named pipe. Whatever a command may have put in its place is refused.
fn pipe(path: &Path) -> io::Result<(Receiver, Sender)> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the name is a C string that outlives the call. rustix has no such call for a Mac.
    #[allow(unsafe_code)]
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let safely = OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let open = |way| rustix::fs::open(path, safely | way, Mode::empty());
    Ok((
        Receiver::from_owned_fd(open(OFlags::RDONLY)?)?,
        Sender::from_owned_fd(open(OFlags::WRONLY)?)?,
    ))
}
