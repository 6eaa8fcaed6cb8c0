//! The one handle through which every kind of model is asked.

use std::sync::Arc;

use withy_run::transcript::Reply;

use crate::remote::Remote;
use crate::reply::make_ids_unique;
use crate::script::Part;
use crate::wire::bind_thinking;
use crate::{CallLimits, Endpoint, ModelError, Request, Script, Thinking};

const USUAL_WINDOW: usize = 200_000;

/// A model that can be asked. Clones share connections and what was learnt about the server.
#[derive(Clone)]
pub struct Model(Source, Thinking);

#[derive(Clone)]
enum Source {
    Remote(Arc<Remote>),
    Scripted(Arc<Part>),
}

impl Model {
    /// The model `id` at a provider. Nothing is sent until it is asked.
    pub fn remote(endpoint: Endpoint, id: &str, limits: CallLimits) -> Result<Model, ModelError> {
        // The gateway speaks plain HTTP, so the system's roots, which are slow to load, are left out.
        Model::remote_through(crate::client_builder().tls_certs_only([]), endpoint, id, limits)
    }

    /// Like [`Model::remote`], for an endpoint that needs a proxy or certificates.
    pub fn remote_through(
        client: reqwest::ClientBuilder,
        endpoint: Endpoint,
        id: &str,
        limits: CallLimits,
    ) -> Result<Model, ModelError> {
        Ok(Model(
            Source::Remote(Arc::new(Remote::new(client, endpoint, id, limits)?)),
            Thinking::default(),
        ))
    }

    /// A model that plays the replies which `script` has for `task`.
    pub fn scripted(script: &Script, task: &str) -> Model {
        Model(Source::Scripted(Arc::new(script.part(task))), Thinking::default())
    }

    pub fn with_thinking(self, thinking: Thinking) -> Model {
        Model(self.0, thinking)
    }

    /// Its context window in tokens, or a usual one if that is not known.
    pub fn window(&self) -> usize {
        match &self.0 {
            Source::Remote(remote) => remote.window().unwrap_or(USUAL_WINDOW),
            Source::Scripted(_) => USUAL_WINDOW,
        }
    }

    pub fn id(&self) -> &str {
        match &self.0 {
            Source::Remote(remote) => remote.id(),
            Source::Scripted(_) => "scripted",
        }
    }

    pub fn provider(&self) -> &str {
        match &self.0 {
            Source::Remote(remote) => remote.provider(),
            Source::Scripted(_) => "script",
        }
    }

    /// Gets the next reply, asking again if its stream breaks. Dropping the future cancels the call.
    pub async fn ask(&self, request: &Request) -> Result<Reply, ModelError> {
        let mut reply = match &self.0 {
            Source::Remote(remote) => remote.ask(request, self.1).await?,
            Source::Scripted(part) => part.ask(request).await?,
        };
        make_ids_unique(&mut reply, request);
        bind_thinking(&mut reply, request);
        Ok(reply)
    }

    /// Whether the model plays a script. A script has only the task's own replies, so it can't answer extra requests, such as for
    /// a summary.
    pub fn is_scripted(&self) -> bool {
        matches!(self.0, Source::Scripted(_))
    }

    /// A call of `/responses/compact`, unless the server is known to have no such route.
    pub fn compact<'a>(
        &'a self,
        request: &'a Request,
    ) -> Option<impl Future<Output = Result<Reply, ModelError>>> {
        match &self.0 {
            Source::Remote(remote) if remote.may_compact() => Some(remote.compact(request)),
            _ => None,
        }
    }
}
