//! Agents that get nowhere, and turns that have begun badly.

use super::kit::*;
use crate::{Ending, prompt};

fn bash(command: &str) -> String {
    format!("{{ tool = 'Bash', command = '{command}' }}")
}

fn read(file: impl std::fmt::Display) -> String {
    format!("{{ tool = 'Read', file_path = '{file}' }}")
}

/// A job that makes these calls, a turn for each, and then finishes.
fn calling(turns: impl IntoIterator<Item = String>) -> Job {
    let turns = turns.into_iter().map(|calls| format!("calls = [{calls}]"));
    let replies: Vec<_> = turns.chain([finish("done")]).collect();
    let mut job = Job::playing(&replies.iter().map(String::as_str).collect::<Vec<_>>());
    job.limits.max_turns = 100;
    job
}

async fn stop_of(job: &mut Job) -> (String, usize) {
    let Ending::Fatal { error, .. } = job.start().await else { panic!("it was not stopped") };
    (error, job.kinds().matches("reply").count())
}

#[tokio::test]
async fn the_same_call_with_the_same_result_is_warned_of_and_stopped_at_five_even_across_a_crash() {
    let mut job = calling(vec![bash("echo a"); 9]);
    let (error, turns) = stop_of(&mut job).await;
    assert!(
        error.contains("same `Bash` call with the same result 5 times") && turns == 5,
        "{error}"
    );
    assert!(job.kinds().starts_with("brief reply results reply results reply results notice"));
    job.crash_after(8);
    assert_eq!(stop_of(&mut job).await, (error, 5));
}

#[tokio::test]
async fn two_calls_in_turn_are_a_rut_and_many_in_one_turn_get_their_warning_first() {
    let circle = (0..20).map(|turn| bash(["echo a", "echo b"][turn % 2]));
    assert_eq!(stop_of(&mut calling(circle)).await.1, 10);
    assert_eq!(stop_of(&mut calling(vec![vec![read("a"); 12].join(", "); 3])).await.1, 2);
}

#[tokio::test]
async fn ten_failures_in_a_row_are_stopped_and_one_success_starts_the_count_anew() {
    let mut job = calling((0..12).map(read));
    assert_eq!(
        stop_of(&mut job).await,
        ("the agent was stopped, as 10 of its calls failed in a row".into(), 10)
    );
    assert!(job.stored.contains("Your last 7 calls have all failed"));
    let turns = (0..9).map(read).chain([bash("true")]).chain((9..18).map(read));
    assert_eq!(calling(turns).start().await, finished("done"));
}

#[tokio::test]
async fn the_same_test_after_each_of_many_edits_is_no_rut() {
    let mut job =
        calling((0..8).flat_map(|edit| [bash(&format!("echo {edit} > a")), bash("false")]));
    assert_eq!(job.start().await, finished("done"));
    assert!(!job.kinds().contains("notice"));
}

#[tokio::test]
async fn a_failed_change_cancels_the_later_changes_of_its_turn_and_a_failed_look_does_not() {
    let edit =
        "{ tool = 'Edit', file_path = 'none', old_string = 'a', new_string = 'b' }".to_owned();
    for (first, goes_on) in [
        (edit, false),
        (bash("cp none other"), false),
        (bash("grep x none"), true),
        (read("none"), true),
    ] {
        let mut job = calling([format!("{first}, {}, {}", bash("touch after"), read("after"))]);
        job.start().await;
        assert_eq!(job.file("after").is_some(), goes_on, "{first}");
        assert_eq!(job.results()[1].output == prompt::CALL_AFTER_FAILURE, !goes_on);
        assert_ne!(job.results()[2].output, prompt::CALL_AFTER_FAILURE);
    }
}
