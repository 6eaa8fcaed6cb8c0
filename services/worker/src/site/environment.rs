//! The variables that a job's commands get, beyond those that the sandbox passes on.

use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use withy_run::job::Job;
use withy_sandbox::grants::PROXY_PASSWORD;

pub type Environment = Vec<(OsString, OsString)>;

/// Adds the project's own variables to `passed`, and redirects paths in the checkout to the worktree.
pub fn for_commands(job: &Job, mut passed: Environment, worktree: &Path) -> Environment {
    let slot = worktree.ancestors().nth(2).unwrap_or(worktree).to_string_lossy().into_owned();
    let value_of = |env: &Environment, name: &str| {
        env.iter()
            .rfind(|(key, _)| key == name)
            .map(|(_, value)| value.to_string_lossy().into_owned())
    };
    for (name, value) in &job.settings.env {
        // Don't override a variable that points to the job's own caches, or one that the user listed in `sandbox.env`.
        let is_set = |it: String| it.contains(&slot) || job.settings.sandbox.env.contains(name);
        if !value_of(&passed, name).is_some_and(is_set) {
            passed.push((name.into(), value.into()));
        }
    }
    // Without `CI`, test runners watch for changes, and installers ask questions.
    if value_of(&passed, "CI").is_none_or(|value| value.is_empty()) {
        passed.push(("CI".into(), "true".into()));
    }
    if !job.settings.sandbox.is_off {
        // mise prompts before it trusts a folder's config, but running that folder's code is the job's purpose.
        passed.push(("MISE_TRUSTED_CONFIG_PATHS".into(), worktree.into()));
    }
    for (_, value) in &mut passed {
        *value = in_worktree(value, &job.repository.root, worktree).unwrap_or(value.clone());
    }
    passed
}

/// Sends commands through the gateway, unless they have the whole network. Their own servers stay on loopback.
pub fn proxy_variables(job: &Job, token: &str) -> Vec<(String, String)> {
    if job.settings.sandbox.is_off && job.settings.hosts.is_empty() {
        return Vec::new();
    }
    let proxy = job.gateway.url.replacen("://", &format!("://withy:{token}@"), 1);
    let variables = [
        ("http_proxy", &*proxy),
        ("https_proxy", &proxy),
        ("all_proxy", &proxy),
        ("no_proxy", "localhost,.localhost,127.0.0.1,0.0.0.0,::1"),
    ];
    // Some programs read only one of the two spellings.
    let spellings = |(name, value): (&str, &str)| {
        [name.to_owned(), name.to_uppercase()].map(|name| (name, value.to_owned()))
    };
    let mut variables: Vec<_> = variables.into_iter().flat_map(spellings).collect();
    variables.push(("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned()));
    if let Some((host, port)) = job.gateway_address().filter(|_| !job.settings.sandbox.is_off) {
        let options = ["http", "https"].map(|it| {
            format!("-D{it}.proxyHost={host} -D{it}.proxyPort={port} -D{it}.proxyUser=withy -D{it}.proxyPassword={token}")
        });
        // Java sends no password into a tunnel unless this list is emptied.
        let rest =
            "-Djdk.http.auth.tunneling.disabledSchemes= -Dhttp.nonProxyHosts='localhost|127.0.0.1'";
        let own = job.settings.env.get("GRADLE_OPTS").map_or("", String::as_str);
        variables.push(("GRADLE_OPTS".to_owned(), format!("{} {rest} {own}", options.join(" "))));
        variables.push((PROXY_PASSWORD.to_owned(), token.to_owned()));
    }
    variables
}

/// Rewrites a path list so that paths in the checkout point to the worktree, where they exist. `None` if none changes.
fn in_worktree(value: &OsStr, checkout: &Path, worktree: &Path) -> Option<OsString> {
    let moved = |path: &Path| {
        let inside = path.strip_prefix(checkout).ok().filter(|_| checkout.file_name().is_some())?;
        Some(worktree.iter().chain(inside).collect::<PathBuf>()).filter(|it| it.exists())
    };
    split_paths(value).find_map(|path| moved(&path))?;
    join_paths(split_paths(value).map(|path| moved(&path).unwrap_or(path))).ok()
}
