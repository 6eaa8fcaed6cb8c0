use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use withy_checkout::delivery::Delivery;
use withy_config::{Draft, Sources};
use withy_run::Approver;

use crate::error::{Error, Exit, Result};
use crate::flags::StartFlags;
use crate::goal::GoalFile;
use crate::render::{self, next_steps, words};
use crate::terminal::{self, Tone};
use crate::view::{RunStatus, json};
use crate::{lookup, start};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The goal: a sentence in quotes, an issue's URL, or - for standard input
    #[arg(required_unless_present = "goal_file", conflicts_with = "goal_file")]
    goal: Option<OsString>,
    #[command(flatten)]
    file: GoalFile,
    /// The file to write, which must not exist yet [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    start: StartFlags,
    /// Print the run as JSON, with the file's text as its `plan`
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy plan \"let users export their notes as CSV\" -o export.toml
  withy plan \"move to the new logger\" | less

The exit codes are those of `withy run`.";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let goal = self.file.or(self.goal.as_deref())?;
        self.output.as_deref().map(check_is_free).transpose()?;
        let repository = lookup::repository().await?;
        let request = goal.request(&repository, &self.start, Approver::Nobody).await?;
        let sources = request.sources.clone();
        let spec = start::prepare(&repository, request).await?;
        let mut stopped = start::run(&repository, &spec, self.json).await?;
        let run = &mut stopped.run;
        let Some(tasks) = run.draft.as_deref().filter(|_| run.status == RunStatus::Succeeded)
        else {
            // Standard output may be piped into a plan file, so without `--json` the outcome goes to standard error.
            return if self.json { stopped.show(true) } else { Ok(stopped.note()) };
        };
        let draft = Draft::parse(tasks)?;
        let plan = run.draft.insert(file(&sources, &draft)).clone();
        if let Some(path) = &self.output {
            write(path, &plan).map_err(|error| {
                Error::new(format!("cannot write {}: {error}", path.display()))
                    .hint(format!(
                        "the tasks are kept: `withy report {} --format toml` prints them",
                        run.id
                    ))
                    .with_exit(Exit::NotAllLanded)
            })?;
        }
        let spent = render::spend::against_budget(run);
        let facts = [vec![words::count(draft.tasks().len(), "task")], spent].concat().join(", ");
        match &self.output {
            _ if self.json => terminal::show_json(&json::result(run, &Delivery::NoTasks))?,
            Some(path) => terminal::show(|page| {
                page.line(Tone::Plain, &format!("Wrote {} ({facts}).", path.display()));
                let file = words::shell_word(&path.to_string_lossy());
                next_steps(
                    page,
                    &[(format!("withy run {file}"), "once you have read or edited it")],
                );
            })?,
            None => {
                terminal::note_line(Tone::Faint, &format!("Planned ({facts})."));
                terminal::write(plan.as_bytes()).map(drop)?;
            }
        }
        Ok(Exit::Success)
    }
}

/// The plan file's text, including the settings from this command that no config file would supply.
fn file(Sources { goal, flags, suggestion, .. }: &Sources, draft: &Draft) -> String {
    draft.to_plan(&[
        ("goal", goal.as_ref().map(|goal| goal.text.as_str())),
        // A script's path would resolve to a different file from the plan's folder.
        ("model", flags.model.as_deref().filter(|model| !model.starts_with("script/"))),
        ("agent", flags.agent.as_deref()),
        ("setup", suggestion.setup.as_deref()),
        ("check", flags.check.as_deref().or(suggestion.check.as_deref())),
    ])
}

/// Checks that the plan can be saved at `path`, before any money is spent on planning.
fn check_is_free(path: &Path) -> Result<()> {
    let name = path.display();
    if path.symlink_metadata().is_ok() {
        return Err(Error::new(format!("{name} already exists"))
            .hint("name another file, or remove that one"));
    }
    if path.parent().is_some_and(|folder| folder != Path::new("") && !folder.is_dir()) {
        return Err(Error::new(format!("the folder for {name} does not exist"))
            .hint("create it, or name another file"));
    }
    if !path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("toml")) {
        return Err(Error::new(format!("`withy run` would not recognise {name} as a plan file"))
            .hint("end its name in .toml"));
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    fs::File::create_new(path)?.write_all(text.as_bytes())
}
