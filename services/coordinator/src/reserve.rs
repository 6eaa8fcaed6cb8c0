//! Reserved disk space, so that a coordinator can still start, and free space, when the disk is full.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate};

use crate::Home;

const RESERVE_BYTES: usize = 4 << 20;
/// With less than this free, the reserve is not made again.
const PLENTY_BYTES: u64 = 16 << 20;

/// Deletes the reserve if the disk is nearly full, and creates it if there is plenty of room.
pub fn adjust(home: &Home) {
    let path = home.path().join("reserve");
    match withy_git::free_bytes(home.path()) {
        Some(free) if free < RESERVE_BYTES as u64 => drop(fs::remove_file(path)),
        Some(PLENTY_BYTES..) if !path.exists() => drop(make(&path)),
        _ => {}
    }
}

/// Falls back to writing the bytes, since not every file system supports `fallocate`.
fn make(path: &Path) -> io::Result<()> {
    let mut file = File::create(path)?;
    fallocate(&file, FallocateFlags::empty(), 0, RESERVE_BYTES as u64)
        .or_else(|_| file.write_all(&vec![1; RESERVE_BYTES]))
}
