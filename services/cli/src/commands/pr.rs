use withy_checkout::launch::Spec;
use withy_checkout::push::Care;
use withy_checkout::{Consent, Repository};

use crate::error::{Error, Exit, Result};
use crate::forge::{Forges, Published, Route};
use crate::lookup::{self, RunName};
use crate::terminal::{self, Tone};
use crate::view::json;
use crate::{loops, start};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// The target branch of a new pull request [default: the branch that the run began on, or else the default branch]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Skip your git hooks
    #[arg(long)]
    no_verify: bool,
    /// Trust the repository's current settings
    #[arg(long)]
    trust: bool,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy pr
  withy pr k3x9 --into release/2.1

Your hooks run as you, and on the agents' code, so read `withy diff` first.

Exit codes:
  0    pushed, or there was nothing to push
  1    refused, or the push or the forge failed; the result is kept
  2    usage error";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let mut found = self.run.find().await?;
        loops::warn_of_later_rounds(&found).await?;
        let id = &found.run.id;
        if !found.run.status.has_ended() {
            return Err(Error::new(format!("run {id} has not ended"))
                .hint(format!("finish it with `withy resume {id}`, or keep what has landed with `withy cancel {id}`")));
        }
        let repository = found.repository_to("push")?;
        let forges = Forges::of(repository, Consent::given(self.trust))?;
        let route = Route::of_checkout(&forges, repository, &found.run.change)
            .await
            .map_err(|error| error.with_exit(Exit::NotAllLanded))?;
        let care = Care { is_seen: true, skips_hooks: self.no_verify };
        let published = route.publish(&found.client, repository, &found.run, self.into, care).await;
        let published =
            published.map_err(|error| Error::from(error).with_exit(Exit::NotAllLanded))?;
        found.run.change.pull_request = published.pull_request();
        let delivery = found.locate().await;
        if self.json {
            terminal::note_line(Tone::Plain, &published.to_string());
        }
        terminal::show_either(self.json, &json::result(&found.run, &delivery), |page| {
            page.line(Tone::Plain, &published.to_string())
        })?;
        Ok(Exit::Success)
    }
}

/// `withy run --pr`. If the result could not be published, the run is refused before any money is spent.
pub async fn run_and_publish(
    repository: &Repository,
    spec: &Spec,
    consent: Consent,
    as_json: bool,
) -> Result<Exit> {
    let route =
        Route::of_checkout(&Forges::of(repository, consent)?, repository, &spec.change).await?;
    route.refuse_unpushed(repository, spec).await?;
    let mut stopped = start::run(repository, spec, as_json).await?;
    let mut steps = stopped.steps();
    if !stopped.run.status.has_ended() {
        steps.push((format!("withy pr {}", spec.id), "once it has ended"));
        return stopped.show_with(None, &steps, as_json);
    }
    let care = Care { is_seen: false, skips_hooks: false };
    let publish = async {
        let client = lookup::connect(Some(repository)).await?;
        Ok::<Published, Error>(route.publish(&client, repository, &stopped.run, None, care).await?)
    };
    match publish.await {
        Ok(published) => {
            stopped.run.change.pull_request = published.pull_request();
            if as_json {
                terminal::note_line(Tone::Plain, &published.to_string());
            }
            if let Some(pull_request) = published.pull_request() {
                steps = vec![(
                    format!("withy follow {}", pull_request.url),
                    "fix it after reviews and CI failures",
                )];
            }
            stopped.show_with(Some(&published.to_string()), &steps, as_json)
        }
        Err(error) => {
            steps.push((format!("withy pr {}", spec.id), "push it yourself"));
            stopped.show_with(None, &steps, as_json)?;
            Err(error.with_exit(Exit::NotAllLanded))
        }
    }
}
