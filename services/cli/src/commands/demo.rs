use std::fs;
use std::path::Path;

use withy_plan::{Flags, Sources};

use crate::error::{Exit, Result};
use crate::launch::{self, Request, Spec};
use crate::render::{Step, words};
use crate::repository::Repository;
use crate::terminal::{self, Tone};
use crate::{demo_app, places};

/// Watch three agents add a feature to a small app, in a repository of its own
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A real model in place of the scripted one: anthropic/ID or openai/ID
    #[arg(long)]
    model: Option<String>,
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
        let home = places::open_home(None)?;
        let folder = home.path().join("demos").join(format!("notes-{}", launch::new_id()));
        let (repository, spec) = self.prepare(&folder).await.inspect_err(|_| {
            // The error that led here is the one to report.
            let _ = fs::remove_dir_all(&folder);
        })?;
        self.introduce(&folder);
        let stopped = spec.run(&repository, &home).await?;
        let mut steps = vec![(
            format!("cd {}", words::shell_word(&folder.to_string_lossy())),
            "the demo's repository",
        )];
        steps.extend(if stopped.exit == Exit::Success { tour() } else { stopped.steps() });
        stopped.show_with(&steps, self.json)
    }

    async fn prepare(&self, folder: &Path) -> Result<(Repository, Spec)> {
        demo_app::create(folder).await?;
        let repository = Repository::discover(folder).await?;
        // No config file is read, so the demo is the same for everyone.
        let sources = Sources {
            plan: folder.join(demo_app::PLAN),
            flags: Flags { model: self.model.clone(), ..Flags::default() },
            ..Sources::default()
        };
        let spec =
            Spec::prepare(&repository, Request { sources, base: None, branch: None }).await?;
        Ok((repository, spec))
    }

    fn introduce(&self, folder: &Path) {
        let model = match &self.model {
            Some(model) => format!("The model is {model}."),
            None => "The model is scripted; the tools, merges and checks are real.".to_owned(),
        };
        terminal::note(|page| {
            page.line(Tone::Strong, "Three agents will add CSV export to a small notes app.");
            page.line(Tone::Plain, &model);
            page.line(Tone::Faint, &format!("The app is in {}", folder.display()));
            page.end();
        });
    }
}

fn tour() -> Vec<Step> {
    [
        ("withy diff", "what the agents changed"),
        ("withy report", "what they said, beside the facts"),
        ("withy trace", "where the time went"),
        ("withy logs last backend", "all that one agent did"),
        ("cat plan.toml", "the plan, to start your own from"),
    ]
    .map(|(command, remark)| (command.to_owned(), remark))
    .into()
}
