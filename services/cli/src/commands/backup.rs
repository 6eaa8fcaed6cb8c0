use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use withy_checkout::paths;

use crate::client;
use crate::error::{Error, Result};
use crate::terminal::{self, Tone};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Backup {
    /// The file to write, or `-` for standard output
    file: PathBuf,
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Restore {
    /// A file that `withy backup` wrote, or `-` for standard input
    file: PathBuf,
}

const EXAMPLES: &str = "\
Examples:
  withy backup withy.tar.gz     # with an administrator's token
  withy restore withy.tar.gz    # into an empty WITHY_HOME, before its coordinator starts

A backup has every repository's code and transcripts, so store it as securely as those.";

impl Backup {
    pub async fn execute(self) -> Result<()> {
        let failed = |error| Error::new(format!("cannot write {}: {error}", self.file.display()));
        let is_piped = self.file == Path::new("-");
        if is_piped && io::stdout().is_terminal() {
            return Err(Error::new("standard output is a terminal").hint("name a file"));
        }
        let mut chunks = client::connect(&paths::open_home(None)?).await?.backup().await?;
        // Write to a temporary file, so that an earlier backup of that name survives until this one is complete.
        let file = (!is_piped).then(|| {
            tempfile::NamedTempFile::new_in(paths::resolve(&self.file).with_file_name(""))
        });
        let mut file = file.transpose().map_err(failed)?;
        while let Some(chunk) = chunks.next().await? {
            file.as_mut()
                .map_or_else(|| io::stdout().write_all(&chunk), |it| it.write_all(&chunk))
                .map_err(failed)?;
        }
        let Some(file) = file else { return io::stdout().flush().map_err(failed) };
        file.as_file().sync_all().map_err(failed)?;
        file.persist(&self.file).map_err(|error| failed(error.error))?;
        terminal::note_line(Tone::Plain, &format!("Wrote {}.", self.file.display()));
        Ok(())
    }
}

impl Restore {
    pub async fn execute(self) -> Result<()> {
        let home = paths::open_home(None)?;
        let restored = async {
            let backup: Box<dyn Read + Send> = if self.file == Path::new("-") {
                Box::new(io::stdin())
            } else {
                Box::new(File::open(&self.file)?)
            };
            withy_coordinator::restore(&home, backup).await
        };
        restored.await.map_err(|error| {
            let hint = match error.kind() {
                io::ErrorKind::AlreadyExists => {
                    "set WITHY_HOME to an empty folder, or use a new volume"
                }
                _ => "give a complete file written by `withy backup`",
            };
            Error::new(format!("cannot restore {}: {error}", self.file.display())).hint(hint)
        })?;
        terminal::show_line(&format!("Restored {}. Start its coordinator.", home.path().display()))
    }
}
