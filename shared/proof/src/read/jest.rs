//! The JSON of Jest, which Vitest writes too.

use serde::Deserialize;
use withy_run::proof::TestOutcome;

use super::{Suite, clipped};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    test_results: Vec<File>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    name: String,
    status: String,
    assertion_results: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Test {
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
}

pub(super) fn read(json: &str) -> Option<Suite> {
    let mut suite = Vec::new();
    for file in serde_json::from_str::<Report>(json).ok()?.test_results {
        let tests = file.assertion_results;
        if file.status == "failed" && tests.iter().all(|test| test.status != "failed") {
            suite.push((file.name.clone(), TestOutcome::Failed));
        }
        for Test { ancestor_titles, title, status } in tests {
            let mut parts =
                [vec![clipped(&file.name).to_owned()], ancestor_titles, vec![title]].concat();
            parts.retain(|part| !part.is_empty());
            let outcome = match status.as_str() {
                "passed" => TestOutcome::Passed,
                "failed" => TestOutcome::Failed,
                _ => TestOutcome::Skipped,
            };
            suite.push((parts.join("::"), outcome));
        }
    }
    Some(suite)
}
