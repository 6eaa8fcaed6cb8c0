//! How the dashboard starts and resumes runs.

use futures::FutureExt;
use futures::future::BoxFuture;
use withy_client::view::Run;
use withy_client::{Attachment, Client};
use withy_config::{Flags, Goal, Sources};
use withy_run::{Approver, Budget, Planning};

/// Starts and resumes runs, and leaves them detached. An error is a sentence for the user.
pub trait Starter: Send + Sync {
    /// Starts a run, and returns its id. Where there is no checkout, `like` names a repository of the forge service, or else a
    /// run whose commit and settings are reused.
    fn start<'a>(
        &'a self,
        client: &'a Client,
        goal: String,
        like: &'a str,
    ) -> BoxFuture<'a, Result<String, String>>;

    fn resume<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
        budget: Budget,
    ) -> BoxFuture<'a, Result<(), String>>;

    /// Starts a feedback round on the result of `run`, and returns its id. Its plan is accepted without asking.
    fn feedback<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
        goal: String,
    ) -> BoxFuture<'a, Result<String, String>>;

    /// Applies the run's result. Like `publish`, it returns a message that says what was done.
    fn apply<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
    ) -> BoxFuture<'a, Result<String, String>>;

    fn publish<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
    ) -> BoxFuture<'a, Result<String, String>>;
}

/// Starts runs on a team's server, where there is no checkout to read settings from.
pub struct Hosted;

impl Starter for Hosted {
    fn start<'a>(
        &'a self,
        client: &'a Client,
        text: String,
        like: &'a str,
    ) -> BoxFuture<'a, Result<String, String>> {
        let start = async move {
            let templates = client.templates().await.map_err(|error| error.to_string())?;
            if let Some(template) = templates.into_iter().find(|it| name_of(it) == like) {
                return Ok(client
                    .start_from(template, text)
                    .await
                    .map_err(|error| error.to_string())?
                    .id);
            }
            let like = client.run(None, like).await.map_err(|error| error.to_string())?;
            start_like(client, &like, text, Planning { approver: Approver::Person, earlier: None })
                .await
        };
        start.boxed()
    }

    fn feedback<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
        goal: String,
    ) -> BoxFuture<'a, Result<String, String>> {
        start_like(
            client,
            run,
            goal,
            Planning { approver: Approver::Advance, earlier: Some(run.as_earlier()) },
        )
        .boxed()
    }

    fn apply<'a>(&'a self, _: &'a Client, run: &'a Run) -> BoxFuture<'a, Result<String, String>> {
        async {
            Err(format!("this dashboard has no checkout: run `withy apply {}` in yours", run.id))
        }
        .boxed()
    }

    fn publish<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
    ) -> BoxFuture<'a, Result<String, String>> {
        client.open_pull_request(run).map(|said| said.map_err(|error| error.to_string())).boxed()
    }

    fn resume<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
        budget: Budget,
    ) -> BoxFuture<'a, Result<(), String>> {
        let resumed = client.resume(run, None, budget, Attachment::Detached);
        resumed.map(|resumed| resumed.map(drop).map_err(|error| error.to_string())).boxed()
    }
}

/// The name of the repository that a template is for.
pub fn name_of(template: &withy_proto::v1::RunSpec) -> &str {
    template.hosting.as_ref().map_or("", |hosting| &hosting.repository_name)
}

async fn start_like(
    client: &Client,
    like: &Run,
    text: String,
    planning: Planning,
) -> Result<String, String> {
    let (default_model, server_prices) =
        client.terms.clone().map(|it| (it.default_model, it.prices)).unwrap_or_default();
    let sources = Sources {
        goal: Some(Goal { text, planning }),
        earlier: Some(client.plan(like).await.map_err(|error| error.to_string())?),
        flags: Flags { wait_for_approvals: true, ..Flags::default() },
        is_for_server: true,
        default_model,
        server_prices,
        ..Sources::default()
    };
    let plan = withy_config::load(&sources)
        .map_err(|error| format!("{}: {}", error.cause(), error.remedy()))?;
    Ok(client.start_like(like, &plan).await.map_err(|error| error.to_string())?.id)
}
