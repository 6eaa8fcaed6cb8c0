//! A folder whose files are changed atomically, by one process at a time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

const LOCK: &str = ".lock";
/// The write-ahead file of pending changes. After a crash, the next process to lock the folder completes them.
const INTENT: &str = ".intent.json";
const SCRATCH: &str = ".scratch";

/// New texts by path. `None` removes the file.
pub type Changes = BTreeMap<String, Option<String>>;

pub struct Folder {
    pub path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let lock = File::create(path.join(LOCK))?;
        lock.lock()?;
        let folder = Self { path: path.to_owned(), _lock: lock };
        if let Some(intent) = folder.read(INTENT)? {
            folder.carry_out(&serde_json::from_str(&intent)?)?;
        }
        Ok(folder)
    }

    pub fn read(&self, name: &str) -> io::Result<Option<String>> {
        let bytes = match fs::read(self.path.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        Ok(Some(decode(&bytes)))
    }

    /// The paths of the Markdown files in one of its folders.
    pub fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(self.path.join(folder)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        let names = entries.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
        let mut paths = Vec::from_iter(
            names
                .filter(|name| name.ends_with(".md") && !name.starts_with('.'))
                .map(|name| format!("{folder}/{name}")),
        );
        paths.sort();
        Ok(paths)
    }

    pub fn change(&self, changes: &Changes) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.put(INTENT, &serde_json::to_string(changes)?)?;
        self.carry_out(changes)
    }

    fn carry_out(&self, changes: &Changes) -> io::Result<()> {
        for (name, text) in changes {
            match text {
                Some(text) => self.put(name, text)?,
                None if self.path.join(name).exists() => fs::remove_file(self.path.join(name))?,
                None => {}
            }
        }
        fs::remove_file(self.path.join(INTENT))
    }

    fn put(&self, name: &str, text: &str) -> io::Result<()> {
        let scratch = self.path.join(SCRATCH);
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
        let mut file = File::create(&scratch)?;
        file.write_all(text.as_bytes())?;
        // Sync before the rename, or a power cut could leave an empty file under the old one's name.
        file.sync_data()?;
        fs::rename(scratch, path)
    }
}

/// Decodes text however an editor has saved it, and normalises its line endings.
pub fn decode(bytes: &[u8]) -> String {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    let text = if is_damaged { encoding_rs::WINDOWS_1252.decode(bytes).0 } else { text };
    text.replace("\r\n", "\n").replace('\r', "\n")
}
