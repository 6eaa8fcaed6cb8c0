//! Makes the usual runners report each test's outcome, even under `make` or a script. This changes only what a runner reports,
//! and makes it continue after a failure.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use crate::pattern;

/// pytest expands the variable, which is set only inside a test, so a pytest that a test runs writes elsewhere.
pub const PYTEST_REPORT: &str = "pytest$PYTEST_CURRENT_TEST";
pub const UNITTEST_REPORT: &str = "unittest";

/// Writes the probes into `folder`, and returns the environment variables to add. `commands` is the text of the check and of what
/// it runs, and `variable` looks up the check's own environment. It blocks.
pub fn install(
    folder: &Path,
    commands: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> io::Result<Vec<(String, String)>> {
    let place = folder.display().to_string();
    let mut env = Vec::new();
    let mut add = |name: &str, value: &str, separator: &str| {
        let rest = variable(name).filter(|it| !it.is_empty()).map(|it| format!("{separator}{it}"));
        env.push((name.to_owned(), format!("{value}{}", rest.unwrap_or_default())));
    };
    let mut pytest = "--continue-on-collection-errors".to_owned();
    // pytest writes one report. If the project asks for it, that one is read.
    if !pattern!("junit-?xml").is_match(commands) {
        let report = format!("{place}/{PYTEST_REPORT}").replace('\'', r#"'"'"'"#);
        pytest += &format!(" -o junit_family=xunit1 '--junitxml={report}'");
    }
    add("PYTEST_ADDOPTS", &pytest, " ");
    add("TOX_OVERRIDE", "testenv.pass_env+=PYTEST_ADDOPTS", ";");
    // Unlike `-v` and `-json`, this means nothing to `go list` or `go build`.
    add("GOFLAGS", "-test.v=true", " ");
    if variable("NEXTEST_STATUS_LEVEL").is_none() {
        add("NEXTEST_STATUS_LEVEL", "skip", "");
    }

    // A check that sets a variable itself would overwrite ours, or use ours as its default. So a shim adds ours later.
    let mut shims = Vec::new();
    if commands.contains("cargo") {
        shims.push("cargo");
    }
    if pattern!(r"unittest|\.py\b").is_match(commands) {
        fs::write(folder.join("sitecustomize.py"), include_str!("../probes/sitecustomize.py"))?;
        add("WITHY_UNITTEST", &format!("{place}/{UNITTEST_REPORT}"), "");
        match commands.contains("PYTHONPATH") {
            true => shims.extend(["python", "python3"]),
            false => add("PYTHONPATH", &place, ":"),
        }
    }
    if pattern!(r"\b(jest|vitest|npm|npx|pnpm|yarn|turbo|nx)\b").is_match(commands) {
        fs::write(folder.join("reporter.cjs"), include_str!("../probes/reporter.cjs"))?;
        match commands.contains("NODE_OPTIONS") {
            true => shims.push("node"),
            false => add("NODE_OPTIONS", &format!("--require \"{place}/reporter.cjs\""), " "),
        }
    }
    let path = variable("PATH").unwrap_or_default();
    shims.retain(|name| withy_system::find_program(name, OsStr::new(&path)).is_some());
    if !shims.is_empty() {
        fs::create_dir(folder.join("bin"))?;
        add("PATH", &format!("{place}/bin"), ":");
    }
    for shim in shims.iter().map(|name| folder.join("bin").join(name)) {
        fs::write(&shim, include_str!("../probes/shim.sh"))?;
        fs::set_permissions(shim, fs::Permissions::from_mode(0o755))?;
    }
    Ok(env)
}
