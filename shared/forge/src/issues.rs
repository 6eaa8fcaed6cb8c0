//! Issues, and what people have done to them.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::error::Result;
use crate::repo::Repo;
use crate::types::{Issue, Label, User, or_default, time};

const EDITED: &str = "query($owner: String!, $name: String!, $number: Int!) { \
    repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }";

/// A change to an issue or a pull request.
#[derive(Deserialize)]
pub struct Event {
    pub id: u64,
    #[serde(default, alias = "user", deserialize_with = "or_default")]
    pub actor: User,
    #[serde(deserialize_with = "time")]
    pub created_at: Timestamp,
    #[serde(alias = "type")]
    event: String,
    label: Option<Label>,
    /// On Gitea, "1" for a label that was added.
    #[serde(default, deserialize_with = "or_default")]
    body: String,
}

impl Event {
    pub fn adds_label(&self, name: &str) -> bool {
        (self.event == "labeled" || self.event == "label" && self.body == "1")
            && self.label.as_ref().is_some_and(|label| label.name.eq_ignore_ascii_case(name))
    }
}

impl Repo {
    pub async fn issue(&self, number: u64) -> Result<Issue> {
        self.get(&format!("issues/{number}")).await
    }

    /// Whether its title or its text may have changed after `time`. Gitea does not say when they last did, so there any
    /// change to the issue counts.
    pub async fn may_be_edited(&self, issue: &Issue, time: Timestamp) -> Result<bool> {
        if issue.updated_at <= time || !self.forge.is_github() {
            return Ok(issue.updated_at > time);
        }
        let said = self.graphql(EDITED, self.variables(issue.number)).await?;
        let is_later = |at: &Value| {
            !at.is_null()
                && at.as_str().and_then(|it| it.parse().ok()).is_none_or(|at: Timestamp| at > time)
        };
        let is_renamed = self
            .events(issue.number)
            .await?
            .iter()
            .any(|it| it.event == "renamed" && it.created_at > time);
        Ok(is_renamed || said["repository"]["issue"].get("lastEditedAt").is_none_or(is_later))
    }

    /// The open issues, including pull requests.
    pub async fn open_issues(&self) -> Result<Vec<Issue>> {
        self.list("issues?state=open", None).await
    }

    pub async fn events(&self, number: u64) -> Result<Vec<Event>> {
        let list = if self.forge.is_github() { "events" } else { "timeline" };
        self.list(&format!("issues/{number}/{list}"), None).await
    }
}
