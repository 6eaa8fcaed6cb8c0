//! The spans of a run. A process has one recorder, so only one test may drain it.

use serde_json::{Value, json};
use withy_telemetry::{Recorder, names};

use super::kit::*;

#[tokio::test]
async fn each_model_call_and_each_tool_call_has_a_span_under_the_job() {
    let recorder = Recorder::install(names::WORKER, Vec::new(), true);
    let mut job = Job::playing(&["text = 'Hi.'
        calls = [{ tool = 'Bash', command = 'echo $TRACEPARENT > parent' }, { tool = 'MadeUp' }]"]);
    job.start().await;

    let mut rows = recorder.drain().unwrap().rows();
    rows.retain(|row| row.parent == Some(job.trace.span_id));
    let seen: Vec<_> = rows
        .iter()
        .map(|row| (row.name.clone(), row.attributes.get(names::ERROR_TYPE).map(String::as_str)))
        .collect();
    let chat = format!("chat {}", job.model.id());
    assert_eq!(
        seen,
        [
            (chat.clone(), None),
            ("execute_tool Bash".into(), None),
            ("execute_tool unknown".into(), Some("tool_error")),
            (chat, Some("script_ended")),
        ]
    );
    assert_eq!(rows[0].attributes[names::OUTPUT_TOKENS], "0");
    assert_eq!(rows[2].attributes[names::TOOL_NAME], "unknown");
    let parent = format!("00-{}-{}-01\n", job.trace.trace_id, rows[1].span_id);
    assert_eq!(job.file("parent").unwrap(), parent);

    let content =
        |row: usize, key| serde_json::from_str::<Value>(&rows[row].attributes[key]).unwrap();
    let brief = json!([{ "role": "user", "parts": [{ "type": "text", "content": BRIEF }] }]);
    assert_eq!(content(0, names::INPUT_MESSAGES), brief);
    let call = &content(0, names::OUTPUT_MESSAGES)[0]["parts"][1];
    assert_eq!(call["arguments"], content(1, names::TOOL_ARGUMENTS));
    assert_eq!(content(3, names::INPUT_MESSAGES)[0]["parts"][0]["id"], call["id"]);
}
