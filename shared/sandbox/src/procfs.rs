//! What Linux's `/proc` says about processes. It may be stale at once, so it is never by itself a
//! reason to send a signal.

use std::{collections::BTreeSet, fmt::Display, fs, iter, os::unix::fs::MetadataExt, process};

use crate::{children::ProcessId, unconfined};

struct Stat {
    dead: bool,
    parent: i32,
    group: i32,
    session: i32,
}

/// The groups that hold a process that is not a zombie. `None` if `/proc` cannot be read.
pub(crate) fn live_groups() -> Option<BTreeSet<ProcessId>> {
    unconfined::run(|| {
        let live = processes()?.filter(|(_, stat)| !stat.dead);
        Some(live.filter_map(|(_, stat)| ProcessId::new(stat.group)).collect())
    })
}

/// This process's children, dead or alive.
pub(crate) fn children() -> Vec<ProcessId> {
    unconfined::run(|| listed_children().unwrap_or_else(scanned_children))
}

/// Whether a child is certainly an adopted orphan, so that no other code waits for it.
///
/// A child that this process started is in this process's session, or else leads its own.
pub(crate) fn was_adopted(child: ProcessId) -> bool {
    unconfined::run(move || stat(child).zip(stat("self"))).is_some_and(|(its, ours)| {
        its.session != ours.session && ProcessId::new(its.session) != Some(child)
    })
}

/// Whether a process or a thread is a descendant of this process.
pub(crate) fn is_descendant(id: i32) -> bool {
    // Pid reuse during the walk could make a cycle.
    const MAX_DEPTH: usize = 4096;
    let line = iter::successors(Some(id), |id| Some(stat(id)?.parent));
    line.skip(1).take(MAX_DEPTH).any(|parent| u32::try_from(parent) == Ok(process::id()))
}

/// Whether a descendant of this process has a name that `is_wanted` accepts.
pub(crate) fn has_descendant_named(is_wanted: fn(&str) -> bool) -> bool {
    let ids = fs::read_dir("/proc").into_iter().flatten().flatten();
    ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).any(|id: i32| {
        let name = fs::read_to_string(format!("/proc/{id}/comm")).unwrap_or_default();
        is_wanted(name.trim_end()) && is_descendant(id)
    })
}

/// Any one process of a group.
pub(crate) fn member_of(group: i32) -> Option<i32> {
    let ids = fs::read_dir("/proc").ok()?.flatten();
    let ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    iter::once(group).chain(ids).find(|id| stat(id).is_some_and(|stat| stat.group == group))
}

/// The process that a thread belongs to.
pub(crate) fn process_of(thread: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()
}

/// How many threads this process's user has, as far as `/proc` shows.
pub(crate) fn user_threads() -> u64 {
    let user = rustix::process::getuid().as_raw();
    let ids = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let folders = ids.filter_map(|id| fs::metadata(format!("/proc/{id}/task")).ok());
    // A folder has two links, and one more for each folder in it.
    folders.filter(|tasks| tasks.uid() == user).map(|tasks| tasks.nlink().saturating_sub(2)).sum()
}

/// Reads each thread's `children` file. It is fast, but a kernel may be built without it.
fn listed_children() -> Option<Vec<ProcessId>> {
    let mut children = Vec::new();
    for thread in fs::read_dir("/proc/self/task").ok()? {
        let list = fs::read_to_string(thread.ok()?.path().join("children")).ok()?;
        children.extend(list.split_whitespace().filter_map(parse_id));
    }
    Some(children)
}

fn scanned_children() -> Vec<ProcessId> {
    let ours = |stat: &Stat| u32::try_from(stat.parent) == Ok(process::id());
    processes().into_iter().flatten().filter(|(_, stat)| ours(stat)).map(|(id, _)| id).collect()
}

fn processes() -> Option<impl Iterator<Item = (ProcessId, Stat)>> {
    Some(fs::read_dir("/proc").ok()?.filter_map(|entry| {
        let id = parse_id(entry.ok()?.file_name().to_str()?)?;
        Some((id, stat(id)?))
    }))
}

fn parse_id(text: &str) -> Option<ProcessId> {
    ProcessId::new(text.parse().ok()?)
}

fn stat(process: impl Display) -> Option<Stat> {
    parse_stat(&fs::read(format!("/proc/{process}/stat")).ok()?)
}

fn parse_stat(line: &[u8]) -> Option<Stat> {
    // The name comes first, in brackets, and may hold any bytes, brackets too.
    let after_name = line.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    let zombie = matches!(fields.next()?, "Z" | "X");
    let mut number = |skip| fields.nth(skip)?.parse::<i32>().ok();
    let parent = number(0)?;
    let group = number(0)?;
    let session = number(0)?;
    let threads = number(13)?;
    // A process whose first thread has ended shows as a zombie while its other threads run.
    Some(Stat { dead: zombie && threads <= 1, parent, group, session })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_the_fields_after_it() {
        let line = b"9 (\xff) Z 1 1 1) S 7 8 9 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 1 0 5\n";
        let stat = parse_stat(line).unwrap();
        assert_eq!((stat.dead, stat.parent, stat.group, stat.session), (false, 7, 8, 9));
    }

    #[test]
    fn a_zombie_with_running_threads_is_alive() {
        let line = |threads| format!("9 (a) Z 7 8 9 0 -1 4 0 0 0 0 0 0 0 0 20 0 {threads} 0 5\n");
        assert!(parse_stat(line(1).as_bytes()).unwrap().dead);
        assert!(!parse_stat(line(2).as_bytes()).unwrap().dead);
    }

    #[test]
    fn a_scan_finds_a_child_that_was_not_adopted() {
        let mut child = process::Command::new("true").spawn().unwrap();
        let id = parse_id(&child.id().to_string()).unwrap();
        assert!(scanned_children().contains(&id));
        assert!(!was_adopted(id));
        child.wait().unwrap();
    }
}
