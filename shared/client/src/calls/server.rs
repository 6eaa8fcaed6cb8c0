//! Greeting a coordinator, and what a client does only with a team's server.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep};
use tonic::Status;
use withy_proto::v1::history_piece::Piece;
use withy_proto::{Link, v1};
use withy_run::{Plan, Price};

use super::{ANSWER_LIMIT, Attachment, Client, ClientError, Updates, answer};
use crate::view::Run;

/// How long a server may take to come back, as after an upgrade.
const RETURN_LIMIT: Duration = Duration::from_mins(5);
const RETURN_PAUSE: Duration = Duration::from_millis(500);

/// What a team's server tells a client, which it needs to prepare a plan.
#[derive(Clone)]
pub struct Terms {
    /// The name of this client's token.
    pub token: String,
    pub is_admin: bool,
    pub default_model: Option<String>,
    pub prices: BTreeMap<String, Price>,
}

impl Client {
    /// Makes a client. Also returns the coordinator's version, if its version or protocol differs from this build's.
    pub async fn greet(link: Link) -> Result<(Self, Option<String>), Status> {
        let mut client = Self { link, terms: None, is_alike: true };
        let v1::Version { version, server, protocol } =
            client.api().get_version(v1::GetVersionRequest {}).await?.into_inner();
        client.terms = server.map(|v1::ServerTerms { token, default_model, prices, is_admin }| {
            let prices = prices
                .into_iter()
                .filter_map(|(model, price)| Some((model, price.try_into().ok()?)));
            Terms { token, is_admin, default_model, prices: prices.collect() }
        });
        client.is_alike = version == env!("CARGO_PKG_VERSION") && protocol == withy_proto::PROTOCOL;
        let version = (!client.is_alike).then_some(version);
        Ok((client, version))
    }

    /// Refuses to give work to a local coordinator of another build, which may only show, pause and end runs.
    pub(super) fn may_give_work(&self) -> Result<(), ClientError> {
        let why = "the coordinator is from a different build of withy: pause its runs, and start this command again";
        (self.is_alike || self.terms.is_some())
            .then_some(())
            .ok_or_else(|| ClientError::Refused(why.to_owned()))
    }

    pub async fn is_lost(&self) -> bool {
        answer(ANSWER_LIMIT, self.api().get_version(v1::GetVersionRequest {})).await.is_err()
    }

    /// What the server has of a repository, and which of these Git LFS objects it lacks.
    pub async fn holdings(
        &self,
        repository: &str,
        lfs_objects: Vec<String>,
    ) -> Result<v1::Holdings, ClientError> {
        let request = v1::GetHoldingsRequest { repository: repository.to_owned(), lfs_objects };
        answer(ANSWER_LIMIT, self.api().get_holdings(request)).await
    }

    /// Uploads history with no time limit: a slow connection may take any time, and a dead one fails its keep-alive.
    pub async fn send_history(
        &self,
        history: v1::History,
        pack: impl Stream<Item = v1::Chunk> + Send + 'static,
    ) -> Result<(), ClientError> {
        let pieces = stream::iter([Piece::History(history)]).chain(pack.map(Piece::Pack));
        self.api()
            .send_history(pieces.map(|piece| v1::HistoryPiece { piece: Some(piece) }))
            .await?;
        Ok(())
    }

    /// Starts `plan` on a server, detached, from the base of `like`. Hooks and MCP servers are those of `like`, since
    /// their files and the user's trust in them came with that base. A plan of feedback starts from the result of `like`.
    pub async fn start_like(&self, like: &Run, plan: &Plan) -> Result<Run, ClientError> {
        let spec = answer(ANSWER_LIMIT, self.api().get_spec(v1::RunName::from(like))).await?;
        let is_feedback = plan.planning().is_some_and(|it| it.earlier.is_some());
        let id = withy_run::new_id();
        let mut plan = v1::Plan::from(plan);
        if let Some((settings, earlier)) =
            plan.settings.as_mut().zip(spec.plan.and_then(|it| it.settings))
        {
            (settings.hooks, settings.tools) = (earlier.hooks, earlier.tools);
        }
        let branch = format!("withy/{id}");
        let uncommitted = Vec::new();
        let warnings = Vec::new();
        let spec = v1::RunSpec {
            id,
            plan: Some(plan),
            branch,
            uncommitted,
            warnings,
            round: None,
            is_trial: false,
            contest: None,
            change: is_feedback.then(|| like.next_change()),
            base: if is_feedback { like.head.to_string() } else { spec.base },
            is_base_dirty: false,
            is_exposed: is_feedback && like.tasks.iter().any(|task| task.is_exposed),
            ..spec
        };
        Ok(self.start(spec, None, Attachment::Detached).await?.0)
    }

    pub async fn set_template(&self, spec: v1::RunSpec) -> Result<(), ClientError> {
        answer(ANSWER_LIMIT, self.api().set_template(spec)).await.map(drop)
    }

    /// The specs that a goal can start from on a server.
    pub async fn templates(&self) -> Result<Vec<v1::RunSpec>, ClientError> {
        Ok(answer(ANSWER_LIMIT, self.api().list_templates(v1::ListTemplatesRequest {}))
            .await?
            .templates)
    }

    /// Starts a detached run of `goal` from one of the server's templates.
    pub async fn start_from(
        &self,
        mut template: v1::RunSpec,
        goal: String,
    ) -> Result<Run, ClientError> {
        template.id = withy_run::new_id();
        template.branch = format!("withy/{}", template.id);
        template.plan.get_or_insert_default().goal = Some(goal);
        Ok(self.start(template, None, Attachment::Detached).await?.0)
    }

    /// Reconnects to a run's updates, once its server is back.
    pub async fn rejoin(
        &self,
        run: &Run,
        attachment: Attachment,
    ) -> Result<(Run, Updates), ClientError> {
        when_back(|| self.join(run, attachment)).await
    }
}

/// Retries a call until the server is back, for `RETURN_LIMIT` at most.
pub(super) async fn when_back<T, F: Future<Output = Result<T, ClientError>>>(
    call: impl Fn() -> F,
) -> Result<T, ClientError> {
    let deadline = Instant::now() + RETURN_LIMIT;
    loop {
        sleep(RETURN_PAUSE).await;
        match call().await {
            Err(error) if error.may_pass() && Instant::now() < deadline => {}
            answer => return answer,
        }
    }
}
