//! What the dashboard's buttons do in the user's checkout.

use futures::FutureExt;
use futures::future::BoxFuture;
use withy_checkout::apply::Apply;
use withy_checkout::push::Care;
use withy_checkout::{Consent, LocalInputs, Repository};
use withy_dashboard::Starter;
use withy_run::{Approver, Budget, Planning};

use crate::client::{Attachment, Client};
use crate::commands::apply;
use crate::error::{Error, Result};
use crate::flags::{StartFlags, goal_text};
use crate::forge::{Forges, Route, catch_up};
use crate::start;
use crate::view::Run;

pub struct FromCheckout {
    pub repository: Repository,
    pub flags: StartFlags,
}

impl Starter for FromCheckout {
    fn start<'a>(
        &'a self,
        _: &'a Client,
        text: String,
        _: &'a str,
    ) -> BoxFuture<'a, Result<String, String>> {
        let start = async move {
            let text = goal_text(text.as_ref())?;
            let request = self.flags.for_goal(&self.repository, text, Approver::Person)?;
            Ok(start::detach(&self.repository, request).await?.id)
        };
        start.map(|started: Result<_>| started.map_err(|error| error.to_text())).boxed()
    }

    fn resume<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
        budget: Budget,
    ) -> BoxFuture<'a, Result<(), String>> {
        let resume = async move {
            withy_checkout::series::of(client, &self.repository.home()?, run).await?;
            let inputs = LocalInputs::to_resume(Some(&self.repository), run, false).await?;
            client.resume(run, inputs.to_wire(), budget, Attachment::Detached).await?;
            Ok(())
        };
        resume.map(|resumed: Result<_>| resumed.map_err(|error| error.to_text())).boxed()
    }

    fn feedback<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
        goal: String,
    ) -> BoxFuture<'a, Result<String, String>> {
        told(async move {
            let mut request = self.flags.request(&self.repository);
            let pushed = catch_up(client, &self.repository, run, request.consent).await?;
            let earlier =
                Some(request.continue_from(client, &self.repository, run.clone(), pushed).await?);
            request.set_goal(
                &self.repository,
                goal,
                Planning { approver: Approver::Advance, earlier },
            )?;
            Ok(start::detach(&self.repository, request).await?.id)
        })
    }

    fn apply<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
    ) -> BoxFuture<'a, Result<String, String>> {
        let repository = &self.repository;
        let asked = Apply {
            client,
            repository,
            run,
            squash: false,
            message: None,
            is_trusted: false,
            limit: apply::ATTENDED_LIMIT,
            has_terminal: false,
        };
        told(apply::and_tell(asked))
    }

    fn publish<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
    ) -> BoxFuture<'a, Result<String, String>> {
        told(async move {
            let forges = Forges::of(&self.repository, Consent::REMEMBERED)?;
            let route = Route::of_checkout(&forges, &self.repository, &run.change).await?;
            let care = Care { is_seen: true, skips_hooks: false };
            Ok(route
                .publish(client, &self.repository, run, None, care)
                .await
                .map_err(Error::from)?
                .to_string())
        })
    }
}

fn told<'a>(
    work: impl Future<Output = Result<String>> + Send + 'a,
) -> BoxFuture<'a, Result<String, String>> {
    work.map(|done| done.map_err(|error| error.to_text())).boxed()
}
