//! Finds requests among the running runs, and hands answers and rules to their drivers.

use serde_json::json;
use tonic::Status;
use withy_git::RepositoryId;
use withy_policy::{Effect, Rule};
use withy_proto::v1;
use withy_run::{Spec, words};

use super::call::Call;
use crate::machine::{Answer, Input, RequestId};
use crate::wire::inbox::{write_request, write_requests};

pub async fn list(call: &Call<'_>, repository: Option<RepositoryId>) -> Vec<v1::OpenRequest> {
    let mut of_runs = Vec::new();
    for driven in call.driven().await {
        let run = driven.run.read().await;
        if repository.as_ref().is_none_or(|id| *id == run.spec.repository.id) {
            of_runs.push((run.started, write_requests(&run)));
        }
    }
    of_runs.sort_by_key(|(started, _)| *started);
    of_runs.into_iter().flat_map(|(_, requests)| requests).collect()
}

pub async fn answer(
    call: &Call<'_>,
    id: RequestId,
    answer: Answer,
    for_run: bool,
    is_to_question: bool,
) -> Result<v1::OpenRequest, Status> {
    let missing = Status::not_found(format!(
        "there is no open request `{}`: it may have been answered, or have expired",
        words::one_line(&id.0, 64)
    ));
    for driven in call.driven().await {
        let found = {
            let run = driven.run.read().await;
            run.inbox
                .request(&id)
                .map(|request| (write_request(&run, request), request.ask.is_question()))
        };
        if let Some((request, is_question)) = found {
            if is_to_question && !is_question {
                return Err(Status::failed_precondition(format!(
                    "request {} is a call of {}, and no question: approve it or deny it",
                    request.id, request.tool
                )));
            }
            let was_open = driven.offer(Input::Answered { id, answer, for_run }).await;
            return if was_open { Ok(request) } else { Err(missing) };
        }
    }
    Err(missing)
}

pub async fn add_rule(call: &Call<'_>, spec: &Spec, rule: Rule) -> Result<(), Status> {
    if rule.effect() == Effect::Allow
        && call.ceiling(spec).await?.is_some_and(|ceiling| !ceiling.lets_runs_allow())
    {
        return Err(Status::permission_denied(
            "this server asks about every call that its own rules do not allow",
        ));
    }
    let details =
        json!({ "effect": format!("{:?}", rule.effect()).to_lowercase(), "rule": rule.text() });
    match call.runs.driven(&spec.id) {
        Some(driven) if driven.offer(Input::AddRule(rule)).await => {
            call.record(&spec.id, None, "AddRule", details).await;
            Ok(())
        }
        _ => Err(Status::failed_precondition(format!("run {} is not running", spec.id))),
    }
}
