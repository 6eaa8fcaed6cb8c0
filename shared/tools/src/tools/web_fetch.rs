//! Fetches a page through the gateway, and gives it as Markdown.

use std::time::Duration;

use reqwest::{
    Response, Url,
    header::{ACCEPT, CONTENT_TYPE, LOCATION},
};
use schemars::JsonSchema;
use serde::Deserialize;
use withy_policy::{Effect, Request, ToolName, hooks::HookEvent};

use crate::{
    Outcome, blocking,
    content::{Content, extract},
    error::ToolError,
    text,
    tools::{Context, Tool},
    web,
};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const PAGE_BYTES: usize = 5 << 20;
const URL_BYTES: usize = 2_000;
const REDIRECTS: usize = 5;
const WANTED: &str = "text/markdown, text/html;q=0.9, */*;q=0.8";

#[derive(Deserialize, JsonSchema)]
pub(super) struct WebFetch {
    #[schemars(with = "String")]
    url: Address,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Address(Url);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Address, Self::Error> {
        match Url::parse(text.trim()) {
            _ if text.len() > URL_BYTES => Err("it is longer than 2000 bytes"),
            // A URL with `user@` could seem to a person to name one host, and lead to another.
            Ok(url) if url.authority().contains('@') => Err("it may not hold a name or a password"),
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Address(url)),
            _ => Err("it must be a whole http:// or https:// address"),
        }
    }
}

impl Address {
    fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }
}

impl Tool for WebFetch {
    const DESCRIPTION: &str = "Fetch a web page, as Markdown. It also reads text, images and PDFs by URL. The user's rules say which domains are open.";

    fn resource(&self) -> Option<String> {
        Some(self.url.host().to_owned())
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        context
            .cancel
            .run_until_cancelled(self.fetch(&context))
            .await
            .ok_or(ToolError::Cancelled)?
    }
}

impl WebFetch {
    async fn fetch(self, context: &Context) -> Result<Outcome, ToolError> {
        let client = context.tool_state.workspace.web.client().await?;
        let mut address = Address(self.url.0.clone());
        for _ in 0..=REDIRECTS {
            context.call_log.touch(address.0.to_string());
            let request = client.get(address.0.clone()).header(ACCEPT, WANTED).timeout(TIME_LIMIT);
            let response = request.send().await.map_err(web::failed)?;
            let location =
                response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(location) = location else { return show(response, context).await };
            let next =
                address.0.join(&String::from_utf8_lossy(location.as_bytes())).map(String::from);
            address = Address::try_from(next.unwrap_or_default()).map_err(|why| {
                ToolError::Advice(format!(
                    "The page redirects to an address that can't be used: {why}."
                ))
            })?;
            self.check_redirect(&address, context)?;
        }
        Err(ToolError::Advice(format!("The page redirects more than {REDIRECTS} times.")))
    }

    /// Fails unless the redirect may be followed. One that needs a person's or a hook's decision takes a new WebFetch call.
    fn check_redirect(&self, address: &Address, context: &Context) -> Result<(), ToolError> {
        let request = Request::Fetch(address.host());
        let workspace = &context.tool_state.workspace;
        let decision = workspace.run_link.rules().decide(&request, &context.places);
        let is_hooked = !workspace
            .hooks
            .for_call(HookEvent::PreToolUse, ToolName::WebFetch.as_str(), &request)
            .is_empty();
        match decision.effect {
            Effect::Deny => Err(ToolError::Denied(format!(
                "the page redirects to `{}`, which a rule denies",
                address.host()
            ))),
            effect
                if !is_hooked && (effect == Effect::Allow || address.host() == self.url.host()) =>
            {
                Ok(())
            }
            _ => Err(ToolError::Advice(format!(
                "The page redirects to {}. To go there, call WebFetch with that address.",
                address.0
            ))),
        }
    }
}

async fn show(response: Response, context: &Context) -> Result<Outcome, ToolError> {
    let status = response.status();
    let url = response.url().to_string();
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|it| it.to_str().ok())
        .unwrap_or_default()
        .to_lowercase();
    let (bytes, is_whole) = web::body(response, PAGE_BYTES).await?;
    let path = url.clone();
    let own = context.clone();
    let mut outcome = blocking::run(&context.cancel, move |_| {
        readable(&bytes, &kind, &own).map_err(|why| ToolError::Undecodable { path, why })
    })
    .await?;
    outcome.output = text::untrusted(&url, &outcome.output);
    if !is_whole {
        outcome.remark(&format!("Only the first {} MiB were fetched.", PAGE_BYTES >> 20));
    }
    if !status.is_success() {
        outcome.is_error = true;
        outcome.remark(&format!("The answer's status is {status}."));
    }
    Ok(outcome)
}

fn readable(bytes: &[u8], kind: &str, context: &Context) -> Result<Outcome, String> {
    let charset = kind.split("charset=").nth(1).and_then(|it| it.split(';').next());
    let named =
        charset.and_then(|it| encoding_rs::Encoding::for_label(it.trim_matches('"').as_bytes()));
    let text = match Content::decode(bytes, &context.tool_state.workspace, &context.cancel)? {
        Content::Text(guessed, _) => named.map_or(guessed, |it| it.decode(bytes).0.into_owned()),
        Content::Pdf(pages) => pages.join("\n\n"),
        Content::Picture(picture, caption) => {
            return Ok(Outcome { pictures: vec![picture], ..Outcome::success(caption) });
        }
        Content::Binary => return Err("it is binary".into()),
    };
    Ok(Outcome::success(if kind.contains("html") {
        extract::pages(text.as_bytes(), &context.tool_state.workspace, &context.cancel)?.concat()
    } else {
        text
    }))
}
