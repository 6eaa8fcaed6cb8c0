//! What an agent is told of where it works and how long it has.

use std::time::{Duration, Instant};

use withy_run::job::Attempt;
use withy_run::{Duty, Limits, words};
use withy_system::find_program;

use crate::site::Site;
use crate::{WorkerError, pictures};

const BROWSERS: [&str; 5] =
    ["chromium", "chromium-browser", "google-chrome", "chrome-headless-shell", "firefox"];
/// An agent is warned when a fifth of its time is left, and when a fifth of its turns are, or this many if that is fewer.
const LAST_TURNS: u32 = 5;
const SPARSE: &str = "The worktree is a sparse checkout, so some tracked files are not on disk and searches miss them. `git ls-files` and `git grep --cached` cover them all, and `git sparse-checkout add FOLDER` brings more in. The check has every file.";
const WIND_UP: &str = "If you are stopped, nothing that you know is passed on. Bring your work to an end and make your last call now, saying what is still open.";

/// Warns an agent once before its turns run out, and once before its time does.
pub struct Allowance {
    limits: Limits,
    began: Instant,
    pub turns_used: u32,
    has_warned: [bool; 2],
}

pub async fn describe(
    site: &Site<'_>,
    attempt: &Attempt,
    is_set_up: bool,
) -> Result<String, WorkerError> {
    let Limits { max_turns, timeout, .. } = attempt.task.limits;
    let mut lines = Vec::new();
    if attempt.duty.runs_commands() {
        lines.extend([setup(site, is_set_up).await?, network(site)]);
    }
    if site.worktree.is_sparse() {
        lines.push(SPARSE.to_owned());
    }
    if attempt.duty == Duty::Work {
        lines.push("Ten ports from $WITHY_PORT up are yours, for servers on 127.0.0.1.".to_owned());
        lines.extend(attempt.instructions.contains(pictures::FOLDER).then(|| browser(site)));
    }
    lines.push(format!(
        "You have {max_turns} turns and {}, and are warned before they run out.",
        time(timeout)
    ));
    Ok(format!("# Where you work\n{}", lines.join("\n")))
}

async fn setup(site: &Site<'_>, is_set_up: bool) -> Result<String, WorkerError> {
    let Some(setup) = &site.job.settings.setup else {
        return Ok("The worktree is like a fresh clone: nothing was installed for it.".to_owned());
    };
    let setup = words::one_line(setup, 500);
    if !is_set_up {
        let when = if site.agent_home.is_some() {
            "has not been run"
        } else {
            "is run before your first command that does more than read, which may take a while"
        };
        return Ok(format!("The project's setup, `{setup}`, {when}."));
    }
    let made = site.worktree.untracked().await?;
    let is_environment = |folder: &&std::path::PathBuf| {
        site.worktree.root().join(folder).join("pyvenv.cfg").exists()
    };
    let python = made.iter().find(is_environment).map(|it| {
        format!(" The project's Python and its programs are in `{}`.", it.join("bin").display())
    });
    let made = if made.is_empty() {
        String::new()
    } else {
        format!(" Beside the tracked files there are: {}.", words::list(&made))
    };
    Ok(format!("The project's setup has been run: `{setup}`.{made}{}", python.unwrap_or_default()))
}

fn network(site: &Site<'_>) -> String {
    let settings = &site.job.settings;
    if settings.sandbox.is_off {
        return "Commands run in no sandbox, with the machine's network.".to_owned();
    }
    let reach = match words::list(&settings.hosts) {
        hosts if hosts.is_empty() => {
            "They have no network, so no package can be fetched".to_owned()
        }
        hosts => format!("Their network reaches only {hosts}, through the proxy that is set"),
    };
    let ports = words::list(settings.sandbox.ports.iter().map(u16::to_string));
    let ports =
        if ports.is_empty() { ports } else { format!(" These local ports are open: {ports}.") };
    let more =
        String::from_iter(settings.sandbox.write.iter().map(|it| format!("{}, ", it.display())));
    format!(
        "Commands run in a sandbox, and write only to the worktree, {more}$HOME and $TMPDIR. {reach}.{ports}"
    )
}

fn browser(site: &Site<'_>) -> String {
    let path = site
        .env
        .iter()
        .rfind(|(name, _)| name == "PATH")
        .map(|(_, path)| path.clone())
        .unwrap_or_default();
    let file = format!("$PWD/{}/NAME.png", pictures::FOLDER);
    match BROWSERS.into_iter().find(|name| find_program(name, &path).is_some()) {
        Some("firefox") => {
            format!("For a screenshot: `firefox --headless --screenshot {file} URL`.")
        }
        Some(name) => format!(
            "For a screenshot: `{name} --headless --no-sandbox --window-size=1280,900 --screenshot={file} URL`."
        ),
        None => "No browser is on PATH.".to_owned(),
    }
}

fn time(length: Duration) -> String {
    match length.as_secs() as usize {
        seconds @ ..120 => words::count(seconds, "second"),
        seconds => words::count(seconds / 60, "minute"),
    }
}

impl Allowance {
    pub fn new(limits: Limits) -> Self {
        Self { limits, began: Instant::now(), turns_used: 0, has_warned: [false; 2] }
    }

    pub fn warnings(&mut self) -> impl Iterator<Item = String> {
        let Limits { max_turns, timeout, .. } = self.limits;
        let turns = max_turns.saturating_sub(self.turns_used);
        let left = timeout.saturating_sub(self.began.elapsed());
        let due = [
            (turns <= max_turns.div_ceil(5).min(LAST_TURNS) && self.turns_used > 0)
                .then(|| words::count(turns as usize, "turn")),
            (left <= timeout / 5).then(|| time(left)),
        ];
        let new = due
            .into_iter()
            .zip(&mut self.has_warned)
            .filter_map(|(left, has_warned)| left.filter(|_| !std::mem::replace(has_warned, true)));
        new.map(|left| format!("You have {left} left. {WIND_UP}"))
    }
}
