//! Web access for tools, which always goes through the gateway.

use std::{error::Error, sync::Arc};

use reqwest::{Client, ClientBuilder, Proxy, Response};
use tokio::{sync::OnceCell, task::spawn_blocking};

use crate::error::ToolError;

type Builder = dyn Fn() -> ClientBuilder + Send + Sync;

#[derive(Clone)]
pub struct Web {
    gateway: String,
    token: String,
    builder: Arc<Builder>,
    /// Made on first use, as certificates are slow to load.
    proxied: OnceCell<Client>,
}

impl Web {
    /// `builder` may block. Its clients must follow no redirect, and have no proxy.
    pub fn new(
        gateway: String,
        token: String,
        builder: impl Fn() -> ClientBuilder + Send + Sync + 'static,
    ) -> Web {
        Web { gateway, token, builder: Arc::new(builder), proxied: OnceCell::new() }
    }

    /// A client that can reach only what the gateway lets it.
    pub(crate) async fn client(&self) -> Result<Client, ToolError> {
        let build = async || {
            let proxy = Proxy::all(&self.gateway).map_err(failed)?.basic_auth("withy", &self.token);
            self.builder().await?.proxy(proxy).build().map_err(failed)
        };
        self.proxied.get_or_try_init(build).await.cloned()
    }

    pub(crate) async fn search(&self, query: String) -> Result<Response, ToolError> {
        let client = self.builder().await?.build().map_err(failed)?;
        let request = client.post(format!("{}/search", self.gateway)).bearer_auth(&self.token);
        request.body(query).send().await.map_err(failed)
    }

    async fn builder(&self) -> Result<ClientBuilder, ToolError> {
        let builder = self.builder.clone();
        Ok(spawn_blocking(move || builder()).await?)
    }
}

/// The start of a body, and whether that is all of it.
pub(crate) async fn body(
    mut response: Response,
    limit: usize,
) -> Result<(Vec<u8>, bool), ToolError> {
    let mut bytes = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(failed)? {
        bytes.extend(piece);
        if bytes.len() > limit {
            bytes.truncate(limit);
            return Ok((bytes, false));
        }
    }
    Ok((bytes, true))
}

/// Reports the whole chain of causes, since the outermost error says only that the request failed.
pub(crate) fn failed(error: reqwest::Error) -> ToolError {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    ToolError::Advice(format!("The request failed: {}.", causes.join(": ")))
}
