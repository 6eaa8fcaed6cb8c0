//! Requests, added rules and the audit.

use withy_policy::Rule;
use withy_proto::v1;

use super::{ANSWER_LIMIT, Chunks, Client, ClientError, answer};
use crate::view::Run;
use crate::view::inbox::{Answer, Request};

impl Client {
    /// The open requests of a repository's runs.
    pub async fn requests(&self, repository: &str) -> Result<Vec<Request>, ClientError> {
        let request = v1::ListRunsRequest { repository: repository.to_owned(), filter: None };
        let list = answer(ANSWER_LIMIT, self.api().list_requests(request)).await?;
        list.requests.into_iter().map(Request::try_from).collect()
    }

    /// Answers a request in the user's name, and returns the request.
    pub async fn answer(&self, id: &str, given: &Answer) -> Result<Request, ClientError> {
        let request = v1::AnswerRequestRequest {
            id: id.to_owned(),
            answer: Some(v1::Answer {
                is_approved: given.is_approved,
                by: login_name(),
                reason: given.reason.clone(),
            }),
            for_run: given.for_run,
            is_to_question: given.is_to_question,
        };
        answer(ANSWER_LIMIT, self.api().answer_request(request)).await?.try_into()
    }

    pub async fn add_rule(&self, run: &Run, rule: &Rule) -> Result<(), ClientError> {
        let request = v1::AddRuleRequest { run: Some(run.into()), rule: Some(rule.into()) };
        answer(ANSWER_LIMIT, self.api().add_rule(request)).await.map(drop)
    }

    pub async fn audit(&self, run: &Run) -> Result<Chunks, ClientError> {
        answer(ANSWER_LIMIT, self.api().get_audit(v1::RunName::from(run))).await.map(Chunks)
    }
}

/// The user's login name, or else their uid, since a container often has no name for its user.
pub fn login_name() -> String {
    let mut names = ["LOGNAME", "USER"].into_iter().filter_map(|name| std::env::var(name).ok());
    let name = names.find(|name| !name.is_empty());
    name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}
