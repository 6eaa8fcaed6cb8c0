mod attempt;
mod cases;
mod ledger;
mod score;

use std::path::PathBuf;

use withy_checkout::Repository;
use withy_checkout::launch::{Base, Request};
use withy_run::Budget;

use self::attempt::Setup;
use self::ledger::Ledger;
use crate::client::Client;
use crate::error::{Error, Exit, Result};
use crate::flags::StartFlags;
use crate::render::{spend, words};
use crate::terminal::{self, Tone, keyboard};
use crate::{client, lookup};

/// What an attempt may spend unless a limit is given.
const USUAL_SHARE: Budget = Budget { max_usd: Some(2.0), max_tokens: Some(10_000_000) };

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to compare: `solo` (one agent), `team` (a supervisor and its agents), or a .toml settings file
    #[arg(value_name = "SETUP", default_values = ["solo", "team"])]
    setups: Vec<PathBuf>,
    /// How many commits to try
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1000))]
    commits: u32,
    /// How many commits of history to search
    #[arg(long, value_name = "N", default_value_t = 1000)]
    depth: usize,
    /// Find and show the commits, and spend nothing
    #[arg(long)]
    list: bool,
    /// Repeat attempts that already have a result
    #[arg(long, conflicts_with = "list")]
    fresh: bool,
    /// Accept the budget without being asked
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    start: StartFlags,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy eval --list
  withy eval solo team --max-usd 60
  withy eval sonnet.toml codex.toml --commits 50 --yes --json

The budget is split equally among all attempts. To resume a stopped eval, run the same command again.";

/// The state that all steps of an eval share.
struct Eval {
    repository: Repository,
    client: Client,
    /// The base request, with the project's settings and the flags.
    request: Request,
    ledger: Ledger,
    scratch: tempfile::TempDir,
}

impl Args {
    pub async fn execute(mut self) -> Result<Exit> {
        self.start.check_count(1)?;
        let repository = lookup::repository().await?;
        let may_ask = keyboard::can_ask();
        let whole = Budget::from(std::mem::take(&mut self.start.budget));
        self.start.settle_trust(&repository)?;
        let mut request = self.start.request(&repository);
        if request.base == Base::Checkout || request.sources.flags.no_sandbox {
            return Err(Error::new("an eval needs the sandbox and a committed history, or its agents could read the tests").hint("leave out --no-sandbox and --include-dirty"));
        }
        request.suggest(&repository, false)?;
        let mut eval = Eval {
            client: client::connect(&repository.home()?).await?,
            ledger: Ledger::open(&repository)?,
            scratch: tempfile::tempdir().map_err(Error::new)?,
            repository,
            request,
        };
        let files = self.setups.iter().filter(|it| it.extension().is_some()).count();
        if files > 1
            && (eval.request.sources.flags.model.is_some()
                || eval.request.sources.flags.agent.is_some())
        {
            terminal::warn("--model and --agent override the file of every set-up");
        }
        let mut setups = Vec::new();
        for name in self.setups.iter().filter(|_| !self.list) {
            setups.push(Setup::read(&eval, name).await?);
        }
        if let Some(twin) = setups
            .iter()
            .enumerate()
            .find(|(at, it)| setups[..*at].iter().any(|other| other.name == it.name))
        {
            return Err(Error::new(format!("two set-ups are called `{}`", twin.1.name))
                .hint("give their files different names"));
        }
        let cases = eval.find_cases(self.commits as usize, self.depth).await?;
        if self.list {
            return score::show_cases(&cases, self.json).map(Exit::from);
        }

        let count = cases.len() * setups.len();
        let share = Budget {
            max_usd: whole.max_usd.map(|it| it / count as f64),
            max_tokens: whole.max_tokens.map(|it| (it / count as u64).max(1)),
        };
        let all = Vec::from_iter(
            cases.iter().flat_map(|case| setups.iter().map(move |setup| (case, setup))),
        );
        let in_force = if share == Budget::default() { USUAL_SHARE } else { share };
        let is_open = |key: String| {
            self.fresh || eval.ledger.score(&key).is_none_or(|it| it.was_short_of(in_force))
        };
        let open = Vec::from_iter(all.into_iter().filter(|(case, setup)| is_open(setup.key(case))));
        if !open.is_empty() {
            self.agree(open.len(), share, may_ask)?;
        }
        for key in open.iter().map(|(case, setup)| setup.key(case)) {
            if self.fresh || eval.ledger.score(&key).is_some() {
                eval.ledger.forget(&key)?;
            }
        }
        let mut exit = Exit::Success;
        // Oldest first, so that no cache holds anything of a commit that is still to be tried.
        for (number, (case, setup)) in (1..).zip(open.iter().rev()) {
            terminal::note_line(
                Tone::Strong,
                &format!("Attempt {number} of {}: {} on {}", open.len(), setup.name, case.title()),
            );
            if let Some(stopped) = eval.attempt(case, setup, share).await? {
                exit = stopped;
                break;
            }
        }
        if open.iter().any(|(case, setup)| eval.ledger.score(&setup.key(case)).is_none()) {
            let advice = "The eval is not finished: only commits that every set-up has attempted are counted. Run \
                the same command to continue.";
            terminal::note_line(Tone::Warning, advice);
            exit = if exit == Exit::Success { Exit::Resumable } else { exit };
        }
        score::show(&eval.ledger, &cases, &setups, self.json)?;
        Ok(exit)
    }

    fn agree(&self, count: usize, share: Budget, may_ask: bool) -> Result<()> {
        let times = |each: Budget| Budget {
            max_usd: each.max_usd.map(|it| it * count as f64),
            max_tokens: each.max_tokens.map(|it| it * count as u64),
        };
        let limits = |each| {
            let [each, whole] = [each, times(each)].map(|it| spend::limits(it).unwrap_or_default());
            format!("at most {each} each: {whole} in all")
        };
        let limits = match share == Budget::default() {
            true => format!(
                "{}. For models with no price, {}",
                limits(Budget { max_tokens: None, ..USUAL_SHARE }),
                limits(Budget { max_usd: None, ..USUAL_SHARE })
            ),
            false => limits(share),
        };
        let attempts = words::count(count, "attempt");
        terminal::note_line(
            Tone::Plain,
            &format!("{attempts} to make, with a budget of {limits}."),
        );
        let agrees = || {
            terminal::note(|page| {
                page.put(Tone::Strong, "Start? [y/N] ");
            });
            keyboard::answer().is_some_and(|it| matches!(&*it.trim().to_lowercase(), "y" | "yes"))
        };
        match self.yes || may_ask && agrees() {
            true => Ok(()),
            false => Err(Error::new("nothing was started").hint("agree to the budget with --yes")),
        }
    }
}

impl Eval {
    /// Writes a plan file to the scratch folder, which is removed when the eval ends.
    fn plan_file(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.scratch.path().join(name);
        std::fs::write(&path, text).map(|()| path).map_err(Error::new)
    }
}
