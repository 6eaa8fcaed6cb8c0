//! The order in which a turn stores, runs and saves.

use withy_run::transcript::Entry;

use super::kit::*;
use crate::Ending;

#[tokio::test]
async fn each_step_is_stored_before_the_next_and_only_writing_turns_are_saved() {
    let last = "calls = [{ tool = 'Write', file_path = 'b.txt', content = 'two' },
                         { tool = 'Finish', ok = true, summary = 'done' }]";
    let mut job = Job::playing(&[WRITE, GLOB, last]);

    assert_eq!(job.start().await, finished("done"));
    assert_eq!(
        job.events.join(" "),
        "brief 1:think reply 1:Write results \
         2:think snapshot saved reply 2:Glob results \
         3:think reply 3:Write 3:Finish results"
    );
    assert_eq!(job.transcript().entries()[0], Entry::Brief { text: BRIEF.into() });
    assert_eq!(job.file("b.txt").unwrap(), "two");
}

#[tokio::test]
async fn a_reply_that_could_not_be_stored_runs_no_tool() {
    let mut job = Job::playing(&[WRITE]);
    job.fail_on = Some("reply");

    assert_eq!(job.run(Some(BRIEF)).await, Err(LinkDown));
    assert_eq!(job.file("a.txt"), None);
}

#[tokio::test]
async fn a_failed_snapshot_does_not_wait_for_the_model() {
    let mut job = Job::playing(&[WRITE, NEVER]);
    job.fail_on = Some("snapshot");

    assert_eq!(job.run(Some(BRIEF)).await, Err(LinkDown));
}

#[tokio::test]
async fn cancel_lets_a_running_snapshot_end() {
    let mut job = Job::playing(&[WRITE, NEVER]);
    job.cancel_on = Some("snapshot");

    assert_eq!(job.start().await, Ending::Cancelled);
    assert_eq!(job.events.last().unwrap(), "saved");
}

#[tokio::test]
async fn a_notice_that_comes_during_a_tool_follows_its_result() {
    let mut job = Job::playing(&[GLOB, &finish("done")]);
    job.notices = vec![("1:Glob", "backend has also changed a.txt"), ("1:Glob", " \n")];

    job.start().await;
    assert_eq!(job.kinds(), "brief reply results notice reply results");
    let notice = Entry::Notice { text: "backend has also changed a.txt".into() };
    assert_eq!(job.transcript().entries()[3], notice);
}
