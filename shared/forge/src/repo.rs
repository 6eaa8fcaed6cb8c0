//! A repository on a forge, and calls under its path.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::Result;
use crate::forge::Forge;
use crate::http::Answer;
use crate::types::Named;

const MAX_PAGES: usize = 200;

#[derive(Clone)]
pub struct Repo {
    pub forge: Arc<Forge>,
    /// As OWNER/NAME.
    pub path: String,
}

impl Repo {
    /// Another repository of the same forge.
    pub fn beside(&self, path: &str) -> Self {
        Self { forge: self.forge.clone(), path: path.to_owned() }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.url().eq_ignore_ascii_case(&other.url())
    }

    pub fn url(&self) -> String {
        format!("{}/{}", self.forge.settings.url, self.path)
    }

    pub fn owner(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }

    /// The git config that sends the token to this repository, and to no other.
    pub async fn git_config(&self) -> Result<Vec<(String, String)>> {
        let login =
            STANDARD.encode(format!("x-access-token:{}", self.forge.token(&self.path).await?));
        let entry = |suffix| {
            (
                format!("http.{}{suffix}.extraheader", self.url()),
                format!("Authorization: Basic {login}"),
            )
        };
        Ok(["", ".git"].map(entry).into())
    }

    /// The repository that it is a fork of.
    pub async fn parent(&self) -> Result<Option<Self>> {
        let parent = self.get::<Value>("").await?["parent"].take();
        Ok(serde_json::from_value::<Named>(parent).ok().map(|it| self.beside(&it.full_name)))
    }

    pub(crate) async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Answer> {
        let path = format!("repos/{}/{path}", self.path);
        self.forge
            .http
            .call(method, path.trim_end_matches('/'), body, &self.forge.token(&self.path).await?)
            .await
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, None).await?.json()
    }

    /// Reads every page of a list, which is the response itself or its `field`.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        field: Option<&str>,
    ) -> Result<Vec<T>> {
        // The `next` link is not enough: a cached page lacks it even if a page has been added since. Gitea also omits it for some
        // lists, returns short pages for others, and repeats a few whole on every page.
        let (size, full) =
            if self.forge.is_github() { ("per_page=100", 100) } else { ("limit=50", 20) };
        let (mut items, mut last) = (Vec::new(), Vec::new());
        for page in 1.. {
            let joint = if path.contains('?') { '&' } else { '?' };
            let answer =
                self.call(Method::GET, &format!("{path}{joint}{size}&page={page}"), None).await?;
            if answer.body == last {
                break;
            }
            let mut list: Value = answer.json()?;
            let list = field.map_or(list.clone(), |field| list[field].take());
            let list: Option<Vec<T>> =
                serde_json::from_value(list).map_err(|error| answer.unreadable(error))?;
            let has_more = answer.has_next || list.as_ref().is_some_and(|it| it.len() >= full);
            items.extend(list.into_iter().flatten());
            match has_more {
                true if page == MAX_PAGES => {
                    return Err(answer.unreadable(format!("it has over {MAX_PAGES} pages")));
                }
                true => last = answer.body,
                false => break,
            }
        }
        Ok(items)
    }

    /// The GraphQL variables that select an issue or a pull request.
    pub(crate) fn variables(&self, number: u64) -> Value {
        json!({"owner": self.owner(), "name": self.path.rsplit('/').next(), "number": number})
    }

    pub(crate) async fn graphql(&self, query: &str, variables: Value) -> Result<Value> {
        // The GraphQL endpoint is beside `v3` on Enterprise Server, and at the root on github.com.
        let body = json!({"query": query, "variables": variables});
        let answer = self
            .forge
            .http
            .call(Method::POST, "../graphql", Some(&body), &self.forge.token(&self.path).await?)
            .await?;
        let mut said: Value = answer.json()?;
        match said["errors"][0]["message"].as_str() {
            Some(message) => Err(answer.unreadable(message)),
            None => Ok(said["data"].take()),
        }
    }
}
