//! A job's own System V shared memory, semaphores and queues. PostgreSQL, for one, can't start without them.
//!
//! The monitor creates each as `IPC_PRIVATE` and tracks the job's keys itself, so a key never finds another program's object.

#![allow(unsafe_code, non_upper_case_globals)]

use std::{collections::BTreeMap, io};

use libc::{
    IPC_CREAT, IPC_EXCL, IPC_PRIVATE, IPC_RMID, SYS_msgctl, SYS_msgget, SYS_msgrcv, SYS_msgsnd,
    SYS_semctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_shmat, SYS_shmctl, SYS_shmget, c_int,
    c_long,
};
use rustix::io::Errno;

use super::call::{Call, Reply};
use crate::linux::checked;

#[rustfmt::skip]
pub(in crate::linux) const CALLS: &[c_long] = &[
    SYS_shmget, SYS_shmat, SYS_shmctl,
    SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Memory,
    Semaphores,
    Queue,
}

/// Maps the kind and id of each of the job's objects to its key.
#[derive(Default)]
pub(super) struct SystemV(BTreeMap<(Kind, c_int), c_int>);

impl SystemV {
    pub(super) fn answer(&mut self, call: &Call) -> io::Result<Reply> {
        let [first, second, third, ..] = call.arguments;
        let kind = match call.number {
            SYS_shmget | SYS_shmat | SYS_shmctl => Kind::Memory,
            SYS_semget | SYS_semop | SYS_semtimedop | SYS_semctl => Kind::Semaphores,
            _ => Kind::Queue,
        };
        let id = first as c_int;
        let is_removal = match call.number {
            SYS_shmget | SYS_semget => return self.get(kind, id, second, third as c_int),
            SYS_msgget => return self.get(kind, id, 0, second as c_int),
            SYS_shmctl | SYS_msgctl => second as c_int == IPC_RMID,
            SYS_semctl => third as c_int == IPC_RMID,
            _ => false,
        };
        if !self.0.contains_key(&(kind, id)) {
            return Err(Errno::INVAL.into());
        }
        if is_removal {
            self.0.remove(&(kind, id));
        }
        // The id is in a register, which the job can't change now.
        Ok(Reply::Proceed)
    }

    pub(super) fn remove_all(&mut self) {
        while let Some(((kind, id), _)) = self.0.pop_first() {
            // SAFETY: removal reads and writes no memory.
            unsafe {
                match kind {
                    Kind::Memory => libc::shmctl(id, IPC_RMID, std::ptr::null_mut()),
                    Kind::Semaphores => libc::semctl(id, 0, IPC_RMID),
                    Kind::Queue => libc::msgctl(id, IPC_RMID, std::ptr::null_mut()),
                }
            };
        }
    }

    fn get(&mut self, kind: Kind, key: c_int, size: u64, flags: c_int) -> io::Result<Reply> {
        if key != IPC_PRIVATE {
            let known =
                self.0.iter().find(|((its_kind, _), its)| (*its_kind, **its) == (kind, key));
            match known {
                Some(_) if flags & IPC_CREAT != 0 && flags & IPC_EXCL != 0 => {
                    return Err(Errno::EXIST.into());
                }
                Some(((_, id), _)) => return Ok(Reply::Value((*id).into())),
                None if flags & IPC_CREAT == 0 => return Err(Errno::NOENT.into()),
                None => {}
            }
        }
        // SAFETY: these take only numbers.
        let id = checked(unsafe {
            match kind {
                Kind::Memory => libc::shmget(IPC_PRIVATE, size as usize, flags),
                Kind::Semaphores => libc::semget(IPC_PRIVATE, size as c_int, flags),
                Kind::Queue => libc::msgget(IPC_PRIVATE, flags),
            }
        })?;
        self.0.insert((kind, id as c_int), key);
        Ok(Reply::Value(id))
    }
}
