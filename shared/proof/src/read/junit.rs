//! JUnit XML, as pytest, Maven, Gradle and most others write it.

use std::collections::HashMap;
use std::path::Path;

use junit_parser::{TestCase, TestStatus, TestSuite};
use quick_xml::events::Event;
use withy_run::proof::TestOutcome;

use super::{Suite, clipped};
use crate::pattern;

const MAX_DEPTH: usize = 64;

pub(super) fn read(
    xml: &str,
    reported: &mut HashMap<String, String>,
) -> Result<Vec<Suite>, String> {
    let reports = pattern!(r"(?m)(?:\A\u{feff}?|>)\s*<\?xml [^>]*>").find_iter(xml);
    // A match begins with the last character of the report before it.
    let mut starts = Vec::from_iter(reports.filter(|it| it.start() > 0).map(|it| it.start() + 1));
    starts.retain(|&at| xml.get(..at).is_some_and(|it| it.ends_with("testsuites>")));
    let bounds = Vec::from_iter([0].into_iter().chain(starts).chain([xml.len()]));
    let read = |bounds: &[usize]| {
        let bytes = &xml.as_bytes()[bounds[0]..bounds[1]];
        if is_too_deep(bytes) {
            return Err(format!("its elements are nested more than {MAX_DEPTH} deep"));
        }
        let report = junit_parser::from_reader(bytes);
        let mut tests = Vec::new();
        report
            .map_err(|error| error.to_string())?
            .suites
            .iter()
            .for_each(|it| add(it, &mut tests, reported));
        Ok(tests)
    };
    bounds.windows(2).map(read).collect()
}

/// Guards `junit_parser`, which recurses into nested suites with no limit. It stops at the same XML errors as this scan does.
fn is_too_deep(xml: &[u8]) -> bool {
    let mut reader = quick_xml::Reader::from_reader(xml);
    let (mut depth, mut buffer) = (0_usize, Vec::new());
    while depth <= MAX_DEPTH {
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) => depth = depth.saturating_sub(1),
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
        buffer.clear();
    }
    true
}

fn add(suite: &TestSuite, tests: &mut Suite, reported: &mut HashMap<String, String>) {
    for case in &suite.cases {
        let mut fail = |message: &str, text: &str| {
            let printed =
                [&case.system_out, &case.system_err].map(|it| it.as_deref().unwrap_or_default());
            let message = if text.contains(message) { "" } else { message };
            reported.insert(name(case, suite), [message, text, printed[0], printed[1]].join("\n"));
            TestOutcome::Failed
        };
        let outcome = match &case.status {
            TestStatus::Success => TestOutcome::Passed,
            TestStatus::Error(it) => fail(&it.message, &it.text),
            TestStatus::Failure(it) => fail(&it.message, &it.text),
            TestStatus::Skipped(_) => TestOutcome::Skipped,
        };
        tests.push((name(case, suite), outcome));
    }
    suite.suites.iter().for_each(|inner| add(inner, tests, reported));
}

fn name(case: &TestCase, suite: &TestSuite) -> String {
    let of_suite = Some(clipped(&suite.name)).filter(|_| case.classname.is_none());
    let parts = [case.classname.as_deref().or(of_suite), Some(&case.original_name)];
    let name = Vec::from_iter(parts.into_iter().flatten().filter(|it| !it.is_empty())).join("::");
    // Ignore `file` for pytest: its names include the module, and for an inherited test `file` is where it was defined.
    let file = case.file.as_deref().filter(|_| suite.name != "pytest");
    let stem = file.and_then(|file| Path::new(file).file_stem()?.to_str());
    match file.zip(stem) {
        Some((file, stem)) if !name.contains(stem) => format!("{file}::{name}"),
        _ => name,
    }
}
