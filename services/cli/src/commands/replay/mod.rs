mod difference;
mod noise;

use std::collections::HashSet;
use std::time::Duration;

use serde_json::json;
use withy_checkout::launch::Spec;
use withy_model::Script;
use withy_run::transcript::{Entry, Transcript};
use withy_run::{Duty, Plan};

use self::difference::Difference;
use self::noise::Noise;
use crate::client::Client;
use crate::error::{Error, Exit, Result};
use crate::lookup::{Found, RunName};
use crate::view::Run;
use crate::{start, terminal};

/// Recorded replies arrive instantly, so a task that lost a race to land could win it in the replay. To prevent that, such tasks
/// start this far apart, in the order in which they ended.
const LOSER_LAG: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Trust the repository's current hooks and .worktreeinclude
    #[arg(long)]
    trust: bool,
    /// Print the comparison as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy replay k3x9
  withy replay last --json | jq .difference

Exit codes:
  0    the tree and every task's status are the same
  1    they are not
  2    nothing was started
  3    the replay paused
  130  Ctrl-C paused the replay";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let Found { client, repository, run } = self.run.find().await?;
        let repository = repository.ok_or_else(|| {
            Error::new("a replay needs the run's repository")
                .hint("go to a folder of that repository")
        })?;
        if !run.status.has_ended() {
            return Err(Error::new(format!("run {} has not ended", run.id))
                .hint(format!("let it end first, or finish it with `withy resume {}`", run.id)));
        }
        let home = repository.home()?;
        let name = withy_git::folder_name(repository.git.top());
        let plan = recorded_plan(&client, &run, &Noise::new(home.path(), &name, &[])).await?;
        let refs = client.refs(&run.id).await?.unwrap_or_default();
        let spec = Spec::replay(&repository, &run, plan, refs, self.trust).await?;
        let stopped = start::run(&repository, &spec, self.json).await?;
        let replay = stopped.run.clone();
        if !replay.status.has_ended() {
            return stopped.show(self.json);
        }

        let noise = Noise::new(home.path(), &name, &[&run.id, &replay.id]);
        let in_result = [
            difference::in_statuses(&run, &replay),
            difference::in_trees(&patch(&client, &run).await?, &patch(&client, &replay).await?),
        ];
        let is_same = in_result.iter().all(Option::is_none);
        let [in_statuses, in_trees] = in_result;
        let first = first_in_calls(&client, &run, &replay, &noise).await?;
        let first = first.or(in_statuses).or_else(|| difference::in_files(&run, &replay));
        let first = first.or(in_trees);
        if self.json {
            terminal::show_json(&json!({
                "schema_version": 1,
                "run": run.id,
                "replay": replay.id,
                "same": is_same,
                "difference": first,
            }))?;
        } else {
            stopped.show_with(Some(&verdict(&run, is_same, first.as_ref())), &[], false)?;
        }
        Ok(if is_same { Exit::Success } else { Exit::NotAllLanded })
    }
}

/// The run's plan, with a script of its recorded replies in place of each agent's model.
async fn recorded_plan(client: &Client, run: &Run, noise: &Noise) -> Result<Plan> {
    let mut scripts = Vec::new();
    let mut losers = 0;
    let mut tasks = Vec::from_iter(&run.tasks);
    tasks.sort_by_key(|task| task.stopped);
    for task in tasks {
        let transcript = transcript(client, run, &task.id).await?;
        let replies = transcript.entries().iter().filter_map(|entry| match entry {
            Entry::Reply(reply) => Some(reply),
            _ => None,
        });
        let is_later_opening = |entry: &Entry| matches!(entry, Entry::Opening { .. });
        let was_sent_back =
            task.duty == Duty::Work && transcript.entries().iter().any(is_later_opening);
        losers += u32::from(was_sent_back);
        let lag = if was_sent_back { LOSER_LAG * losers } else { Duration::ZERO };
        scripts.push(Script::record(&task.id, replies, lag, |arguments| noise.unpin(arguments)));
    }
    let plan = client.plan(run).await?;
    if let Some(agent) = plan.needed_models().find_map(|model| model.agent()) {
        return Err(Error::new(format!(
            "run {} can't be replayed, since withy does not record the model replies of `{agent}`",
            run.id
        ))
        .hint(format!("`withy logs {} TASK` shows what it did", run.id)));
    }
    let plan = plan.scripted(scripts.concat());
    plan.map_err(|error| Error::new(error.cause()).context("the run's replies can't be replayed"))
}

/// Finds the first differing tool call. Tasks go in start order, since a later one may differ only as a consequence.
async fn first_in_calls(
    client: &Client,
    run: &Run,
    replay: &Run,
    noise: &Noise,
) -> Result<Option<Difference>> {
    let mut tasks: Vec<_> = run.tasks.iter().collect();
    let in_replay: HashSet<_> = replay.tasks.iter().map(|task| &task.id).collect();
    tasks.retain(|task| in_replay.contains(&task.id));
    tasks.sort_by_key(|task| (task.started.is_none(), task.started));
    for task in tasks {
        let recorded = transcript(client, run, &task.id).await?;
        let replayed = transcript(client, replay, &task.id).await?;
        let found = difference::in_calls(&task.id, recorded.entries(), replayed.entries(), noise);
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

async fn transcript(client: &Client, run: &Run, task: &str) -> Result<Transcript> {
    Transcript::parse(&client.verbatim_transcript(run, task).await?)
        .map_err(|error| Error::new(error).context(&format!("task {task} of run {}", run.id)))
}

async fn patch(client: &Client, run: &Run) -> Result<Vec<u8>> {
    Ok(client.diff(run, None).await?.gather().await?)
}

fn verdict(run: &Run, is_same: bool, first: Option<&Difference>) -> String {
    let id = &run.id;
    match first {
        None => format!("The replay is the same as run {id}."),
        Some(first) if is_same => {
            format!(
                "The replay ends with the same tree and statuses as run {id}, but differs in {first}"
            )
        }
        Some(first) => format!("The replay differs from run {id}, first in {first}"),
    }
}
