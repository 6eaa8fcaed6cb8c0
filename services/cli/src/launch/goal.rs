//! What `run` and `plan` need beyond the words of a goal.

use std::ffi::OsStr;
use std::path::Path;

use withy_config::{PROJECT_CONFIG, Sources, Suggestion};
use withy_git::{ObjectId, Refs, UserRepository};
use withy_run::{EarlierRun, Plan};

use crate::error::{Error, Result};
use crate::lookup::{self, Found};
use crate::repository::Repository;
use crate::terminal::{self, Tone, keyboard};
use crate::{delivery, detect, render};

/// A run that has ended, for another to go on from.
pub struct Continued {
    pub head: ObjectId,
    pub plan: Plan,
    pub refs: Option<Refs>,
    pub is_exposed: bool,
    pub earlier: EarlierRun,
}

impl Continued {
    pub async fn find(name: &str, repository: &Repository) -> Result<Self> {
        let Found { client, run, .. } = lookup::find(name).await?;
        let id = &run.id;
        if !run.status.has_ended() {
            return Err(Error::new(format!("run {id} has not ended, so it can't be continued"))
                .hint(format!(
                    "finish it with `withy resume {id}`, or end it with `withy cancel {id}`"
                )));
        }
        if repository.git.resolve(run.head.as_str()).await?.is_none() {
            delivery::fetch(&client, &repository.git, &run).await?;
        }
        let (plan, refs) = (client.plan(&run).await?, client.refs(id).await?);
        let is_exposed = run.tasks.iter().any(|task| task.is_exposed);
        let earlier = EarlierRun {
            run: run.id,
            report: run.summary,
            origin: run.origin.to_string(),
            is_origin_dirty: run.is_origin_dirty,
        };
        Ok(Self { head: run.head, plan, refs, is_exposed, earlier })
    }
}

/// The goal in an argument. A mistyped path must not be paid for as one.
pub fn text(argument: &OsStr) -> Result<String> {
    let not_text =
        || Error::new("the goal is not UTF-8 text").hint("set your terminal's encoding to UTF-8");
    let text = argument.to_str().ok_or_else(not_text)?.trim();
    let is_word = !text.is_empty() && !text.contains(char::is_whitespace);
    let has_suffix =
        Path::new(text).extension().is_some_and(|suffix| !suffix.is_empty() && suffix.is_ascii());
    let looks_like_path =
        is_word && (text.contains(['/', '\\']) || text.starts_with(['.', '~']) || has_suffix);
    if !looks_like_path && !Path::new(text).exists() {
        return Ok(text.to_owned());
    }
    if text.to_lowercase().ends_with(".toml") {
        return Err(Error::new(format!("`{text}` looks like a plan, and a goal is wanted here"))
            .hint("`withy run` takes a plan, and with --dry-run it only checks and shows it"));
    }
    Err(Error::new(format!(
        "`{text}` looks like a path, and is not a plan: a plan's name ends in .toml"
    ))
    .hint(format!("a goal is a sentence, such as \"Do what {text} describes\"")))
}

/// A command that was typed in `folder`, as it must be run at the top.
pub fn typed_in(folder: &Path, command: &str) -> String {
    let folder = folder.to_string_lossy();
    if folder.is_empty() || command.trim().is_empty() {
        return command.to_owned();
    }
    format!("cd ./{}; {command}", render::words::shell_word(&folder))
}

/// Refuses a command that was typed in a folder which no job would have.
pub async fn require_folder(git: &UserRepository, base: &ObjectId, folder: &Path) -> Result<()> {
    if folder.as_os_str().is_empty() || git.has_path(base, folder).await? {
        return Ok(());
    }
    Err(Error::new(format!(
        "a command that you type here runs in {}, which the base does not have",
        folder.display()
    ))
    .hint("commit that folder, or go to one that is committed"))
}

/// Proposes what `init` would write, to a project that has no config and no check. It writes nothing.
pub fn suggest(sources: &Sources, may_ask: bool) -> Result<Suggestion> {
    let unconfigured = sources.project.as_deref().filter(|config| !config.exists());
    let root = unconfigured.and_then(|config| config.ancestors().nth(2));
    let root = root.filter(|_| sources.flags.check.is_none() && sources.earlier.is_none());
    let in_folder = |root: &Path| {
        let found = detect::suggestion(&root.join(&sources.folder));
        let there = |command: Option<String>| Some(typed_in(&sources.folder, &command?));
        Suggestion { setup: there(found.setup), check: there(found.check), ..found }
    };
    let mut found = root.map(detect::suggestion).into_iter().chain(root.map(in_folder));
    let Some(mut found) = found.find(|it| it.check.is_some()) else {
        return Ok(Suggestion::default());
    };
    if withy_config::load_settings(sources)?.check.is_some() {
        return Ok(Suggestion::default());
    }
    // Only a person's own word opens the network.
    if !may_ask || sources.is_for_server {
        found.hosts.clear();
    }
    terminal::note(|page| {
        page.line(
            Tone::Plain,
            &format!("There is no {PROJECT_CONFIG}. Going by its files, this repository needs:"),
        );
        render::settings::suggestion(page, &found);
        page.line(
            Tone::Faint,
            "`withy init` keeps these for good, and --check gives another check.",
        );
        if may_ask {
            page.put(Tone::Strong, "Use them for this run? [Y/n] ");
        } else {
            page.end();
        }
    });
    let is_wanted = !may_ask || matches!(keyboard::answer().as_deref(), Some("" | "y" | "yes"));
    Ok(if is_wanted { found } else { Suggestion::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_be_a_path_is_refused() {
        for path in
            ["plan.yaml", "plans/export", "./plan", "~/plan", "plan.toml.bak", "src", "Cargo.toml "]
        {
            assert!(text(path.as_ref()).is_err(), "{path}");
        }
        for goal in ["Refactor", "Refactor.", "fix src/main.rs", "ノートをCSVで書き出す。"]
        {
            assert!(text(goal.as_ref()).is_ok(), "{goal}");
        }
    }
}
