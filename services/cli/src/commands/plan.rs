use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use withy_config::{Draft, Suggestion};
use withy_run::Approver;

use super::start_flags::{StartFlags, Wish};
use crate::delivery::Delivery;
use crate::error::{Error, Exit, Result};
use crate::launch::{Spec, goal};
use crate::places;
use crate::render::{self, next_steps, words};
use crate::repository::Repository;
use crate::terminal::{self, Tone};
use crate::view::{RunStatus, json};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What you want, as a sentence in quotes
    goal: OsString,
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
        let text = goal::text(&self.goal)?;
        self.output.as_deref().map(check_is_free).transpose()?;
        let repository = Repository::here().await?;
        let wish =
            Wish { text: text.clone(), approver: Approver::Nobody, earlier: None, may_ask: false };
        let request = self.start.for_goal(&repository, wish).await?;
        let (check, suggestion) =
            (request.sources.flags.check.clone(), request.sources.suggestion.clone());
        let spec = Spec::prepare(&repository, request).await?;
        let home = places::open_home(repository.git.root())?;
        let mut stopped = spec.run(&repository, &home, self.json).await?;
        let run = &mut stopped.run;
        let Some(tasks) = run.draft.as_deref().filter(|_| run.status == RunStatus::Succeeded)
        else {
            // What is piped into a file must be a plan, or nothing.
            return if self.json { stopped.show(true) } else { Ok(stopped.note()) };
        };
        let draft = Draft::parse(tasks)?;
        let plan =
            run.draft.insert(self.file(&text, check.as_deref(), &suggestion, &draft)).clone();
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
                terminal::note(|page| page.line(Tone::Faint, &format!("Planned ({facts}).")));
                terminal::write(plan.as_bytes()).map(drop)?;
            }
        }
        Ok(Exit::Success)
    }

    /// The plan, with those settings of this command that no config file would give it.
    fn file(
        &self,
        goal: &str,
        check: Option<&str>,
        suggestion: &Suggestion,
        draft: &Draft,
    ) -> String {
        let StartFlags { model, agent, .. } = &self.start;
        let keys = [
            ("goal", Some(goal)),
            // A script's path would mean another file from the plan's folder.
            ("model", model.as_deref().filter(|model| !model.starts_with("script/"))),
            ("agent", agent.as_deref()),
            ("setup", suggestion.setup.as_deref()),
            ("check", check.or(suggestion.check.as_deref())),
        ];
        draft.to_plan(&keys)
    }
}

/// Finds out before the plan is paid for, not after, that it has no place.
fn check_is_free(path: &Path) -> Result<()> {
    let (name, folder) = (path.display(), path.parent().filter(|it| *it != Path::new("")));
    if path.symlink_metadata().is_ok() {
        return Err(Error::new(format!("{name} already exists"))
            .hint("name another file, or remove that one"));
    }
    if folder.is_some_and(|folder| !folder.is_dir()) {
        return Err(Error::new(format!("there is no folder for {name}"))
            .hint("make it, or name another file"));
    }
    if !path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("toml")) {
        return Err(Error::new(format!("`withy run` would not take {name} for a plan"))
            .hint("end its name in .toml"));
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    fs::File::create_new(path)?.write_all(text.as_bytes())
}
