//! Finds requests among the running runs, and hands answers and rules to their drivers.

use tonic::Status;
use withy_git::RepositoryId;
use withy_policy::Rule;
use withy_proto::v1;

use crate::machine::{Answer, Input, RequestId};
use crate::runs::Runs;
use crate::spec::RunId;
use crate::text;
use crate::wire::inbox::{write_request, write_requests};

pub async fn list(runs: &Runs, repository: Option<RepositoryId>) -> Vec<v1::OpenRequest> {
    let mut of_runs = Vec::new();
    for driven in runs.all_driven().await {
        let run = driven.run.read().await;
        if repository.as_ref().is_none_or(|id| *id == run.spec.repository.id) {
            of_runs.push((run.started, write_requests(&run)));
        }
    }
    of_runs.sort_by_key(|(started, _)| *started);
    of_runs.into_iter().flat_map(|(_, requests)| requests).collect()
}

pub async fn answer(
    runs: &Runs,
    id: RequestId,
    answer: Answer,
    for_run: bool,
) -> Result<v1::OpenRequest, Status> {
    let missing = Status::not_found(format!(
        "there is no open request `{}`: it may have been answered, or have expired",
        text::one_line(&id.0, 64)
    ));
    for driven in runs.all_driven().await {
        let found = {
            let run = driven.run.read().await;
            run.request(&id).map(|request| write_request(&run, request))
        };
        if let Some(request) = found {
            let was_open = driven.offer(Input::Answered { id, answer, for_run }).await;
            return if was_open { Ok(request) } else { Err(missing) };
        }
    }
    Err(missing)
}

pub async fn add_rule(runs: &Runs, id: &RunId, rule: Rule) -> Result<(), Status> {
    match runs.driven(id).await {
        Some(driven) if driven.offer(Input::AddRule(rule)).await => Ok(()),
        _ => Err(Status::failed_precondition(format!("run {id} is not running"))),
    }
}
