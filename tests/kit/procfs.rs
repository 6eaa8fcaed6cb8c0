//! Finds a world's processes. Where there is no `/proc`, it finds none.

use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rustix::process::Pid;

#[derive(Debug)]
pub struct Found {
    pub id: Pid,
    pub parent: Option<Pid>,
    pub line: String,
}

/// The live processes whose arguments, environment or working folder name `folder`.
pub fn mentioning(folder: &Path) -> Vec<Found> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| inspect(&entry.path(), &folder.to_string_lossy())).collect()
}

fn inspect(process: &Path, marker: &str) -> Option<Found> {
    let id = Pid::from_raw(process.file_name()?.to_str()?.parse().ok()?)?;
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).replace('\0', " ");
    let read = |name| fs::read(process.join(name)).map(text).unwrap_or_default();
    // A zombie has no working folder, and nor has another user's process, as far as this one can see.
    let folder = text(fs::read_link(process.join("cwd")).ok()?.into_os_string().into_vec());
    let line = read("cmdline");
    if !(folder.contains(marker) || line.contains(marker) || read("environ").contains(marker)) {
        return None;
    }
    let parent = read("stat").rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
    Some(Found { id, parent: Pid::from_raw(parent), line: line.trim_end().to_owned() })
}
