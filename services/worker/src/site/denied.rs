//! Enforces the deny rules on files where there is no tool call to refuse: in commands' output and in a job's changes.

use std::collections::HashSet;
use std::path::PathBuf;

use withy_policy::{Effect, Request};
use withy_run::job::{FailedTest, Red};
use withy_run::proof::Tests;

use super::Site;
use crate::WorkerError;

/// How many denied files are read to find their lines in an output.
const MAX_FILES: usize = 500;

/// A shorter line reveals nothing, and would match by chance.
const MIN_LINE_BYTES: usize = 6;

const MARK: &str = "[a line of a denied file]";

/// A check sees the denied files and its output goes to agents, so their lines are taken out of it.
pub async fn scrub(site: &Site<'_>, output: String) -> Result<String, WorkerError> {
    match site.job.settings.permissions.rules.hides_files() {
        true => Ok(without_lines_of(&contents(site).await?, &output)),
        false => Ok(output),
    }
}

/// Replaces each test name that holds a line of a denied file with a numbered placeholder. Tests may be named after their data.
pub async fn scrub_names(site: &Site<'_>, tests: Tests) -> Result<Tests, WorkerError> {
    if !site.job.settings.permissions.rules.hides_files() {
        return Ok(tests);
    }
    let names = String::from_iter(tests.iter().flat_map(|(name, _)| [name, "\n"]));
    let names = without_lines_of(&contents(site).await?, &names);
    let mut hidden = 0;
    let scrubbed = names.lines().chain(std::iter::repeat(MARK)).zip(tests.iter()).map(
        |(name, (_, outcome))| {
            hidden += u32::from(name == MARK);
            (
                if name == MARK {
                    format!("a test with a line of a denied file #{hidden}")
                } else {
                    name.to_owned()
                },
                outcome,
            )
        },
    );
    Ok(scrubbed.collect())
}

pub async fn scrub_failures(
    site: &Site<'_>,
    mut failures: Vec<FailedTest>,
) -> Result<Vec<FailedTest>, WorkerError> {
    if !failures.is_empty() && site.job.settings.permissions.rules.hides_files() {
        let contents = contents(site).await?;
        for text in failures.iter_mut().flat_map(|it| [&mut it.name, &mut it.output]) {
            *text = without_lines_of(&contents, text).trim_end().to_owned();
        }
    }
    Ok(failures)
}

async fn contents(site: &Site<'_>) -> Result<Vec<Vec<u8>>, WorkerError> {
    let rules = &site.job.settings.permissions.rules;
    let is_denied = |file: &PathBuf| rules.hiding(file, &site.places).is_some();
    let included = site.job.inputs.files.iter().filter(|file| is_denied(&file.path));
    let mut contents: Vec<_> = included.map(|file| file.content.clone()).collect();
    for file in
        site.worktree.stored_files().await?.iter().filter(|file| is_denied(file)).take(MAX_FILES)
    {
        contents.extend(site.worktree.read(site.worktree.stored(), file).await);
    }
    Ok(contents)
}

/// Refuses work that changes a file under an `Edit` deny rule, by whatever means.
pub async fn edits(site: &Site<'_>) -> Result<Option<Red>, WorkerError> {
    let rules = &site.job.settings.permissions.rules;
    if !rules.rules.iter().any(|rule| rule.effect() == Effect::Deny) {
        return Ok(None);
    }
    let refusals = site.worktree.changed_files().await?.into_iter().filter_map(|file| {
        let decision = rules.decide(&Request::Edit { tool: "Edit", path: &file }, &site.places);
        // A rule against a whole tool says nothing of which files may change.
        let is_about_path = decision.rule.as_ref().is_some_and(|rule| rule.text().contains('('));
        (decision.effect == Effect::Deny && is_about_path)
            .then(|| format!("{}: {}\n", file.display(), decision.why))
    });
    let output: String = refusals.take(MAX_FILES).collect();
    Ok((!output.is_empty()).then(|| Red::new("it changed files that a rule denies", output)))
}

fn without_lines_of(contents: &[Vec<u8>], output: &str) -> String {
    let texts: Vec<_> = contents.iter().map(|content| String::from_utf8_lossy(content)).collect();
    let lines = texts.iter().flat_map(|text| text.lines());
    // A setting's value is often printed without its name.
    let values = lines.clone().filter_map(|line| {
        Some(line.split_once(['=', ':'])?.1.trim().trim_matches(['"', '\'', ',']))
    });
    let secrets: HashSet<_> = lines
        .map(str::trim)
        .chain(values)
        .filter(|secret| secret.len() >= MIN_LINE_BYTES)
        .collect();
    let Ok(finder) = aho_corasick::AhoCorasick::new(secrets) else { return MARK.to_owned() };
    output
        .lines()
        .map(|line| if finder.is_match(line) { MARK } else { line })
        .flat_map(|line| [line, "\n"])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_values_of_denied_files_are_taken_out() {
        let denied = [b"{\nTOKEN=\"hunter22\"\n  rate 41.5\n".to_vec()];
        let output = "FAIL {\nexpected 'rate 41.5'\nlogin with hunter22 refused\n2 failed";
        assert_eq!(
            without_lines_of(&denied, output),
            format!("FAIL {{\n{MARK}\n{MARK}\n2 failed\n")
        );
    }
}
