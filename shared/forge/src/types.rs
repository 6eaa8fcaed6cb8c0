//! The types that both APIs share.

use jiff::Timestamp;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};

/// What makes a pull request a draft on Gitea.
pub(crate) const DRAFT_PREFIX: &str = "WIP: ";

/// An account that has been deleted has an empty name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub login: String,
    id: i64,
    r#type: String,
}

/// An issue, or a pull request in a list of issues.
#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    pub html_url: String,
    #[serde(deserialize_with = "or_default")]
    pub user: User,
    #[serde(default, deserialize_with = "or_default")]
    labels: Vec<Label>,
    #[serde(deserialize_with = "time")]
    pub updated_at: Timestamp,
    pull_request: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
pub(crate) struct Label {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Pull {
    pub number: u64,
    pub(crate) title: String,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    pub html_url: String,
    #[serde(deserialize_with = "or_default")]
    pub user: User,
    state: String,
    #[serde(default)]
    pub merged: bool,
    #[serde(default)]
    pub draft: bool,
    /// GitHub may not know yet, and Gitea reports false for every draft.
    pub mergeable: Option<bool>,
    #[serde(default)]
    pub(crate) node_id: String,
    #[serde(alias = "allow_maintainer_edit")]
    pub maintainer_can_modify: Option<bool>,
    pub head: Side,
    pub base: Side,
}

#[derive(Deserialize)]
pub struct Side {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
    repo: Option<Named>,
}

#[derive(Deserialize)]
pub(crate) struct Named {
    pub full_name: String,
}

impl User {
    /// Gitea has no account type for bots, and gives its own a negative id.
    pub fn is_bot(&self) -> bool {
        self.r#type == "Bot"
            || self.id < 0
            || ["[bot]", "-bot"].iter().any(|it| self.login.ends_with(it))
    }

    pub fn is(&self, login: &str) -> bool {
        self.login.eq_ignore_ascii_case(login)
    }
}

impl Issue {
    pub fn is_pull(&self) -> bool {
        self.pull_request.is_some()
    }

    pub fn has_label(&self, name: &str) -> bool {
        self.labels.iter().any(|label| label.name.eq_ignore_ascii_case(name))
    }
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn title(&self) -> &str {
        self.title.strip_prefix(DRAFT_PREFIX).unwrap_or(&self.title)
    }
}

impl Side {
    /// As OWNER/NAME, unless it has been deleted.
    pub fn repository(&self) -> Option<&str> {
        self.repo.as_ref().map(|repo| repo.full_name.as_str())
    }
}

pub(crate) fn or_default<'a, D: Deserializer<'a>, T: Default + Deserialize<'a>>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

pub(crate) fn time<'a, D: Deserializer<'a>>(input: D) -> Result<Timestamp, D::Error> {
    let text = Option::<String>::deserialize(input)?;
    text.map_or(Ok(Timestamp::UNIX_EPOCH), |text| text.parse().map_err(D::Error::custom))
}
