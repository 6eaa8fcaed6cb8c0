//! Takes secrets out of what a worker says, before any of it is cut: half a key would no longer be recognised.

use withy_policy::Redactor;
use withy_proto::v1;
use withy_proto::v1::from_worker::Message as Up;
use withy_proto::v1::job_result::Result as Wire;
use withy_run::words;

/// Requests, audited calls and spans are redacted as they are parsed.
pub fn redact(message: &mut Up, redactor: &Redactor) {
    let texts = match message {
        // A transcript is replayed to its model, which must find what it wrote.
        Up::Entry(entry) => return entry.line = redactor.redact_known(&entry.line).into_owned(),
        Up::Consult(call) => return call.input = redactor.redact_known(&call.input).into_owned(),
        Up::Activity(text) | Up::Warning(text) => vec![text],
        Up::Result(v1::JobResult { result: Some(result) }) => of_result(result),
        _ => return,
    };
    for text in texts {
        // A colour code in the middle of a key would hide it here, and be gone by the time it is shown.
        *text = redactor.redact(&words::plain(text)).into_owned();
    }
}

fn of_result(result: &mut Wire) -> Vec<&mut String> {
    match result {
        Wire::Attempted(claim) => [&mut claim.summary]
            .into_iter()
            .chain(&mut claim.subject)
            .chain(&mut claim.failure)
            .chain(&mut claim.warnings)
            .chain(claim.files.iter_mut().flat_map(|files| &mut files.paths))
            .chain(claim.own_check.iter_mut().flat_map(of_verdict))
            .collect(),
        Wire::Checked(verdict) => of_verdict(verdict).collect(),
        Wire::Broken(cause) | Wire::Halted(cause) | Wire::KeeperLost(cause) => vec![cause],
        Wire::Waiting(asked) => {
            asked.questions.iter_mut().map(|question| &mut question.prompt).collect()
        }
        Wire::Stopped(_) | Wire::WorktreeLost(_) => Vec::new(),
    }
}

fn of_verdict(verdict: &mut v1::Verdict) -> impl Iterator<Item = &mut String> {
    verdict.failure.iter_mut().chain([&mut verdict.output])
}
