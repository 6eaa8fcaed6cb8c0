//! Starts a run on the coordinator that the command was pointed at.

use withy_checkout::Repository;
use withy_checkout::launch::{Loaded, Request, Spec};

use crate::client::{self, Attachment, Client, Updates};
use crate::error::Result;
use crate::follow::{Follower, Stopped, is_interactive};
use crate::view::Run;
use crate::{consolidate, terminal};

/// A placeholder plan, for a spec that is needed only for its settings.
pub const IDLE_PLAN: &str = "limits.replans = 0\n[[task]]\nid = 'check'\nrun = 'true'\n";

pub async fn prepare(repository: &Repository, request: Request) -> Result<Spec> {
    let terms =
        if repository.name.is_some() { client::connect_to_server().await?.terms } else { None };
    let needs_coordinator = repository.name.is_none() && !request.consent.is_dry_run;
    let loaded = Loaded::read(repository, request, terms)?;
    // The coordinator starts while the sandbox and the repository are checked. The client keeps it from exiting meanwhile.
    let reach = async {
        match needs_coordinator {
            true => client::connect(&repository.home()?).await.map(Some),
            false => Ok(None),
        }
    };
    match tokio::join!(Spec::prepare(repository, loaded), reach) {
        (Ok(spec), reached) => reached.map(|_| spec),
        (Err(refusal), reached) => {
            // Show its error too, since a coordinator reports a damaged journal only once.
            if let Err(error) = reached {
                terminal::note(|page| page.error(&error));
            }
            Err(refusal.into())
        }
    }
}

/// Starts the run, and follows it until it stops.
pub async fn run(repository: &Repository, spec: &Spec, as_json: bool) -> Result<Stopped> {
    let client = &connect(repository, spec).await?;
    let attachment = Attachment::Owner { is_interactive: is_interactive(as_json) };
    let start = start(client, repository, spec, attachment);
    let follower = Follower { client, repository: Some(repository), attachment };
    let stopped = follower.follow(&spec.id, start).await?;
    let stopped = follower.settle_plan(stopped, &spec.inputs, false).await?;
    if stopped.run.status.has_ended() && !spec.is_trial {
        consolidate::after_run(client, repository, &stopped.run).await;
        crate::retention::after_run(client, repository).await;
    }
    Ok(stopped)
}

/// Starts the run without following it.
pub async fn detach(repository: &Repository, request: Request) -> Result<Run> {
    let spec = prepare(repository, request).await?;
    let client = connect(repository, &spec).await?;
    let (run, ..) = start(&client, repository, &spec, Attachment::Detached).await?;
    crate::retention::after_run(&client, repository).await;
    Ok(run)
}

/// Reaches the coordinator, and sends it the base.
pub async fn connect(repository: &Repository, spec: &Spec) -> Result<Client> {
    let client = client::connect(&repository.home()?).await?;
    spec.send_base(&client, repository).await?;
    Ok(client)
}

pub async fn start(
    client: &Client,
    repository: &Repository,
    spec: &Spec,
    attachment: Attachment,
) -> Result<(Run, Updates)> {
    let reconnect = async { client::connect(&repository.home().ok()?).await.ok() };
    Ok(spec.start(client, repository, attachment, reconnect).await?)
}
