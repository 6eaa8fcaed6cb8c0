//! No ending that passes for success gets round the Stop hooks.

use super::kit::*;
use crate::Ending;

const SILENT: &str = "text = 'All done.'";

fn guarded(replies: &[&str]) -> Job {
    let mut job = Job::playing(replies);
    job.stop_hook = Some("test -e a.txt || { echo write-a >&2; exit 2; }");
    job
}

#[tokio::test]
async fn an_agent_that_never_calls_finish_is_sent_back_too() {
    let mut job = guarded(&[SILENT, SILENT, SILENT, WRITE, &finish("done")]);
    assert_eq!(job.start().await, finished("done"));
    assert!(job.stored.contains("write-a"));
}

#[tokio::test]
async fn the_fourth_objection_is_a_failure_that_a_resume_keeps() {
    let finish = finish("done");
    let mut job = guarded(&[finish.as_str(); 4]);
    let ending = job.start().await;
    assert!(
        matches!(&ending, Ending::Fatal { error, .. } if error.contains("write-a")),
        "{ending:?}"
    );
    assert_eq!(job.start().await, ending);
}

#[tokio::test]
async fn a_finish_that_was_only_too_long_does_not_stand_for_later_work() {
    let undo = "calls = [{ tool = 'Bash', command = 'rm a.txt' }]";
    let mut job = guarded(&[WRITE, &finish("far too long a summary"), undo]);
    job.limits.max_turns = 3;
    assert!(matches!(job.start().await, Ending::Fatal { error, .. } if error.contains("write-a")));
}
