//! Every call gets one result, in order.

use std::time::Duration;

use super::kit::*;
use crate::{Ending, prompt};

const STUCK_THEN_MORE: &str = "text = 'Building.'
    calls = [{ tool = 'Bash', command = 'touch began; sleep 600', timeout = 600000 },
             { tool = 'Write', file_path = 'a.txt', content = 'one' },
             { tool = 'Finish', ok = true, summary = 'done' }]";

fn assert_stopped_in_the_first_call(job: &Job) {
    let results = job.results();
    assert_eq!(job.kinds(), "brief reply results");
    assert!(results[0].is_error);
    let later: Vec<_> = results[1..].iter().map(|result| result.output.as_str()).collect();
    assert_eq!(later, [prompt::CALL_STOPPED; 2]);
    assert_eq!(job.file("a.txt"), None);
}

#[tokio::test]
async fn reads_see_the_writes_before_them_and_none_after() {
    let write = |text| format!("{{ tool = 'Bash', command = 'echo {text} > f' }},");
    let reads = "{ tool = 'Read', file_path = 'f' },".repeat(10);
    let turn = format!("calls = [{}{reads}{}{reads}]", write("first"), write("second"));
    let mut job = Job::playing(&[&turn, &finish("done")]);

    assert_eq!(job.start().await, finished("done"));
    let results = job.results();
    assert!(results[1..11].iter().all(|result| result.output.contains("first")));
    assert!(results[12..22].iter().all(|result| result.output.contains("second")));
}

#[tokio::test]
async fn bad_calls_go_back_to_the_model_and_a_bad_finish_ends_nothing() {
    let bad =
        "calls = [{ tool = 'Nonsense' }, { tool = 'Finish' }, { tool = 'Glob', pattern = '*' }]";
    let mut job = Job::playing(&[bad, &finish("done")]);

    assert_eq!(job.start().await, finished("done"));
    let errors: Vec<_> = job.results().iter().map(|result| result.is_error).collect();
    assert_eq!(errors, [true, true, false, false]);
    assert!(job.events.contains(&"1:unknown".to_owned()));
}

#[tokio::test]
async fn finish_does_not_count_beside_a_call_that_failed_or_was_not_run() {
    let mut job = Job::playing(&[
        "calls = [{ tool = 'Finish', ok = true, summary = 'early' }, { tool = 'Write', file_path = 'a.txt', content = 'one' }]",
        "calls = [{ tool = 'Read', file_path = 'a.txt' }, { tool = 'Finish', ok = true, summary = 'blind' }]",
        &finish("informed"),
    ]);

    assert_eq!(job.start().await, finished("informed"));
    let outputs: Vec<_> = job.results().into_iter().map(|result| result.output).collect();
    assert_eq!(outputs[..2], [prompt::FINISH_BESIDE_ERROR, prompt::CALL_AFTER_FINISH]);
    assert_eq!(outputs[3], prompt::FINISH_BESIDE_ERROR);
    assert_eq!(job.file("a.txt"), None);
}

#[tokio::test]
async fn cancel_stops_a_command_and_answers_the_calls_after_it() {
    let mut job = Job::playing(&[STUCK_THEN_MORE, &finish("resumed")]);
    let (began, cancel) = (job.path("began"), job.cancel.clone());
    let cancelling = async {
        until(|| began.exists()).await;
        cancel.cancel();
    };

    assert_eq!(tokio::join!(job.start(), cancelling).0, Ending::Cancelled);
    assert_stopped_in_the_first_call(&job);

    job.cancel = Default::default();
    assert_eq!(job.run(None).await, Ok(finished("resumed")));
}

#[tokio::test]
async fn the_timeout_stops_a_command_and_answers_the_calls_after_it() {
    let mut job = Job::playing(&[STUCK_THEN_MORE]);
    job.limits.timeout = Duration::from_millis(300);

    assert_eq!(job.start().await, Ending::TimedOut { last_text: "Building.".into() });
    assert_stopped_in_the_first_call(&job);
    assert!(!job.cancel.is_cancelled());
}
