use std::fs;
use std::path::Path;

use withy_checkout::launch::{Request, Spec};
use withy_checkout::{Consent, Repository, demo, paths};
use withy_config::{Flags, Goal, Sources};
use withy_run::{Approver, Planning};

use crate::error::{Exit, Result};
use crate::render::{Step, words};
use crate::terminal::{self, Tone};
use crate::view::{Task, TaskStatus};
use crate::{lookup, start};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A real model in place of the scripted one: anthropic/ID or openai/ID
    #[arg(long)]
    model: Option<String>,
    /// Let commands run as you, with your files and the network in reach
    #[arg(long)]
    no_sandbox: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy demo                               # scripted: no key, no cost
  withy demo --model anthropic/MODEL-ID    # with ANTHROPIC_API_KEY set";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        withy_git::check_version().await?;
        let home = paths::open_home(None)?;
        let folder = home.path().join(demo::FOLDER).join(format!("notes-{}", withy_run::new_id()));
        let (repository, spec) = self.prepare(&folder).await.inspect_err(|_| {
            // The error that led here is the one to report.
            let _ = fs::remove_dir_all(&folder);
        })?;
        self.introduce(&folder);
        let is_scripted = self.model.is_none();
        // At a terminal the guard would ask whether the script's skipped test may land, and wait.
        let asks_nothing = self.json || is_scripted;
        let stopped = start::run(&repository, &spec, asks_nothing).await?;
        let mut steps = vec![(
            format!("cd {}", words::shell_word(&folder.to_string_lossy())),
            "the demo's repository",
        )];
        steps.extend(if stopped.exit == Exit::Success { tour() } else { stopped.steps() });
        let story = story(&stopped.run.tasks, is_scripted);
        stopped.show_with(story.as_deref(), &steps, self.json)
    }

    async fn prepare(&self, folder: &Path) -> Result<(Repository, Spec)> {
        demo::create(folder).await?;
        let repository = lookup::repository_at(folder).await?;
        let script = format!("script/{}", folder.join(demo::SCRIPT).display());
        let planning = Planning { approver: Approver::Advance, earlier: None };
        // None of the user's config is read, so the demo is the same for everyone.
        let sources = Sources {
            goal: Some(Goal { text: demo::GOAL.to_owned(), planning }),
            project: Some(paths::project_config(folder)),
            flags: Flags {
                model: self.model.clone().or(Some(script)),
                no_sandbox: self.no_sandbox,
                ..Flags::default()
            },
            ..Sources::default()
        };
        // The demo's settings are written by withy, so they are trusted without asking.
        let consent = Consent::given(true);
        let is_sandbox_optional = self.model.is_none();
        let request = Request { sources, consent, is_sandbox_optional, ..Request::default() };
        let spec = start::prepare(&repository, request).await?;
        Ok((repository, spec))
    }

    fn introduce(&self, folder: &Path) {
        let model = match &self.model {
            Some(model) => format!("The model is {model}."),
            None => "The model is scripted; the tools, merges and checks are real.".to_owned(),
        };
        terminal::note(|page| {
            page.line(Tone::Strong, &format!("withy run \"{}\" --yes", demo::GOAL));
            page.line(
                Tone::Plain,
                "A supervisor will plan that for a small notes app, and agents will do it.",
            );
            page.line(Tone::Plain, &model);
            page.line(Tone::Faint, &format!("The app is in {}", folder.display()));
            page.end();
        });
    }
}

/// What the train did for the tasks that landed, if any did.
fn story(tasks: &[Task], is_scripted: bool) -> Option<String> {
    let merged = || tasks.iter().filter(|task| task.status == TaskStatus::Merged);
    let ids = |wanted: fn(&Task) -> bool| {
        let ids: Vec<_> = merged().filter(|task| wanted(task)).map(|task| &*task.id).collect();
        (!ids.is_empty()).then(|| ids.join(" and "))
    };
    merged().next()?;
    // A result does not say why a task was sent back, but in the scripted demo the number of attempts tells.
    if is_scripted
        && let Some(conflicted) = ids(|task| task.attempts == 2)
        && let Some(refused) = ids(|task| task.attempts == 3)
    {
        return Some(format!(
            "What happened: {conflicted} had a merge conflict, and landed after a repair. The agent of `{refused}` \
             broke an old test and skipped it; withy refused the skip, and the agent then fixed the cause."
        ));
    }
    // A failed check marks every task in it, so the culprit is known only if exactly one task is marked.
    let was_red_alone = tasks.iter().filter(|task| task.check_output.is_some()).count() == 1;
    let red = ids(|task| task.check_output.is_some() && task.attempts == 1).map(|ids| {
        if was_red_alone {
            format!("{ids} failed the check alone, and was held until the rest was there")
        } else {
            format!("{ids} failed a check at first, and landed later with no change")
        }
    });
    let conflicted = ids(|task| task.check_output.is_none() && task.attempts > 1)
        .map(|ids| format!("{ids} did not merge at first, and landed after a repair"));
    let mended = ids(|task| task.check_output.is_some() && task.attempts > 1)
        .map(|ids| format!("{ids} went back for a repair, and then landed"));
    let events: Vec<_> = [red, conflicted, mended].into_iter().flatten().collect();
    Some(if events.is_empty() {
        "What happened: all that landed did so at the first try.".to_owned()
    } else {
        format!("What happened: {}.", events.join("; "))
    })
}

fn tour() -> Vec<Step> {
    [
        ("withy diff", "what the agents changed"),
        ("withy report", "what they said, beside the facts"),
        ("withy trace", "where the time went"),
        ("withy logs last supervisor", "how the goal became tasks"),
        ("withy logs last tests", "all that one agent did"),
        ("withy apply", "take the result into the checkout"),
    ]
    .map(|(command, remark)| (command.to_owned(), remark))
    .into()
}
