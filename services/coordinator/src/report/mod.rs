//! Everything that comes out of an agent: only a [`Report`] reaches the rest of its run.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use withy_git::FileChange;
use withy_run::job::Claim;
use withy_run::{Action, Names, Task, Warning, words};

const CUT_MARK: &str = "\n[… cut; `withy logs` has the whole summary …]\n";
const MAX_FAILURE_CHARS: usize = 2000;
const MAX_SUBJECT_CHARS: usize = 100;
const MAX_DESCRIPTION_CHARS: usize = 12_000;
const MAX_WARNINGS: usize = 8;
const MAX_WARNING_CHARS: usize = 500;

/// What the rest of a run may know of an attempt: bounded, and compared with the facts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    summary: String,
    subject: Option<String>,
    description: Option<String>,
    failure: Option<String>,
    warnings: Vec<Warning>,
    /// The names of the pictures that are stored with the run.
    pictures: Vec<String>,
}

impl Report {
    /// Makes a report from a claim: bounds its text, and compares its files with those that `changed`.
    pub fn admit(claim: Claim, task: &Task, changed: &[FileChange]) -> Self {
        let warnings = claim.warnings.iter().take(MAX_WARNINGS);
        let mut warnings: Vec<_> = warnings
            .map(|warning| Warning::Said(words::one_line(warning, MAX_WARNING_CHARS)))
            .collect();
        if let Some(claimed) = &claim.files {
            warnings.extend(differences(claimed, changed));
        }

        if changed.is_empty()
            && claim.failure.is_none()
            && !task.is_read_only()
            && matches!(task.action, Action::Prompt { .. })
        {
            warnings.push(Warning::NothingChanged);
        }
        Self {
            summary: words::cut(
                words::plain(&claim.summary).trim(),
                task.limits.summary_chars,
                CUT_MARK,
            ),
            subject: claim
                .subject
                .map(|subject| words::one_line(&subject, MAX_SUBJECT_CHARS))
                .filter(|subject| !subject.is_empty()),
            description: claim
                .description
                .map(|text| words::cut(words::plain(&text).trim(), MAX_DESCRIPTION_CHARS, "\n…\n"))
                .filter(|text| !text.is_empty()),
            failure: claim.failure.map(|failure| {
                words::cut(words::plain(&failure).trim(), MAX_FAILURE_CHARS, "\n…\n")
            }),
            warnings,
            pictures: Vec::new(),
        }
    }

    /// The report of an attempt that never finished, for a cause that withy found.
    pub fn of_failure(cause: String) -> Self {
        Self { failure: Some(cause), ..Self::default() }
    }

    /// Rebuilds a report from the journal. It was admitted before it was stored.
    pub fn restore(
        summary: String,
        subject: Option<String>,
        description: Option<String>,
        failure: Option<String>,
        warnings: Vec<Warning>,
    ) -> Self {
        Self { summary, subject, description, failure, warnings, pictures: Vec::new() }
    }

    pub fn with_pictures(self, pictures: Vec<String>) -> Self {
        Self { pictures, ..self }
    }

    pub fn pictures(&self) -> &[String] {
        &self.pictures
    }

    /// The agent's own words.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// The subject that the agent gave its commit.
    pub fn subject(&self) -> Option<&str> {
        self.subject.as_deref()
    }

    /// What the last reviewer wrote of the whole change.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// Why the task was not done, if it was not.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

/// Where the files that an agent named and the files that changed differ. A folder stands for what is in it.
fn differences(claimed: &[String], changed: &[FileChange]) -> impl Iterator<Item = Warning> {
    let tidy = |path: &String| {
        Path::new(path.trim()).components().filter(|part| *part != Component::CurDir).collect()
    };
    let claimed: Vec<PathBuf> = claimed.iter().map(tidy).collect();
    let named: HashSet<_> = claimed.iter().map(PathBuf::as_path).collect();
    let touched: HashSet<_> = changed.iter().flat_map(|file| file.path.ancestors()).collect();

    let untouched = Names::of(claimed.iter().filter(|path| !touched.contains(path.as_path())));
    let unnamed = changed
        .iter()
        .map(|file| &file.path)
        .filter(|path| !path.ancestors().any(|path| named.contains(path)));
    let unnamed = Names::of(unnamed);
    let untouched = (!untouched.is_empty()).then_some(Warning::ClaimedOnly(untouched));
    untouched.into_iter().chain((!unnamed.is_empty()).then_some(Warning::Unclaimed(unnamed)))
}

#[cfg(test)]
mod tests {
    use withy_git::ChangeKind;

    use super::*;

    fn admit(claim: Claim, changed: &[&str]) -> Report {
        let plan =
            withy_config::parse_plan("[[task]]\nid = 'a'\nprompt = 'Go.'\nmodel = 'anthropic/m'")
                .unwrap();
        let change = |path: &&str| FileChange {
            path: path.into(),
            kind: ChangeKind::Added,
            added: 1,
            removed: 0,
            bytes: 1,
        };
        let changed: Vec<_> = changed.iter().map(change).collect();
        Report::admit(claim, &plan.tasks()[0], &changed)
    }

    #[test]
    fn claimed_files_are_compared_with_git() {
        let files = Some(["./a", "docs/", "ghost"].map(String::from).to_vec());
        let report = admit(Claim { files, ..Claim::default() }, &["a", "docs/page", "quiet"]);
        assert_eq!(
            Vec::from_iter(report.warnings().iter().map(ToString::to_string)),
            [
                "the agent says that it changed these, but git shows no change: ghost",
                "the agent also changed files that it did not name: quiet"
            ]
        );
    }

    #[test]
    fn every_route_out_is_bounded() {
        let flood = format!("{}the finding", "\u{1b}[1mword ".repeat(20_000));
        let claim = Claim {
            summary: flood.clone(),
            subject: Some(flood.clone()),
            files: Some((0..50).map(|n| format!("{n}{flood}")).collect()),
            failure: Some(flood.clone()),
            warnings: vec![flood; 50],
            ..Claim::default()
        };
        let report = admit(claim, &[]);
        assert_eq!(report.summary().chars().count(), 2000);
        assert!(report.summary().contains(CUT_MARK) && report.summary().ends_with("the finding"));
        let whole = format!("{report:?}");
        assert!(whole.len() < 12_000 && !whole.contains("{1b}"), "{}", whole.len());
    }
}
