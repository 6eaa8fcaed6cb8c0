//! Finds requests, and hands answers and rules to their runs.

use serde_json::json;
use tonic::Status;

use withy_policy::{Effect, Rule, ToolName};
use withy_proto::v1;
use withy_run::{Spec, words};

use super::call::Call;
use crate::machine::{Answer, Input, RequestId};
use crate::wire::inbox::write_requests;

pub async fn list(call: &Call<'_>, repository: &str) -> Result<Vec<v1::OpenRequest>, Status> {
    let mut requests = Vec::new();
    for id in call.list(repository).await?.iter().rev() {
        // Skip a run that can't be read; the list of runs reports it.
        let Ok(summary) = call.runs.listed(id).await else { continue };
        let run = summary.run.iter().filter(|run| {
            !run.requests.is_empty() && call.is_for_caller(run) && !call.has_dismissed(run)
        });
        requests.extend(run.flat_map(|run| run.requests.clone()));
    }
    Ok(requests)
}

pub async fn answer(
    call: &Call<'_>,
    id: RequestId,
    answer: Answer,
    for_run: bool,
    is_to_question: bool,
) -> Result<v1::OpenRequest, Status> {
    let missing = || {
        Status::not_found(format!(
            "there is no open request `{}`: it may have been answered, or have expired",
            words::one_line(&id.0, 64)
        ))
    };
    let mut runs = Vec::from_iter(call.driven().await.iter().map(|driven| driven.run.clone()));
    if let Some(name) =
        id.run().map(|run| v1::RunName { repository: String::new(), name: run.to_string() })
    {
        runs = vec![call.runs.get(&call.find(Some(name)).await.map_err(|_| missing())?).await?];
    }
    for run in runs {
        let (run, requests) = {
            let run = run.read().await;
            (run.spec.id.clone(), write_requests(&run))
        };
        let Some(request) = requests.into_iter().find(|request| request.id == id.0) else {
            continue;
        };
        if is_to_question && request.tool != ToolName::AskUser.as_str() {
            return Err(Status::failed_precondition(format!(
                "request {} is a call of {}, not a question: approve it or deny it",
                request.id, request.tool
            )));
        }
        let was_open = call.runs.answer(&run, &id, answer, for_run).await?;
        return if was_open { Ok(request) } else { Err(missing()) };
    }
    Err(missing())
}

pub async fn add_rule(call: &Call<'_>, spec: &Spec, rule: Rule) -> Result<(), Status> {
    if rule.effect() == Effect::Allow
        && call.ceiling(spec).await?.is_some_and(|ceiling| !ceiling.lets_runs_allow())
    {
        return Err(Status::permission_denied(
            "this server requires approval for every call that its own rules do not allow",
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
