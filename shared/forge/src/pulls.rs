//! Finds, opens and updates pull requests.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use crate::error::Result;
use crate::repo::Repo;
use crate::types::{DRAFT_PREFIX, Pull};

/// Gitea may not know a branch for a moment after its push.
const OPEN_ATTEMPTS: u32 = 6;
const OPEN_PAUSE: Duration = Duration::from_secs(1);

/// A pull request's title, description and draft state.
#[derive(Debug, PartialEq)]
pub struct Proposal {
    pub title: String,
    pub body: String,
    pub is_draft: bool,
}

impl Pull {
    pub fn proposal(&self) -> Proposal {
        Proposal { title: self.title().to_owned(), body: self.body.clone(), is_draft: self.draft }
    }
}

impl Repo {
    pub async fn pull(&self, number: u64) -> Result<Pull> {
        self.get(&format!("pulls/{number}")).await
    }

    /// The open pull request from a branch of `head`.
    pub async fn pull_from(&self, head: &Repo, branch: &str) -> Result<Option<Pull>> {
        let name =
            String::from_iter(byte_serialize(format!("{}:{branch}", head.owner()).as_bytes()));
        // Gitea ignores the `head` filter, so the list is filtered below too.
        let pulls: Vec<Pull> = match self.list(&format!("pulls?state=open&head={name}"), None).await
        {
            Err(error) if error.status() == Some(404) => Vec::new(),
            listed => listed?,
        };
        let is_from = |pull: &Pull| {
            pull.head.branch == branch
                && pull.head.repository().is_some_and(|it| it.eq_ignore_ascii_case(&head.path))
        };
        Ok(pulls.into_iter().find(is_from))
    }

    pub async fn open_pull(
        &self,
        head: &Repo,
        branch: &str,
        base: &str,
        proposal: &Proposal,
    ) -> Result<Pull> {
        let mut body = self.fields(proposal);
        body["head"] =
            if head.is(self) { branch.to_owned() } else { format!("{}:{branch}", head.owner()) }
                .into();
        body["base"] = base.into();
        if self.forge.is_github() {
            body["draft"] = proposal.is_draft.into();
        }
        for _ in 1..OPEN_ATTEMPTS {
            match self.call(Method::POST, "pulls", Some(&body)).await {
                Err(error) if error.status() == Some(404) => tokio::time::sleep(OPEN_PAUSE).await,
                answer => return answer?.json(),
            }
        }
        self.call(Method::POST, "pulls", Some(&body)).await?.json()
    }

    pub async fn update_pull(&self, pull: &Pull, proposal: &Proposal) -> Result<()> {
        if *proposal == pull.proposal() {
            return Ok(());
        }
        if self.forge.is_github() && proposal.is_draft != pull.draft {
            let change = if proposal.is_draft {
                "convertPullRequestToDraft"
            } else {
                "markPullRequestReadyForReview"
            };
            let query = format!(
                "mutation($id: ID!) {{ {change}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
            );
            self.graphql(&query, json!({"id": pull.node_id})).await?;
        }
        self.call(Method::PATCH, &format!("pulls/{}", pull.number), Some(&self.fields(proposal)))
            .await
            .map(drop)
    }

    fn fields(&self, Proposal { title, body, is_draft }: &Proposal) -> Value {
        let is_marked =
            *is_draft && !self.forge.is_github() && !title.to_uppercase().starts_with("[WIP]");
        json!({"title": format!("{}{title}", if is_marked { DRAFT_PREFIX } else { "" }), "body": body})
    }
}
