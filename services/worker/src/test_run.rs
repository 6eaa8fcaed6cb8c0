//! Runs a check, and learns how each of its tests ended.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use withy_proof::probe::{self, PYTEST_REPORT, UNITTEST_REPORT};
use withy_proof::read::{Reader, without_noise};
use withy_proof::scripts::Scripts;
use withy_run::Scope;
use withy_run::job::{Checked, Red};
use withy_sandbox::{End, Load, Strength};
use withy_system::blocking;

use crate::WorkerError;
use crate::site::{MAX_LOG_BYTES, Site, Step, denied};

const MAX_REPORT_BYTES: u64 = 256 << 20;
/// Where Maven and Gradle put their reports.
const USUAL_REPORTS: [&str; 3] = [
    "**/surefire-reports/TEST-*.xml",
    "**/failsafe-reports/TEST-*.xml",
    "**/build/test-results/**/TEST-*.xml",
];
/// These are large, and hold only other projects' files.
const UNSEARCHED: [&str; 5] =
    ["node_modules", "site-packages", "deps", "incremental", ".fingerprint"];

pub async fn run(site: &mut Site<'_>, step: Step, script: &str) -> Result<Checked, WorkerError> {
    let folder = site.probes.clone();
    let (env, began) = install(site, script).await?;
    // Use a FIFO: every pytest run in the check writes its report here, and a file would keep only the last.
    let fifo = folder.join(PYTEST_REPORT);
    tokio::process::Command::new("mkfifo").arg(&fifo).status().await?;
    let mut reports = pipe::OpenOptions::new().open_receiver(&fifo)?;
    let held_open = pipe::OpenOptions::new().open_sender(&fifo)?;
    let mut of_pytest = Vec::new();
    let reading = async {
        (&mut reports).take(MAX_REPORT_BYTES).read_to_end(&mut of_pytest).await?;
        tokio::io::copy(&mut reports, &mut tokio::io::sink()).await
    };
    let load = Load::begin();
    let running = async {
        let output = site.execute_traced(step, script, env).await?;
        // Nothing may write a report, or put a link in its place, while it is read.
        site.sandbox.stop_all().await;
        drop(held_open);
        Ok::<_, WorkerError>(output)
    };
    let ((mut output, span), _) = tokio::try_join!(running, async { Ok(reading.await?) })?;

    // Report room for parallel checks only if they are isolated: suites that share a network fight over its ports.
    let is_apart = site.sandbox.strength() == Some(Strength::Namespaces)
        && site.job.settings.sandbox.ports.is_empty()
        && site.job.settings.sandbox.write.is_empty();
    let room = if is_apart { load.room() } else { 1 };
    let root = site.worktree.root().to_owned();
    let named = site.job.settings.tests.reports.clone();
    let mut written = site.worktree.untracked().await?;
    if !named.is_empty() {
        written.extend(site.worktree.edited().await?);
    }
    let log = std::mem::take(&mut output.text);
    let (failures, tests, faults, text) = blocking(move || {
        let mut reader = Reader::new(&root.to_string_lossy());
        // A log that was cut would make tests seem lost.
        if log.len() < MAX_LOG_BYTES - 100 {
            reader.output(&log);
        }
        let mut faults = read_probes(&mut reader, &folder, &of_pytest);
        faults.extend(read_reports(&mut reader, &root, &written, named, began));
        (reader.failures(&log), reader.finish(), faults, without_noise(&log))
    })
    .await;
    if let Some(fault) = faults.into_iter().next() {
        site.stream.warn(fault).await?;
    }
    output.text = text;
    // A check that was stopped has results for only some tests, so drop them.
    let tests = if matches!(output.end, End::Exited(_)) { tests } else { Default::default() };
    if !tests.is_empty() {
        span.record_count(withy_telemetry::names::FAILED_TESTS, tests.failed().count() as i64);
    }
    drop(span);
    let tests = denied::scrub_names(site, tests).await?;
    let failures = denied::scrub_failures(site, failures).await?;
    let red = site.judge(step, script, output).await?.map(|red| Red { failures, room, ..red });
    Ok(Checked { red, tests })
}

/// Installs the test runners' probes. Returns the variables to add, and the current time by the file system's clock.
async fn install(
    site: &Site<'_>,
    script: &str,
) -> Result<(Vec<(String, String)>, SystemTime), WorkerError> {
    let files = site.worktree.start_files()?;
    let (folder, env, script) = (site.probes.clone(), site.env.clone(), script.to_owned());
    let install = move || {
        let variable =
            |name: &str| Some(env.iter().rfind(|(key, _)| key == name)?.1.to_string_lossy().into());
        let added = probe::install(&folder, &Scripts::with_options(&script, &files), variable)?;
        io::Result::Ok((added, folder.metadata()?.modified()?))
    };
    Ok(blocking(install).await?)
}

fn read_probes(reader: &mut Reader, folder: &Path, of_pytest: &[u8]) -> Vec<String> {
    let mut files =
        Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()));
    files.sort();
    for file in files {
        match file.extension() {
            Some(extension) if extension == "json" => reader.jest(&read(&file)),
            _ if file.ends_with(UNITTEST_REPORT) => reader.unittest(&read(&file)),
            _ => {}
        }
    }
    let read = (!of_pytest.is_empty()).then(|| reader.junit(&String::from_utf8_lossy(of_pytest)));
    Vec::from_iter(
        read.and_then(Result::err).map(|why| format!("pytest's report can't be read: {why}")),
    )
}

/// Reads the JUnit XML among `written`, which may be folders. Files that are committed, or older than the check, are skipped.
fn read_reports(
    reader: &mut Reader,
    root: &Path,
    written: &[PathBuf],
    named: Vec<String>,
    began: SystemTime,
) -> Vec<String> {
    let is_named = Scope::new(named).unwrap_or_else(|_| Scope::nothing());
    let is_usual =
        Scope::new(USUAL_REPORTS.map(str::to_owned).into()).expect("the patterns are valid");
    let walk = |top: &PathBuf| {
        let mut walk = ignore::WalkBuilder::new(root.join(top));
        walk.standard_filters(false).sort_by_file_name(Ord::cmp);
        walk.filter_entry(|entry| !UNSEARCHED.iter().any(|name| entry.file_name() == *name)).build()
    };
    let is_searched =
        |top: &&PathBuf| !root.join(top).is_symlink() && !top.ends_with(UNSEARCHED[0]);
    let mut faults = Vec::new();
    for entry in written.iter().filter(is_searched).flat_map(walk).flatten() {
        let file = entry.path().strip_prefix(root).unwrap_or(entry.path());
        let is_new = || {
            entry
                .metadata()
                .is_ok_and(|it| it.is_file() && it.modified().is_ok_and(|at| at >= began))
        };
        if !(file.extension().is_some_and(|it| it == "xml") || is_named.allows(file)) || !is_new() {
            continue;
        }
        let xml = read(entry.path());
        if (is_named.allows(file)
            || is_usual.allows(file)
            || xml.contains(r#"<testsuite name="pytest""#))
            && let Err(why) = reader.junit(&xml)
        {
            faults.push(format!(
                "{} is not JUnit XML ({why}): `test_reports` must match only JUnit XML files",
                file.display()
            ));
        }
    }
    faults
}

/// Reads a report, but not through a symlink, which could lead the worker to what the check may not read.
fn read(file: &Path) -> String {
    let is_plain =
        file.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_REPORT_BYTES);
    String::from_utf8_lossy(&is_plain.then(|| fs::read(file).ok()).flatten().unwrap_or_default())
        .into_owned()
}
