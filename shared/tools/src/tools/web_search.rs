//! Asks the user's search engine, through the gateway.

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Outcome,
    error::ToolError,
    text,
    tools::{Context, Tool},
    web,
};

const QUERY_CHARS: usize = 400;
const ANSWER_BYTES: usize = 4 << 20;
const RESULTS: usize = 10;
const FIELD_CHARS: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub(super) struct WebSearch {
    query: String,
    allowed_domains: Option<Vec<String>>,
    blocked_domains: Option<Vec<String>>,
}

impl Tool for WebSearch {
    const DESCRIPTION: &str = "Search the web. Gives titles, addresses and excerpts.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        if self.query.trim().is_empty() || self.query.chars().count() > QUERY_CHARS {
            return Err(ToolError::Advice(format!(
                "The query must have 1 to {QUERY_CHARS} characters."
            )));
        }
        let answer = context
            .cancel
            .run_until_cancelled(self.ask(&context))
            .await
            .ok_or(ToolError::Cancelled)??;
        // SearXNG's shape, or Brave's.
        let results = answer["results"].as_array().or(answer["web"]["results"].as_array());
        let is_open = |result: &&Value| {
            let url = Url::parse(result["url"].as_str().unwrap_or_default());
            url.is_ok_and(|url| {
                url.host_str().is_some_and(|host| {
                    self.wants(host) && !context.rules.denies_domain(host.trim_end_matches('.'))
                })
            })
        };
        let shown: Vec<_> =
            results.into_iter().flatten().filter(is_open).take(RESULTS).map(describe).collect();
        Ok(Outcome::success(if shown.is_empty() {
            "[No results.]".into()
        } else {
            text::untrusted("a web search", &shown.join("\n\n"))
        }))
    }
}

impl WebSearch {
    fn wants(&self, host: &str) -> bool {
        let covers = |domains: &Vec<String>| {
            domains.iter().any(|it| format!(".{host}").ends_with(&format!(".{it}")))
        };
        self.allowed_domains.as_ref().is_none_or(|it| it.is_empty() || covers(it))
            && !self.blocked_domains.as_ref().is_some_and(covers)
    }

    async fn ask(&self, context: &Context) -> Result<Value, ToolError> {
        let workspace = &context.tool_state.workspace;
        let response = workspace.web.search(self.query.clone()).await?;
        let is_success = response.status().is_success();
        let (body, _) = web::body(response, ANSWER_BYTES).await?;
        let why = match serde_json::from_slice(&body) {
            Ok(answer) if is_success => return Ok(answer),
            _ if is_success => {
                "the search engine's answer is not JSON: check `search.base_url`".into()
            }
            _ => String::from_utf8_lossy(&body),
        };
        workspace.run_link.warn(format!("WebSearch failed: {why}")).await;
        Err(ToolError::Advice(format!("The search failed: {why}.")))
    }
}

fn describe(result: &Value) -> String {
    let fields = ["title", "url", "content", "description"].map(|key| result[key].as_str());
    let lines = fields.into_iter().flatten().map(|text| {
        format!("{text:.FIELD_CHARS$}").replace("<strong>", "").replace("</strong>", "")
    });
    lines.collect::<Vec<_>>().join("\n")
}
