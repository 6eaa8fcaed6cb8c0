//! Backs up the state folder while runs continue, and restores a backup.
//!
//! The journal is read first. Transcripts and stores only grow, so the backup has everything that its records refer to.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::{Stream, StreamExt, stream};
use tar::{Archive, Builder, Header};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use withy_proto::CHUNK_BYTES;
use withy_system::blocking;

use crate::Home;
use crate::journal::Journal;

/// The folder of an archive that has the journal's pieces. Another format would get another name.
const RECORDS: &str = "withy-records-1";
/// The parts of the state folder, in the order in which they are backed up and restored.
const PARTS: [&str; 4] = ["tokens.json", "memory", "runs", "stores"];

struct Pipe(mpsc::Sender<io::Result<Vec<u8>>>);

pub fn write(home: Home, journal: Journal) -> impl Stream<Item = io::Result<Vec<u8>>> {
    let (sender, pieces) = mpsc::channel(4);
    let writing = blocking(move || {
        let pipe = BufWriter::with_capacity(CHUNK_BYTES, Pipe(sender.clone()));
        if let Err(error) = pack(home.path(), &journal, pipe) {
            let _ = sender.blocking_send(Err(error));
        }
    });
    stream::select(ReceiverStream::new(pieces), stream::once(writing).filter_map(async |()| None))
}

/// Restores into an empty state folder. An incomplete backup leaves the folder empty.
pub async fn restore(home: &Home, backup: impl Read + Send + 'static) -> io::Result<()> {
    let top = home.path();
    let is_used =
        |path: &Path| path.is_file() || path.read_dir().is_ok_and(|mut it| it.next().is_some());
    if let Some(used) =
        PARTS.iter().map(|it| top.join(it)).chain([home.journal()]).find(|it| is_used(it))
    {
        let cause =
            format!("{} already holds data, and a restore never overwrites it", used.display());
        return Err(io::Error::new(ErrorKind::AlreadyExists, cause));
    }
    let stage = tempfile::tempdir_in(top)?;
    let folder = stage.path().to_owned();
    blocking(move || {
        let mut archive = Archive::new(GzDecoder::new(backup));
        archive.unpack(folder)?;
        // Read to the end, where gzip's checksum is.
        io::copy(&mut archive.into_inner(), &mut io::sink())
    })
    .await?;
    let records = stage.path().join(RECORDS).read_dir();
    let records =
        records.map_err(|_| io::Error::other("it is not a backup from this version of withy"))?;
    for part in PARTS.into_iter().filter(|it| stage.path().join(it).exists()) {
        fs::rename(stage.path().join(part), top.join(part))?;
    }
    home.make_folders().map_err(io::Error::other)?;
    let journal = Journal::open(&home.journal()).map_err(io::Error::other)?;
    for piece in records {
        journal.load(&fs::read(piece?.path())?).await.map_err(io::Error::other)?;
    }
    journal.sync().await.map_err(io::Error::other)
}

fn pack(home: &Path, journal: &Journal, to: impl Write) -> io::Result<()> {
    let mut archive = Builder::new(GzEncoder::new(to, Compression::fast()));
    let mut count = 0;
    journal.dump(|piece| {
        count += 1;
        let mut header = Header::new_gnu();
        header.set_mode(0o600);
        header.set_size(piece.len() as u64);
        archive.append_data(&mut header, format!("{RECORDS}/{count}"), &*piece)
    })?;
    PARTS.iter().try_for_each(|part| add(&mut archive, home, Path::new(part)))?;
    archive.into_inner()?.finish()?.flush()
}

/// Adds a file or a folder. Anything deleted since it was listed is skipped.
fn add(archive: &mut Builder<impl Write>, home: &Path, name: &Path) -> io::Result<()> {
    let path = home.join(name);
    let added = path.symlink_metadata().and_then(|metadata| {
        let mut header = Header::new_gnu();
        header.set_metadata(&metadata);
        if metadata.is_dir() {
            let mut names = Vec::from_iter(path.read_dir()?.flatten().map(|it| it.file_name()));
            // Copy `objects` last, so that no copied ref names an object that is missing from the backup.
            names.sort_by_key(|it| it == "objects");
            header.set_size(0);
            archive.append_data(&mut header, name, io::empty())?;
            names.iter().try_for_each(|it| add(archive, home, &name.join(it)))
        } else if !metadata.is_file() {
            Ok(())
        } else if name.iter().any(|it| it == "objects") {
            // Objects may be large and never change, so they are streamed.
            archive.append_data(&mut header, name, File::open(&path)?.take(metadata.len()))
        } else {
            let bytes = fs::read(&path)?;
            header.set_size(bytes.len() as u64);
            archive.append_data(&mut header, name, &*bytes)
        }
    });
    added.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.0.blocking_send(Ok(piece.to_vec())).map_err(|_| ErrorKind::BrokenPipe)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
