//! Requests, their answers and audited calls.

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use withy_policy::Redactor;
use withy_proto::v1;
use withy_run::proof::CHANGE_TESTS;
use withy_run::{WIDEN_WRITES, words};

use super::Invalid;
use super::view::millis;
use crate::machine::{Answer, Approval, Ask, Digest, Request, Run, ToolCall};

const MAX_NAME_CHARS: usize = 200;
const MAX_REASON_CHARS: usize = 2000;
const MAX_AUDITED_INPUT_CHARS: usize = 32_000;
const MAX_AUDITED_FILES: usize = 200;

pub fn read_ask(wire: v1::ApprovalRequest, redactor: &Redactor) -> Ask {
    let v1::ApprovalRequest { number, tool, input, why } = wire;
    // Sort the keys, so that their order does not change the digest.
    let mut exact = serde_json::from_str(&input).unwrap_or_else(|_| Value::from(input.as_str()));
    exact.sort_all_objects();
    let files = exact["files"].as_array().filter(|_| tool == WIDEN_WRITES).into_iter().flatten();
    let files = files.filter_map(|file| Some(file.as_str()?.into())).collect();
    let digest = Sha256::digest(Value::from(vec![tool.as_str().into(), exact]).to_string());
    Ask {
        number,
        files,
        tool: words::one_line(&redactor.redact(&tool), MAX_NAME_CHARS),
        outline: words::one_line(&redactor.redact(&format!("{tool} {input}")), MAX_NAME_CHARS),
        input: shown(&input, redactor),
        digest: Digest(hex::encode(digest)),
        why: words::one_line(&redactor.redact(&why), MAX_REASON_CHARS),
    }
}

/// The input as it is shown for approval. Text that only looks like a secret may hide a command that the approver must see, so
/// such text is redacted only if that hides nothing but parts of words.
fn shown(input: &str, redactor: &Redactor) -> String {
    let syntax = |text: &str| {
        text.chars().filter(|c| !c.is_ascii_alphanumeric() && !"_-+=/.%[]".contains(*c)).count()
    };
    let least = redactor.redact_known(input);
    let most = redactor.redact(input);
    if syntax(&most) == syntax(&least) { most } else { least }.into_owned()
}

pub fn read_call(wire: v1::ToolCall, redactor: &Redactor) -> Result<ToolCall, Invalid> {
    let line = |text: &str, limit| words::one_line(&redactor.redact(text), limit);
    let files = wire.files.iter().take(MAX_AUDITED_FILES);
    Ok(ToolCall {
        tool: line(&wire.tool, MAX_NAME_CHARS),
        input: words::cut(&redactor.redact(&wire.input), MAX_AUDITED_INPUT_CHARS, " … "),
        files: files
            .map(|file| words::cut(&redactor.redact(file), MAX_REASON_CHARS, "…"))
            .collect(),
        ruling: wire.decision.parse()?,
        rule: line(&wire.rule, MAX_REASON_CHARS),
        answered_by: wire.answered_by.map(|name| line(&name, MAX_NAME_CHARS)),
        duration_ms: wire.duration_ms,
        tokens: wire.tokens,
        is_error: wire.is_error,
    })
}

fn write_request(run: &Run, request: &Request) -> v1::OpenRequest {
    v1::OpenRequest {
        id: request.id.0.clone(),
        run: run.spec.id.to_string(),
        task: run.planned(request.task).id.to_string(),
        tool: request.ask.tool.clone(),
        input: request.ask.input.clone(),
        why: request.ask.why.clone(),
        expires_ms: millis(request.expires),
    }
}

pub fn write_requests(run: &Run) -> Vec<v1::OpenRequest> {
    let of_tests = run.guard.requests().map(|(task, id, changes)| {
        let name = run.tasks.id(task);
        let changes = Vec::from_iter(changes.iter().map(ToString::to_string)).join("\n");
        v1::OpenRequest {
            id: id.0.clone(),
            run: run.spec.id.to_string(),
            task: name.to_owned(),
            tool: CHANGE_TESTS.to_owned(),
            input:
                json!({ "changes": changes, "its agent says": run.tasks[task].report.summary() })
                    .to_string(),
            why: format!(
                "Only a person can allow this. `withy diff {} {name}` shows the work.",
                run.spec.id
            ),
            expires_ms: run
                .guard
                .waits_until(task)
                .filter(|_| run.tasks[task].can_be_repaired() && run.tasks[task].answered.is_none())
                .map_or(u64::MAX, millis),
        }
    });
    run.inbox.requests().map(|request| write_request(run, request)).chain(of_tests).collect()
}

impl From<v1::Answer> for Answer {
    fn from(v1::Answer { is_approved, by, reason }: v1::Answer) -> Self {
        Self {
            is_approved,
            by: words::one_line(&by, MAX_NAME_CHARS),
            reason: words::one_line(&reason, MAX_REASON_CHARS),
        }
    }
}

impl From<Answer> for v1::Answer {
    fn from(Answer { is_approved, by, reason }: Answer) -> Self {
        Self { is_approved, by, reason }
    }
}

impl From<Approval> for v1::Approval {
    fn from(Approval { number, is_approved, by, reason }: Approval) -> Self {
        Self { number, is_approved, by, reason }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_cannot_hide_in_the_shape_of_a_secret() {
        let redactor = Redactor::new(Vec::new());
        assert_eq!(shown("psql db://me:hunter2@db", &redactor), "psql db://me:[redacted]@db");
        assert_eq!(shown("echo db://me:x;deploy;@db", &redactor), "echo db://me:x;deploy;@db");
    }

    #[test]
    fn a_digest_tells_calls_apart_even_where_they_are_shown_alike() {
        let redactor =
            Redactor::new(["first-key-0123456", "other-key-0123456"].map(String::from).into());
        let ask = |input: &str| {
            let (tool, input) = ("Bash".to_owned(), input.to_owned());
            read_ask(v1::ApprovalRequest { tool, input, ..Default::default() }, &redactor)
        };
        let (first, other) =
            (ask(r#"{"a":"first-key-0123456"}"#), ask(r#"{"a":"other-key-0123456"}"#));
        assert_eq!(first.input, other.input);
        assert_ne!(first.digest, other.digest);
        assert_eq!(ask(r#"{"a":1,"b":2}"#).digest, ask(r#"{"b":2, "a":1}"#).digest);
    }
}
