//! Guesses why the base fails in a job when it may pass in the user's checkout, and names the setting that would fix it.
//!
//! It compares the paths and variables in the output and the commands with the user's. It reports names, and never a value.

use std::path::{Component, Path};

use withy_sandbox::{Strength, explain_denial, grants};

use crate::site::Site;

/// How much of the end of the output is read.
const MAX_LINES: usize = 400;
const MISSING: [&str; 8] =
    ["no such", "not found", "cannot", "can't", "could not", "enoent", "not exist", "missing"];
/// Files that projects often need, but seldom commit.
const USUAL: [&str; 4] = ["node_modules", ".venv", "venv", ".env"];

pub fn likely_cause(site: &Site<'_>, output: &str) -> Option<String> {
    let settings = &site.job.settings;
    let commands = [&settings.setup, &settings.check].into_iter().flatten().map(String::as_str);
    let lines = || output.lines().rev().take(MAX_LINES);
    let misses = |line: &&str| MISSING.iter().any(|sign| line.to_lowercase().contains(sign));
    let mut paths =
        lines().filter(misses).chain(commands.clone()).flat_map(|it| words(it, "/._-+@"));
    let mut names = lines().chain(commands).flat_map(|it| words(it, "_"));
    let denial =
        || explain_denial(output).filter(|_| site.places.is_sandboxed).map(|it| it.for_user);
    if site.job.is_on_server() {
        return denial();
    }
    paths
        .find_map(|path| only_in_checkout(site, path))
        .or_else(denial)
        .or_else(|| editable(site, output))
        .or_else(|| names.find_map(|name| withheld(site, name)))
        .or_else(|| closed_tmp(site, output))
        .or_else(|| USUAL.iter().find_map(|path| only_in_checkout(site, path)))
}

fn only_in_checkout(site: &Site<'_>, path: &str) -> Option<String> {
    let checkout = &site.places.checkout;
    let worktree = site.worktree.root();
    let path = Path::new(path.trim_end_matches('.'));
    let beside = path.strip_prefix(worktree.parent()?).map(|it| Path::new("..").join(it));
    let path =
        path.strip_prefix(worktree).map(Path::to_owned).or(beside).unwrap_or(path.to_owned());
    let is_there = |top: &Path, path: &Path| top.join(path).symlink_metadata().is_ok();
    if path.is_absolute() || !is_there(checkout, &path) {
        return None;
    }
    let missing = path.ancestors().filter(|it| !is_there(worktree, it)).last()?;
    let in_full = checkout.join(missing).canonicalize().ok()?;
    let missing = missing.display();
    Some(match path.components().next()? {
        Component::ParentDir => format!(
            "{missing} is outside your checkout, where jobs can't read: add {} to `sandbox.read`",
            in_full.display()
        ),
        _ => format!(
            "{missing} is in your checkout but not in a fresh clone: have `setup` create it, list it in \
             .worktreeinclude, or commit it"
        ),
    })
}

fn editable(site: &Site<'_>, output: &str) -> Option<String> {
    let cause = "your Python has an editable install of the checkout, which jobs can't read: have `setup` install \
        the project in a new virtual environment, and use that environment in the check";
    let is_installed =
        || !grants::editable_roots(&site.job.inputs.environment, &site.places.checkout).is_empty();
    (output.contains("No module named") && is_installed()).then(|| cause.to_owned())
}

fn closed_tmp(site: &Site<'_>, output: &str) -> Option<String> {
    let cause = "without user namespaces, jobs can't use /tmp: make the tests use $TMPDIR, or see what `withy \
        doctor` says about namespaces";
    (site.sandbox.strength() == Some(Strength::Landlock) && output.contains("Permission denied"))
        .then(|| cause.to_owned())
}

fn withheld(site: &Site<'_>, name: &str) -> Option<String> {
    let has = |env: &[(std::ffi::OsString, _)]| env.iter().any(|(key, _)| key == name);
    let is_name = name.len() > 3 && name == name.to_uppercase() && name != "SHLVL";
    (is_name && has(&site.job.inputs.environment) && !has(&site.env))
        .then(|| format!("{name} is set in your shell but not in a job: add it to `sandbox.env`"))
}

/// The runs of letters, digits and `others` in a line.
fn words<'a>(line: &'a str, others: &'static str) -> impl Iterator<Item = &'a str> {
    line.split(move |c: char| !c.is_alphanumeric() && !others.contains(c))
        .filter(|word| !word.is_empty())
}
