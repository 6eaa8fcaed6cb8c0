//! What a parent agent can do. No tool takes a command, a check, a model or a limit, and none answers a request.

use std::time::Duration;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use withy_checkout::Repository;
use withy_checkout::delivery::Delivery;
use withy_config::Draft;
use withy_run::Approver;
use withy_run::words::keep_ends_in_bytes;

use crate::client::ClientError;
use crate::error::{Error, Result};
use crate::flags::{StartFlags, goal_text};
use crate::lookup::{self, Found};
use crate::terminal::first_line;
use crate::view::{self, Run, Task};
use crate::{follow, start};

/// The most that one tool result adds to the parent agent's context.
pub const MAX_BYTES: usize = 20_000;
const LISTED: usize = 30;
/// Under the minute that many clients allow a call.
const USUAL_WAIT_SECONDS: u64 = 50;
const MAX_WAIT_SECONDS: u64 = 3600;
const MAX_OFFSET: usize = 64 << 20;

pub struct Tools {
    pub repository: Repository,
    pub flags: StartFlags,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    /// What is wanted, in a few sentences. With no tasks, withy's supervisor plans them.
    goal: Option<String>,
    /// Your own plan. Agents see only their own prompt, the goal and the committed files.
    tasks: Option<Vec<Proposal>>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Proposal {
    /// Letters, digits, - and _.
    id: String,
    prompt: String,
    /// A role, such as backend, frontend or tests.
    agent: Option<String>,
    /// Gitignore-style paths that it may change. By default, all.
    writes: Option<Vec<String>>,
    /// The ids of the tasks whose work it starts from.
    after: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OfRun {
    /// The run's id.
    run: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    run: String,
    /// 50 by default, and 3600 at most.
    timeout_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Report {
    run: String,
    /// A task's id, for its report alone.
    task: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Diff {
    run: String,
    /// A task's id, for its work, landed or not. By default, all that landed.
    task: Option<String>,
    /// The byte to start at, as the last answer says.
    offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Steer {
    run: String,
    task: String,
    message: String,
}

pub fn all() -> Vec<Tool> {
    fn tool<T: JsonSchema + 'static>(
        name: &'static str,
        only_reads: bool,
        description: &'static str,
    ) -> Tool {
        Tool::new(name, description, JsonObject::new())
            .with_input_schema::<T>()
            .annotate(ToolAnnotations::new().read_only(only_reads))
    }
    vec![
        tool::<Start>(
            "start",
            false,
            "Start a run from a goal or from tasks. It sees committed files, spends money, and returns at once.",
        ),
        tool::<Wait>(
            "wait",
            true,
            "Wait until a run stops or needs a person, or the time is up, and give its status.",
        ),
        tool::<OfRun>(
            "status",
            true,
            "Give a run's state, spend and branch, and each task's state.",
        ),
        tool::<Report>(
            "report",
            true,
            "Read what a run or one task did: the agents' summaries beside the facts.",
        ),
        tool::<Diff>("diff", true, "Read 20 KB of what a run or one task changed."),
        tool::<Steer>("steer", false, "Send a task's agent a message for its next turn."),
        tool::<OfRun>("cancel", false, "End a run for good. What has landed stays on its branch."),
    ]
}

impl Tools {
    /// Calls a tool. Only `wait` stops at `cancelled`: an interrupted `start` could leave a run that nobody knows of.
    pub async fn call(
        &self,
        tool: &str,
        input: Value,
        cancelled: impl Future<Output = ()>,
    ) -> Result<String> {
        match tool {
            "start" => Ok(status(&self.start(read(input)?).await?, &Delivery::NotFetched)),
            "wait" => wait(read(input)?, cancelled).await,
            "status" => fresh_status(&read::<OfRun>(input)?.run).await,
            "report" => report(read(input)?).await,
            "diff" => diff(read(input)?).await,
            "steer" => {
                let Steer { run, task, message } = read(input)?;
                let Found { client, run, .. } = lookup::find(&run).await?;
                client.steer(&run, &lookup::task(&run, &task)?.id, message).await?;
                Ok("Stored. The agent gets it at its next turn.".to_owned())
            }
            "cancel" => {
                let Found { client, run, .. } = lookup::find(&read::<OfRun>(input)?.run).await?;
                client.cancel(&run).await?;
                fresh_status(&follow::until_stopped(&client, &run).await?.id).await
            }
            _ => Err(Error::new(format!("there is no tool `{:.64}`", first_line(tool)))),
        }
    }

    async fn start(&self, Start { goal, tasks }: Start) -> Result<Run> {
        let Self { repository, flags } = self;
        let Some(tasks) = tasks else {
            let text =
                goal_text(goal.ok_or_else(|| Error::new("give a `goal`, or `tasks`"))?.as_ref())?;
            return start::detach(repository, flags.for_goal(repository, text, Approver::Advance)?)
                .await;
        };
        let mut request = flags.request(repository);
        let settings = withy_config::load_settings(&request.sources)?;
        if let Some(program) = tasks
            .iter()
            .flat_map(|task| &task.agent)
            .find(|name| settings.outside_agent(name.trim()).is_some())
        {
            return Err(Error::new(format!(
                "`{program}` is an outside agent, and only the user can choose one"
            ))
            .hint("name a role, or none"));
        }
        // A plan file is trusted as the user's own, so build it with `Draft`, which allows only what a supervisor may set.
        let plan = Draft::from_json(&json!({"tasks": tasks}).to_string())?
            .to_plan(&[("goal", goal.as_deref())]);
        let folder = tempfile::tempdir().map_err(Error::new)?;
        let file = folder.path().join("tasks.toml");
        std::fs::write(&file, plan).map_err(Error::new)?;
        request.sources.plan = file.clone();
        request.suggest(repository, false)?;
        let started = start::detach(repository, request).await;
        started
            .map_err(|error| Error::new(error.to_text().replace(&*file.to_string_lossy(), "tasks")))
    }
}

fn read<T: DeserializeOwned>(input: Value) -> Result<T> {
    serde_json::from_value(input)
        .map_err(|error| Error::new(format!("the input does not fit: {:.500}", error.to_string())))
}

async fn wait(
    Wait { run, timeout_seconds }: Wait,
    cancelled: impl Future<Output = ()>,
) -> Result<String> {
    let Found { client, run, .. } = lookup::find(&run).await?;
    let stopped = async {
        let (mut latest, mut updates) = client.watch(&run, false).await?;
        while latest.requests.is_empty()
            && let Some(update) = updates.next().await?
        {
            latest = update;
        }
        Ok::<_, ClientError>(())
    };
    let limit =
        Duration::from_secs(timeout_seconds.unwrap_or(USUAL_WAIT_SECONDS).min(MAX_WAIT_SECONDS));
    // Whatever ended the wait, the status says how the run stands.
    tokio::select! {
        _ = tokio::time::timeout(limit, stopped) => {}
        () = cancelled => {}
    }
    fresh_status(&run.id).await
}

/// Returns a run's current status. A stopped run is fetched first, so that its branch exists.
async fn fresh_status(run: &str) -> Result<String> {
    let found = lookup::find(run).await?;
    Ok(status(&found.run, &found.locate().await))
}

fn status(run: &Run, delivery: &Delivery) -> String {
    let brief = |text: &str| format!("{:.200}", first_line(text));
    let mut tasks = Vec::from_iter(run.counted());
    tasks.sort_by_key(|task| (!task.status.is_failure(), task.status.has_succeeded()));
    let line = |task: &&Task| json!({"id": task.id, "status": task.status.as_str(), "reason": task.reason.as_deref().map(brief)});
    let requests = run
        .requests
        .iter()
        .take(LISTED)
        .map(|it| json!({"id": it.id, "task": it.task, "tool": it.tool}));
    let all = view::json::listed(run);
    let kept = ["run", "status", "check", "head", "task_count", "merged_count", "budget", "usage"];
    let mut status: Value = kept.into_iter().map(|key| (key, all[key].clone())).collect();
    status["reason"] = run.reason.as_deref().map(brief).into();
    status["branch"] = delivery.revision(run).into();
    status["tasks"] = tasks.iter().take(LISTED).map(line).collect();
    status["warnings"] = run.warnings.iter().take(LISTED / 3).map(|it| brief(it)).collect();
    status["waiting_for_a_person"] = requests.collect();
    status.to_string()
}

async fn report(Report { run, task }: Report) -> Result<String> {
    let Found { run, .. } = lookup::find(&run).await?;
    let text = match task {
        Some(task) => format!("{:#}", view::json::task(&run, lookup::task(&run, &task)?)),
        None => run.summary,
    };
    Ok(keep_ends_in_bytes(text, MAX_BYTES))
}

async fn diff(Diff { run, task, offset }: Diff) -> Result<String> {
    let Found { client, run, .. } = lookup::find(&run).await?;
    let task = task.map(|task| lookup::task(&run, &task)).transpose()?;
    let offset = offset.unwrap_or(0);
    if offset > MAX_OFFSET {
        return Err(Error::new(format!("an offset may be {MAX_OFFSET} at most"))
            .hint("read the branch with git"));
    }
    let (patch, has_more) = client
        .diff_to_read(&run, task.map(|task| task.id.as_str()), (false, None))
        .await?
        .start(offset + MAX_BYTES)
        .await?;
    let mut part = patch.get(offset..).unwrap_or_default();
    if let Some(end) = part.iter().rposition(|byte| *byte == b'\n').filter(|_| has_more) {
        part = &part[..=end];
    }
    let end = if has_more {
        format!("[There is more: go on with offset {}.]", offset + part.len())
    } else {
        "[The end of the diff.]".to_owned()
    };
    Ok(String::from_utf8_lossy(part).into_owned() + &end)
}
