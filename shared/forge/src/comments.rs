//! Comments and reviews.

use std::collections::HashSet;

use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::error::Result;
use crate::repo::Repo;
use crate::types::{User, or_default, time};

const THREADS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) { \
    repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) { \
    pageInfo { hasNextPage endCursor } nodes { isResolved comments(first: 100) { nodes { fullDatabaseId } } } } } } }";

/// A comment, a review's own text, or a comment on a line.
pub struct Comment {
    /// Unique among the comments of its issue or pull request.
    pub key: String,
    pub author: User,
    pub body: String,
    pub created: Timestamp,
    /// Its file, and its line if it has one.
    pub place: Option<(String, Option<u64>)>,
    /// Whether it counts as a request for changes even without mentioning withy.
    pub is_review: bool,
}

#[derive(Deserialize)]
struct Written {
    id: u64,
    #[serde(deserialize_with = "or_default")]
    user: User,
    #[serde(default, deserialize_with = "or_default")]
    body: String,
    #[serde(default, alias = "submitted_at", deserialize_with = "time")]
    created_at: Timestamp,
    // Fields of a review.
    #[serde(default)]
    state: String,
    #[serde(default)]
    dismissed: bool,
    #[serde(default)]
    comments_count: u64,
    // Fields of a comment on a line.
    path: Option<String>,
    line: Option<u64>,
    original_line: Option<u64>,
    position: Option<u64>,
    original_position: Option<u64>,
    pull_request_review_id: Option<u64>,
    in_reply_to_id: Option<u64>,
    resolver: Option<IgnoredAny>,
}

impl Written {
    fn into_comment(self, kind: &str, line: Option<u64>, is_review: bool) -> Comment {
        let Self { id, user, body, created_at, path, .. } = self;
        Comment {
            key: format!("{kind}{id}"),
            author: user,
            body,
            created: created_at,
            place: path.map(|it| (it, line)),
            is_review,
        }
    }
}

impl Repo {
    pub async fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        let written: Vec<Written> = self.list(&format!("issues/{number}/comments"), None).await?;
        Ok(written.into_iter().map(|it| it.into_comment("c", None, false)).collect())
    }

    pub async fn comment(&self, number: u64, text: &str) -> Result<()> {
        self.call(Method::POST, &format!("issues/{number}/comments"), Some(&json!({"body": text})))
            .await
            .map(drop)
    }

    /// The comments of a pull request's reviews, except reviews that are unsent, dismissed or followed by their author's
    /// approval.
    pub async fn reviews(&self, number: u64) -> Result<Vec<Comment>> {
        let all: Vec<Written> = self.list(&format!("pulls/{number}/reviews"), None).await?;
        let approvals = Vec::from_iter(
            all.iter().filter(|it| it.state == "APPROVED").map(|it| (it.user.login.clone(), it.id)),
        );
        let stands = |review: &Written| {
            !review.dismissed
                && !["PENDING", "DISMISSED", "REQUEST_REVIEW"].contains(&review.state.as_str())
                && !approvals.iter().any(|(login, id)| review.user.is(login) && *id > review.id)
        };
        let reviews = Vec::from_iter(all.into_iter().filter(stands));
        let mut comments = self.on_lines(number, &reviews).await?;
        let said = reviews.into_iter().filter(|it| !it.body.trim().is_empty());
        comments.extend(said.map(|it| {
            let asks = it.state != "APPROVED";
            it.into_comment("r", None, asks)
        }));
        Ok(comments)
    }

    /// The keys of the comments in threads that are resolved. Gitea's are left out of [`Repo::reviews`] already.
    pub async fn resolved(&self, number: u64) -> Result<HashSet<String>> {
        let mut keys = HashSet::new();
        let mut variables = self.variables(number);
        while self.forge.is_github() {
            let said = self.graphql(THREADS, variables.clone()).await?;
            let page = &said["repository"]["pullRequest"]["reviewThreads"];
            let threads = page["nodes"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["isResolved"] == true);
            let comments = threads.flat_map(|it| it["comments"]["nodes"].as_array()).flatten();
            keys.extend(
                comments.filter_map(|it| Some(format!("l{}", it["fullDatabaseId"].as_str()?))),
            );
            if page["pageInfo"]["hasNextPage"] != true {
                break;
            }
            variables["after"] = page["pageInfo"]["endCursor"].clone();
        }
        Ok(keys)
    }

    async fn on_lines(&self, number: u64, reviews: &[Written]) -> Result<Vec<Comment>> {
        if self.forge.is_github() {
            let mut written: Vec<Written> =
                self.list(&format!("pulls/{number}/comments"), None).await?;
            written.retain(|it| {
                reviews.iter().any(|review| Some(review.id) == it.pull_request_review_id)
            });
            let comment = |it: Written| {
                let (line, begins_thread) =
                    (it.line.or(it.original_line), it.in_reply_to_id.is_none());
                it.into_comment("l", line, begins_thread)
            };
            return Ok(written.into_iter().map(comment).collect());
        }
        let mut comments = Vec::new();
        for review in reviews.iter().filter(|it| it.comments_count > 0) {
            let written: Vec<Written> =
                self.get(&format!("pulls/{number}/reviews/{}/comments", review.id)).await?;
            comments.extend(written.into_iter().filter(|it| it.resolver.is_none()).map(|it| {
                let line = it.position.filter(|line| *line > 0).or(it.original_position);
                it.into_comment("l", line, true)
            }));
        }
        Ok(comments)
    }
}
