//! Going on from a stored transcript.

use withy_run::transcript::Entry;

use super::kit::*;
use crate::{Ending, prompt};

#[tokio::test]
async fn a_run_resumed_from_any_point_ends_the_same_and_repeats_no_call() {
    let append = |word| format!("{{ tool = 'Bash', command = 'echo {word} >> log' }}");
    let two = format!("calls = [{}, {}]", append("a"), append("b"));
    let one = format!("calls = [{}]", append("c"));
    let replies = [&two, "text = 'Hm.'", &one, &finish("far too many words"), &finish("done")];
    let mut whole = Job::playing(&replies);
    whole.start().await;
    let kinds = "brief reply results reply notice reply results reply results reply results";
    assert_eq!(whole.kinds(), kinds);

    for kept in 0..=whole.transcript().entries().len() {
        let mut job = Job::playing(&replies);
        job.stored = whole.stored.clone();
        job.crash_after(kept);
        let paid_for = job.kinds().matches("reply").count();

        assert_eq!(job.run((kept == 0).then_some(BRIEF)).await, Ok(finished("done")));
        assert_eq!(job.kinds(), kinds);
        let asked = job.events.iter().filter(|event| event.ends_with("think")).count();
        assert_eq!(paid_for + asked, replies.len());
        let log = ["a\nb\nc\n", "c\n", "c\n", "", "", ""][paid_for];
        assert_eq!(job.file("log").unwrap_or_default(), log, "{kept}");
    }
}

#[tokio::test]
async fn calls_without_results_are_said_to_be_interrupted_and_so_is_a_finish_among_them() {
    let turn = "calls = [{ tool = 'Glob', pattern = '*' },
                         { tool = 'Finish', ok = true, summary = 'first' }]";
    let mut job = Job::playing(&[turn, &finish("second")]);
    job.start().await;
    job.crash_after(2);

    assert_eq!(job.run(None).await, Ok(finished("second")));
    for result in &job.results()[..2] {
        assert!(result.is_error && result.output == prompt::CALL_INTERRUPTED);
    }
}

#[tokio::test]
async fn a_repair_starts_the_counts_afresh() {
    let long = finish("far too many words");
    let mut job = Job::playing(&[&long, &finish("first"), &long, &finish("second")]);
    job.limits.max_turns = 2;
    job.start().await;

    assert_eq!(job.run(Some("The check failed.")).await, Ok(finished("second")));
    assert_eq!(job.transcript().entries()[5], Entry::Opening { text: "The check failed.".into() });
}

#[tokio::test]
async fn a_repair_that_fails_does_not_fall_back_on_the_earlier_finish() {
    let mut job = Job::playing(&[&format!("text = 'Old.'\n{}", finish("first")), GLOB]);
    job.limits.max_turns = 1;
    job.start().await;

    assert_eq!(job.run(Some("Mend it.")).await, Ok(Ending::MaxTurns { last_text: String::new() }));
}

#[tokio::test]
async fn an_opening_is_added_again_only_after_an_accepted_finish() {
    let mut job = Job::playing(&[&finish("first"), &finish("second"), &finish("third")]);
    job.start().await;
    job.crash_after(1);
    assert_eq!(job.start().await, finished("first"));

    job.run(Some("Mend it.")).await.unwrap();
    for kept in [4, 5] {
        job.crash_after(kept);
        assert_eq!(job.run(Some("Mend it.")).await, Ok(finished("second")));
        assert_eq!(job.kinds(), "brief reply results opening reply results");
    }

    assert_eq!(job.run(Some("Mend it.")).await, Ok(finished("third")));
}

#[tokio::test]
async fn a_new_opening_comes_after_the_results_of_an_open_turn() {
    let mut job = Job::playing(&[WRITE, &finish("done")]);
    job.start().await;
    job.crash_after(2);

    assert_eq!(job.run(Some("Mend it.")).await, Ok(finished("done")));
    assert_eq!(job.kinds(), "brief reply results opening reply results");
}

#[tokio::test]
async fn a_transcript_that_no_provider_would_take_is_never_sent() {
    let mut job = Job::playing(&[GLOB, GLOB, &finish("done")]);
    job.start().await;
    let lines: Vec<String> = job.stored.split_inclusive('\n').map(str::to_owned).collect();

    for (kept, cause) in [
        (&[][..], "no brief"),
        (&[0, 1, 3, 4], "do not match"),
        (&[0, 1, 2, 2], "do not match"),
        (&[0, 1, 4], "do not match"),
    ] {
        job.stored = kept.iter().map(|&line: &usize| lines[line].as_str()).collect();
        job.events.clear();

        let ending = job.run(None).await.unwrap();
        assert!(
            matches!(&ending, Ending::Fatal { error, .. } if error.contains(cause)),
            "{kept:?}"
        );
        assert!(job.events.is_empty());
    }
}
