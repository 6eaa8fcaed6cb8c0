//! What has been spent, the budget, and how to raise it.

use withy_run::Budget;

use super::Step;
use super::words::{self, dollars};
use crate::view::{Run, Usage};

/// The cost in dollars, or an empty string if the price is unknown.
pub fn cost(usage: Usage) -> String {
    usage.usd.map(dollars).unwrap_or_default()
}

/// A run's tokens and dollars, each against its limit if it has one.
pub fn against_budget(run: &Run) -> Vec<String> {
    let spent = run.usage;
    let Budget { max_tokens, max_usd } = run.budget;
    let tokens = match (spent.total(), max_tokens) {
        (0, None) => None,
        (0, Some(limit)) => Some(format!("0 of {} tokens", words::tokens(limit))),
        (total, None) => Some(format!("{} tokens", words::tokens(total))),
        (total, Some(limit)) => {
            Some(format!("{} of {} tokens", words::tokens(total), words::tokens(limit)))
        }
    };
    let usd = match (spent.usd, max_usd) {
        (None, limit) if spent.known() > 0.0 => {
            let limit = limit.map(|limit| format!(" of {}", dollars(limit))).unwrap_or_default();
            Some(format!("over {}{limit}", dollars(spent.known())))
        }
        (usd, None) => usd.map(dollars),
        (Some(usd), Some(limit)) => Some(format!("{} of {}", dollars(usd), dollars(limit))),
        (None, Some(limit)) if spent.total() == 0 => Some(format!("$0.00 of {}", dollars(limit))),
        (None, Some(limit)) => Some(format!("an unknown part of {}", dollars(limit))),
    };
    tokens.into_iter().chain(usd).collect()
}

/// The share of the input that came from the provider's cache, if any did.
pub fn cached(usage: Usage) -> Option<String> {
    let share = usage.cached_tokens.saturating_mul(100).checked_div(usage.input_tokens)?;
    (usage.cached_tokens > 0).then(|| format!("{share}% of input cached"))
}

/// A budget's limits, if it has any.
pub fn limits(Budget { max_tokens, max_usd }: Budget) -> Option<String> {
    let tokens = max_tokens.map(|limit| format!("{limit} tokens"));
    let limits: Vec<_> = tokens.into_iter().chain(max_usd.map(dollars)).collect();
    (!limits.is_empty()).then(|| limits.join(" and "))
}

/// The command that resumes a paused run. It raises each limit that the run, or a paused task, has reached.
pub fn resume(run: &Run) -> Step {
    // Replies in flight can take the bill past the limit, even past twice a small one.
    let budget = run.overall_budget();
    let tokens = budget.max_tokens.map(|limit| limit.max(run.usage.total()).saturating_mul(2));
    let usd = budget.max_usd.map(|limit| limit.max(run.usage.known()) * 2.0);
    // If only a task has a limit, the flag would set one for the whole run, so a placeholder leaves the value to the user.
    let flags = [
        (
            run.is_out_of_tokens(),
            "tokens",
            tokens.map_or("N".to_owned(), |tokens| tokens.to_string()),
        ),
        (
            run.is_out_of_usd(),
            "usd",
            usd.map_or("USD".to_owned(), |usd| format!("{:.2}", usd.max(0.01))),
        ),
    ];
    let mut step = (format!("withy resume {}", run.id), "continue the run");
    for (is_reached, unit, value) in flags {
        if is_reached {
            step = (format!("{} --max-{unit} {value}", step.0), "continue with a higher limit");
        }
    }
    step
}

#[cfg(test)]
mod tests {
    use withy_run::{Amount, Pause};

    use super::*;
    use crate::view::{Task, TaskStatus, samples};

    const BUDGET: Budget = Budget { max_tokens: Some(30_000), max_usd: Some(2.5) };

    #[test]
    fn a_sum_that_was_paid_never_reads_as_nothing() {
        let sums = [0.0, 0.000_01, 0.0123, 20.0].map(dollars);
        assert_eq!(sums, ["$0.00", "<$0.0001", "$0.0123", "$20.00"]);
    }

    #[test]
    fn spend_stands_against_its_limits() {
        let mut run = Run { budget: BUDGET, ..samples::run([]) };
        assert_eq!(against_budget(&run), ["25.6k of 30.0k tokens", "an unknown part of $2.50"]);
        run.usage.known_usd = 0.25;
        assert_eq!(against_budget(&run)[1], "over $0.25 of $2.50");
        run.usage.usd = Some(0.25);
        assert_eq!(against_budget(&run)[1], "$0.25 of $2.50");
        run.usage = Usage::default();
        assert_eq!(against_budget(&run), ["0 of 30.0k tokens", "$0.00 of $2.50"]);
    }

    #[test]
    fn resuming_raises_only_the_limit_that_was_reached() {
        let over =
            |limit| Some(Pause::OverBudget { is_own: false, limit, spent: limit, next: limit });
        let command = |pause| resume(&Run { pause, budget: BUDGET, ..samples::run([]) }).0;
        assert_eq!(command(over(Amount::Tokens(1))), "withy resume k3x9m2ab --max-tokens 60000");
        assert_eq!(command(over(Amount::Usd(1.0))), "withy resume k3x9m2ab --max-usd 5.00");
        assert_eq!(command(Some(Pause::Asked)), "withy resume k3x9m2ab");

        let task = Task { pause: over(Amount::Usd(1.0)), ..samples::task("a", TaskStatus::Paused) };
        assert_eq!(resume(&samples::run([task])).0, "withy resume k3x9m2ab --max-usd USD");
    }
}
