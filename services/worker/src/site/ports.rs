//! Gives each job ten ports of its own, so that two agents' test servers don't collide.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

const BLOCK: u16 = 10;

/// The blocks lie below 32768, where systems begin to hand out ports themselves.
const FIRST_PORT: u16 = 20_000;
const BLOCKS: u16 = 1200;

/// A block of ports, which no other job of this machine's workers gets while this value or its process lives.
pub struct Ports {
    pub first: u16,
    _lock: File,
}

impl Ports {
    pub fn reserve(folder: &Path, worktree: &Path) -> io::Result<Self> {
        let folder = folder.join("ports");
        fs::create_dir_all(&folder)?;
        // Workers of another `WITHY_HOME` don't share these locks, so each worktree starts its search at a different block.
        let mut hasher = DefaultHasher::new();
        worktree.hash(&mut hasher);
        let offset = (hasher.finish() % u64::from(BLOCKS)) as u16;
        for first in (0..BLOCKS).map(|block| FIRST_PORT + (offset + block) % BLOCKS * BLOCK) {
            let lock = File::create(folder.join(first.to_string()))?;
            if lock.try_lock().is_ok() && !(first..first + BLOCK).any(is_in_use) {
                return Ok(Self { first, _lock: lock });
            }
        }
        Err(io::Error::other(format!("no block of ten ports from {FIRST_PORT} up is free")))
    }

    pub fn in_use(&self) -> impl Iterator<Item = u16> {
        (self.first..self.first + BLOCK).filter(|&port| is_in_use(port))
    }
}

fn is_in_use(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
}
