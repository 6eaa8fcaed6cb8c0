use std::fs;
use std::path::{Path, PathBuf};

use withy_config::Draft;

use crate::error::{Error, Result};
use crate::lookup::{Found, RunName};
use crate::terminal::{self, Tone};
use crate::view::{Run, json};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// The output format
    #[arg(long, value_enum, default_value_t = Format::Text, conflicts_with = "json")]
    format: Format,
    /// Print the run as JSON, with the report as its `summary`
    #[arg(long)]
    json: bool,
    /// Save the pictures that agents attached, as TASK-NAME
    #[arg(long, value_name = "FOLDER")]
    pictures: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// The report
    Text,
    /// A pull request's description
    Markdown,
    /// The proposed plan file, for a run that awaits acceptance or that `withy plan` started
    Toml,
}

const EXAMPLES: &str = "\
Examples:
  withy report
  withy report k3x9 > report.txt
  withy report --format markdown | gh pr create --body-file -";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let found = self.run.find().await?;
        let run = &found.run;
        let delivery = found.locate().await;
        if let Some(folder) = &self.pictures {
            save_pictures(&found, folder).await?;
        }
        if self.json {
            return terminal::show_json(&json::result(run, &delivery));
        }
        delivery.warning(run).into_iter().for_each(terminal::warn);
        match self.format {
            Format::Text => terminal::show(|page| page.lines(0, Tone::Plain, &run.summary)),
            Format::Markdown => terminal::show(|page| page.lines(0, Tone::Plain, &run.description)),
            Format::Toml => show_plan(run),
        }
    }
}

async fn save_pictures(Found { client, run, .. }: &Found, folder: &Path) -> Result<()> {
    let failed =
        |error| Error::new(error).context(&format!("cannot write to {}", folder.display()));
    if run.tasks.iter().all(|task| task.pictures.is_empty()) {
        terminal::warn(format!("no agent of run {} attached a picture, so none was saved", run.id));
    }
    for (task, name) in
        run.tasks.iter().flat_map(|task| task.pictures.iter().map(|name| (&task.id, name)))
    {
        let picture = client.picture(run, task, name).await?;
        fs::create_dir_all(folder).map_err(failed)?;
        fs::write(folder.join(format!("{task}-{name}").replace('/', "-")), picture.data)
            .map_err(failed)?;
    }
    Ok(())
}

fn show_plan(run: &Run) -> Result<()> {
    let tasks = run.draft.as_deref().ok_or_else(|| {
        Error::new(format!("run {} has no proposed plan to print", run.id))
            .hint("`withy plan` makes one from a goal")
    })?;
    let keys = [("goal", run.goal.as_deref()), ("check", run.check.command())];
    terminal::write(Draft::parse(tasks)?.to_plan(&keys).as_bytes()).map(drop)
}
