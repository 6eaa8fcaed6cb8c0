//! Opens the journal's folder, and tells a sound one from one that is damaged or too new.
//!
//! sled drops whatever it can't read and opens all the same. So each flush stores its number in the
//! database, and once it is synced in a file beside it: a database that is behind that file has lost records.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::JournalError;

/// Raise it when the keys or the database change in a way that an older withy would misread.
const FORMAT: u32 = 1;
/// Holds the format, a space and the number of flushes. Every later format must start the file the same way.
const SEAL_FILE: &str = "format";
const FLUSHES_KEY: &str = "flushes";

const CACHE_BYTES: u64 = 16 << 20;

/// How long to wait for sled's lock, which can briefly outlive the process that held it.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// The count of flushes that is kept outside the database.
pub struct FlushCount {
    file: File,
    flushes: u64,
    folder: PathBuf,
    /// The files of the database that are written once, and have been synced.
    synced: HashSet<PathBuf>,
}

enum Fault {
    Newer(u32),
    Damaged(String),
    /// Its last records are gone, and the rest can be used.
    Shortened,
    /// An error that need not mean damage, such as a full disk.
    Other(String),
}

/// Opening a damaged journal fails once, so that somebody is told. The next call succeeds.
pub fn open(path: &Path) -> Result<(sled::Db, FlushCount), JournalError> {
    let fault = match inspect(path) {
        Ok(opened) => return Ok(opened),
        Err(fault) => fault,
    };
    let path = path.to_owned();
    Err(match fault {
        Fault::Newer(format) => JournalError::Newer { path, format },
        Fault::Shortened => JournalError::Shortened { path },
        Fault::Other(cause) => JournalError::Open { path, cause },
        Fault::Damaged(cause) => match set_aside(&path) {
            Ok(kept) => JournalError::SetAside { cause, kept },
            Err(error) => {
                let cause = format!("it is damaged ({cause}), and can't be set aside: {error}");
                JournalError::Open { path, cause }
            }
        },
    })
}

impl FlushCount {
    /// Flushes the database. With `is_synced`, also syncs it to disk and records the count in the file.
    pub fn flush(&mut self, database: &sled::Db, is_synced: bool) -> sled::Result<()> {
        self.flushes = self.flushes.saturating_add(1);
        database.insert(FLUSHES_KEY, &self.flushes.to_be_bytes())?;
        database.flush()?;
        if is_synced {
            self.sync()?;
            // The records are stored by now, and a count that lags behind is not taken for damage, so errors are ignored.
            let _ = self.write();
        }
        Ok(())
    }

    /// sled's own flush only hands its writes to the disk, and syncs none of the files that it keeps large values in.
    fn sync(&mut self) -> io::Result<()> {
        let blobs = self.folder.join("blobs");
        let files =
            fs::read_dir(&blobs)?.flatten().map(|it| it.path()).chain([self.folder.join("conf")]);
        let files: HashSet<_> = files.collect();
        let news = Vec::from_iter(files.difference(&self.synced));
        for path in news
            .iter()
            .copied()
            .chain([&blobs, &self.folder].into_iter().filter(|_| !news.is_empty()))
        {
            // sled may have deleted the file meanwhile.
            File::open(path).map_or(Ok(()), |file| file.sync_all())?;
        }
        self.synced = files;
        File::open(self.folder.join("db"))?.sync_data()
    }

    /// The line's length never changes, so one write replaces it whole.
    fn write(&self) -> io::Result<()> {
        self.file.write_all_at(format!("{FORMAT} {:020}\n", self.flushes).as_bytes(), 0)
    }
}

fn inspect(path: &Path) -> Result<(sled::Db, FlushCount), Fault> {
    let seal_path = path.join(SEAL_FILE);
    let expected = read_seal(&seal_path)?;
    let opened = panic::catch_unwind(AssertUnwindSafe(|| {
        let database = open_database(path)?;
        database.get(FLUSHES_KEY).map(|flushes| (database, flushes))
    }));
    let (database, flushes) =
        opened.map_err(|_| Fault::Damaged("its files are corrupt".to_owned()))??;
    let flushes = flushes.and_then(|bytes| bytes.as_ref().try_into().ok());
    let flushes = flushes.map_or(0, u64::from_be_bytes);
    if expected > 0 && database.is_empty() {
        return Err(Fault::Damaged("none of its records can be read".to_owned()));
    }
    let other = |error: io::Error| Fault::Other(error.to_string());
    let file = File::options().write(true).create(true).truncate(false).open(seal_path);
    let flush_count = FlushCount {
        file: file.map_err(other)?,
        flushes,
        folder: path.to_owned(),
        synced: HashSet::new(),
    };
    if flushes < expected {
        flush_count.write().map_err(other)?;
        return Err(Fault::Shortened);
    }
    Ok((database, flush_count))
}

/// How many flushes the database should have seen.
fn read_seal(path: &Path) -> Result<u64, Fault> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|error| Fault::Other(error.to_string()))?,
    };
    let text = String::from_utf8_lossy(&bytes);
    // A power cut can leave a new file empty, or full of zeros.
    let mut words = text.trim_matches('\0').split_whitespace();
    let Some(format) = words.next() else { return Ok(0) };
    match (format.parse(), words.next().map(str::parse)) {
        (Ok(format), _) if format > FORMAT => Err(Fault::Newer(format)),
        (Ok(FORMAT), Some(Ok(flushes))) => Ok(flushes),
        _ => Err(Fault::Damaged(format!("its file `{SEAL_FILE}` can't be read"))),
    }
}

fn open_database(path: &Path) -> sled::Result<sled::Db> {
    let config = sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match config.open() {
            Err(sled::Error::Io(error))
                if error.kind() == ErrorKind::Other && Instant::now() < deadline =>
            {
                thread::sleep(Duration::from_millis(10));
            }
            opened => return opened,
        }
    }
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let date = Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    let kept = path.with_added_extension(format!("damaged-{date}"));
    fs::rename(path, &kept).map(|()| kept)
}

impl From<sled::Error> for Fault {
    fn from(error: sled::Error) -> Self {
        let is_damage = match &error {
            sled::Error::Io(cause) => {
                matches!(cause.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData)
            }
            sled::Error::Unsupported(_) => false,
            _ => true,
        };
        if is_damage { Self::Damaged(error.to_string()) } else { Self::Other(error.to_string()) }
    }
}
