//! Ends a child process with everything that it started, and nothing else.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};

/// The time between SIGTERM and SIGKILL, in which git removes its locks, and a hook may restore edits that it set aside.
const GRACE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);

struct Process {
    id: i32,
    parent: i32,
    group: i32,
    /// The start time, which tells the process from a later one with the same id.
    started: String,
}

pub(super) async fn end(child: &mut Child) {
    // The child is reaped last. Until then no other process or group can have its id.
    let Some(root) = child.id().and_then(|id| i32::try_from(id).ok()) else { return };
    let mut known = HashSet::new();
    for signal in [Signal::TERM, Signal::KILL] {
        let deadline = Instant::now() + GRACE;
        let mut signalled = HashSet::new();
        while Instant::now() < deadline {
            let family = family(root, live_processes().await, &mut known);
            if family.is_empty() {
                break;
            }
            // Send SIGTERM only once: a process that starts after it may be a hook's cleanup, and gets the grace period too.
            if signalled.is_empty() || signal == Signal::KILL {
                for id in family.into_iter().filter(|id| *id > 1 && signalled.insert(*id)) {
                    // It may have ended by itself since the list was made.
                    let _ = Pid::from_raw(id).map(|id| kill_process(id, signal));
                }
            }
            sleep(PAUSE).await;
        }
    }
    let _ = timeout(GRACE, child.kill()).await;
}

/// The root, its group, those that were found before, and the descendants of all these, parents first.
fn family(root: i32, mut rest: Vec<Process>, known: &mut HashSet<(i32, String)>) -> Vec<i32> {
    let mut family = Vec::new();
    rest.sort_by_key(|process| process.id != root);
    loop {
        let size = family.len();
        rest.retain(|process| {
            let identity = (process.id, process.started.clone());
            let belongs = [process.id, process.group].contains(&root)
                || family.contains(&process.parent)
                || known.contains(&identity);
            if belongs {
                family.push(process.id);
                known.insert(identity);
            }
            !belongs
        });
        if family.len() == size {
            return family;
        }
    }
}

/// Reads `/proc`, or else asks `ps`. macOS has no `/proc`, and a small container has no `ps`.
async fn live_processes() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let found: Vec<_> =
        entries.filter_map(|entry| from_stat(&fs::read(entry.path().join("stat")).ok()?)).collect();
    if found.is_empty() { ask_ps().await } else { found }
}

fn from_stat(stat: &[u8]) -> Option<Process> {
    let stat = String::from_utf8_lossy(stat);
    // The name, in brackets, may hold anything. The start time is the twentieth field after it.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    parse(stat.split(' ').next()?, &fields, (*fields.get(19)?).to_owned())
}

async fn ask_ps() -> Vec<Process> {
    let columns = ["pid=", "state=", "ppid=", "pgid=", "lstart="].map(|column| ["-o", column]);
    let mut ps = Command::new("ps");
    let output = ps.arg("-A").args(columns.as_flattened()).kill_on_drop(true).output();
    let Ok(Ok(output)) = timeout(GRACE, output).await else { return Vec::new() };
    String::from_utf8_lossy(&output.stdout).lines().filter_map(from_ps).collect()
}

fn from_ps(line: &str) -> Option<Process> {
    let words: Vec<_> = line.split_whitespace().collect();
    parse(words.first()?, words.get(1..)?, words.get(4..)?.join(" "))
}

fn parse(id: &str, fields: &[&str], started: String) -> Option<Process> {
    let [state, parent, group, ..] = fields else { return None };
    let id = id.parse().ok()?;
    let parent = parent.parse().ok()?;
    let group = group.parse().ok()?;
    (!state.starts_with('Z')).then_some(Process { id, parent, group, started })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_keeps_its_orphans_and_takes_in_no_stranger() {
        let list = |lines: &[&str]| lines.iter().filter_map(|line| from_ps(line)).collect();
        let mut known = HashSet::new();
        let (withy, git, hook) = ("9 S 5 9 Mon", "10 S 9 10 Mon", "11 S 10 10 Mon");
        let first = [withy, "3 S 11 3 Mon", git, hook, "12 S 1 10 Mon", "13 S 9 13 Mon"];
        assert_eq!(family(10, list(&first), &mut known), [10, 11, 12, 3]);

        let later = [withy, "3 S 1 3 Mon", "10 Z 9 10 Mon", "11 S 1 11 Tue"];
        assert_eq!(family(10, list(&later), &mut known), [3]);
    }
}
