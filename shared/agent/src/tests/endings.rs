//! The ways in which an agent ends.

use std::time::Duration;

use withy_run::transcript::{Entry, Finish};

use super::kit::*;
use crate::{Ending, prompt};

const LONG: &str = "a summary that is over the limit";

#[tokio::test]
async fn finish_is_passed_on_whole_and_not_the_text_beside_it() {
    let mut job = Job::playing(&["text = 'Bye.'
        calls = [{ tool = 'Finish', ok = false, summary = 'no API', files = ['a.txt'] }]"]);

    let claimed = Finish {
        description: None,
        ok: false,
        subject: None,
        summary: "no API".into(),
        files: Some(vec!["a.txt".into()]),
    };
    assert_eq!(job.start().await, Ending::Finished(claimed.clone()));
    assert_eq!(job.run(None).await, Ok(Ending::Finished(claimed)));
}

#[tokio::test]
async fn prose_is_no_finish_and_after_two_reminders_the_last_words_stand() {
    let mut job = Job::playing(&["text = 'Soon.'", "text = 'I wrote three files.'", "", WRITE]);

    assert_eq!(job.start().await, Ending::Unfinished { last_text: "I wrote three files.".into() });
    assert_eq!(job.kinds(), "brief reply notice reply notice reply");
    assert_eq!(job.transcript().entries()[2], Entry::Notice { text: prompt::REMINDER.into() });
}

#[tokio::test]
async fn going_back_to_work_earns_the_reminders_again() {
    let mut job = Job::playing(&["", "", GLOB, "", "", &finish("done")]);

    assert_eq!(job.start().await, finished("done"));
}

#[tokio::test]
async fn the_last_turns_calls_run_and_no_more_turns_follow() {
    let mut job = Job::playing(&["text = 'Looking.'", WRITE, &finish("late")]);
    job.limits.max_turns = 2;

    assert_eq!(job.start().await, Ending::MaxTurns { last_text: "Looking.".into() });
    assert_eq!(job.events.join(" "), "brief 1:think reply notice 2:think reply 2:Write results");
}

#[tokio::test]
async fn finish_on_the_last_turn_counts_however_long_its_summary() {
    for summary in ["done", LONG] {
        let mut job = Job::playing(&[GLOB, &finish(summary)]);
        job.limits.max_turns = 2;

        assert_eq!(job.start().await, finished(summary));
        assert!(!job.results()[1].is_error);
    }
}

#[tokio::test]
async fn the_timeout_covers_a_wait_for_the_model() {
    let mut job = Job::playing(&[NEVER]);
    job.limits.timeout = Duration::from_millis(20);

    assert_eq!(job.start().await, Ending::TimedOut { last_text: String::new() });
}

#[tokio::test]
async fn the_longest_timeout_is_no_trouble() {
    let mut job = Job::playing(&[&finish("done")]);
    job.limits.timeout = Duration::MAX;

    assert_eq!(job.start().await, finished("done"));
}

#[tokio::test]
async fn a_summary_is_measured_in_characters() {
    let mut job = Job::playing(&[&finish(&"é".repeat(10))]);

    assert_eq!(job.start().await, finished(&"é".repeat(10)));
    assert!(!job.results()[0].is_error);
}

#[tokio::test]
async fn a_long_summary_is_sent_back_once() {
    for second in ["short", "another summary that is too long"] {
        let mut job = Job::playing(&[&finish(LONG), &finish(second), &finish("third")]);

        assert_eq!(job.start().await, finished(second));
        let results = job.results();
        assert!(results[0].is_error && results[0].output.contains("the limit is 10"));
        assert!(!results[1].is_error);
    }
}

#[tokio::test]
async fn a_long_summary_stands_if_no_other_comes() {
    let (out_of_turns, model_error, silence) = ([GLOB; 4], [], ["text = 'Done.'"; 3]);
    for after in [&out_of_turns[..], &model_error, &silence] {
        let mut job = Job::playing(&[&[finish(LONG).as_str()], after].concat());
        job.limits.max_turns = 5;

        assert_eq!(job.start().await, finished(LONG), "{after:?}");
    }
}

#[tokio::test]
async fn a_long_summary_stands_after_a_timeout_but_not_after_a_cancel() {
    let mut job = Job::playing(&[&finish(LONG), NEVER]);
    job.cancel_on = Some("2:think");
    assert_eq!(job.start().await, Ending::Cancelled);

    (job.cancel_on, job.cancel) = Default::default();
    job.limits.timeout = Duration::from_millis(20);
    assert_eq!(job.run(None).await, Ok(finished(LONG)));
}
