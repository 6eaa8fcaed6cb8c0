//! A pull request's title and description.

use withy_forge::marks::{Description, Note};
use withy_forge::{Proposal, Pull, Repo};
use withy_git::ObjectId;
use withy_run::words;

use crate::error::Result;
use crate::trace_viewer;
use crate::view::{Run, RunStatus};

/// GitHub allows 65,536 characters, and people need room for their own text.
const REPORT_CHARS: usize = 50_000;
const TITLE_CHARS: usize = 240;

/// Updates withy's part of the description. If that would lose a person's edits or an earlier run's report, comments instead.
pub async fn describe(repo: &Repo, pull: &Pull, run: &Run, tip: &ObjectId) -> Result<()> {
    let mut wanted = proposal(repo, run, tip);
    // A draft stays one after a feedback round, which answers a few comments and does not show that the rest is done.
    wanted.is_draft |= pull.draft && !run.change.answers.is_empty();
    let covers = |id: &str| id == run.id || run.change.runs.iter().any(|past| past.id == id);
    let old = Description::of(&pull.body).filter(|old| covers(old.run()));
    let is_told = old.as_ref().is_some_and(|old| !old.is_edited() || old.run() == run.id);
    let is_round = !run.change.answers.is_empty() && old.is_none();
    if !is_told && !is_round {
        let note = Note { answers: vec![format!("report-{}", run.id)], round: None };
        if !repo
            .comments(pull.number)
            .await?
            .iter()
            .any(|it| Note::of(&it.body).as_ref() == Some(&note))
        {
            repo.comment(pull.number, &note.after(&wanted.body)).await?;
        }
    }
    if let Some(old) = old {
        repo.update_pull(pull, &old.updated(&pull.proposal(), &run.id, &wanted)).await?;
    }
    Ok(())
}

/// The title and description for a run. `tip` is the pushed commit, which hooks or signing can make differ from the run's head.
pub fn proposal(repo: &Repo, run: &Run, tip: &ObjectId) -> Proposal {
    let report = run.description.split_once('\n').map_or("", |(_, below_title)| below_title.trim());
    let report = report.replacen(&format!("as `{:.12}`", run.head), &format!("as `{tip:.12}`"), 1);
    // An agent's code span could otherwise pass for one of withy's marks.
    let report =
        words::cut(&report.replace("<!-- withy", "<!--\u{200b} withy"), REPORT_CHARS, "\n\n…\n\n");
    let link = run.trace_url.clone().or_else(|| Some(trace_viewer::chosen()? + &run.trace_id));
    let trace = link.map_or(format!("Its trace is `{}`.", run.trace_id), |link| {
        format!("[Its trace](<{link}>).")
    });
    let closes = run.change.issue.as_ref().map(|url| match repo.forge.page_at(url) {
        Some((path, number)) if path.eq_ignore_ascii_case(&repo.path) => {
            format!("Closes #{number}.\n\n")
        }
        Some((path, number)) => format!("Closes {path}#{number}.\n\n"),
        None => format!("For <{url}>.\n\n"),
    });
    let title = run.change.title.clone().unwrap_or_else(|| format!("Run {}", run.id));
    Proposal {
        title: words::one_line(&withy_policy::inert(&title), TITLE_CHARS),
        body: format!("{}{report} {trace}", closes.unwrap_or_default()),
        is_draft: run.status != RunStatus::Succeeded
            && (run.head != run.base || run.change.runs.is_empty()),
    }
}

/// The number of the issue that withy's description closes, if it is in the same repository.
pub fn closed_issue(pull: &Pull) -> Option<u64> {
    Description::of(&pull.body)?
        .text()
        .trim_start()
        .strip_prefix("Closes #")?
        .split('.')
        .next()?
        .parse()
        .ok()
}
