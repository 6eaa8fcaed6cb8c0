//! Format 1 stored a reason only as a sentence. This recovers the facts of the reasons that decisions depend on.
//!
//! The sentences here belong to that format, and must not change when withy's wording does.

use super::{Amount, Cause, Pause, Reason};

pub fn reason(sentence: &str) -> Reason {
    pause(sentence).map_or_else(|| Reason::said(sentence, Cause::Said), Reason::from)
}

fn pause(sentence: &str) -> Option<Pause> {
    Some(match sentence {
        "it was asked to" => Pause::Asked,
        "its client went away" => Pause::ClientGone,
        "its token was revoked" => Pause::Revoked,
        "its coordinator was stopped" => Pause::CoordinatorStopped,
        "its coordinator stopped" => Pause::CoordinatorDied,
        "its plan waits to be accepted" => Pause::AwaitsApproval,
        _ => return over_budget(sentence).or_else(|| paused_task(sentence)),
    })
}

fn paused_task(sentence: &str) -> Option<Pause> {
    let (task, why) = sentence.strip_prefix('`')?.split_once("` is paused: ")?;
    let pause = over_budget(why).unwrap_or_else(|| Pause::NoModel { error: why.to_owned() });
    Some(Pause::Task { task: task.to_owned(), pause: Box::new(pause) })
}

fn over_budget(sentence: &str) -> Option<Pause> {
    let own = sentence.strip_prefix("its own budget of ");
    let rest = own.or(sentence.strip_prefix("the run's budget of "))?;
    let (limit, rest) = rest.split_once(" has no room for the next call (")?;
    let (spent, rest) = rest.split_once(" spent, and it may take ")?;
    let (next, _) = rest.split_once(')')?;
    Some(Pause::OverBudget {
        is_own: own.is_some(),
        limit: amount(limit)?,
        spent: amount(spent)?,
        next: amount(next)?,
    })
}

fn amount(text: &str) -> Option<Amount> {
    match text.strip_prefix('$') {
        Some(usd) => usd.parse().ok().map(Amount::Usd),
        None => text.strip_suffix(" tokens")?.parse().ok().map(Amount::Tokens),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: &str = "its own budget of 500 tokens has no room for the next call (0 tokens spent, and it may take \
                       1100 tokens); raise it with `withy resume --max-tokens`";
    const RUNS: &str = "the run's budget of $0.50 has no room for the next call ($0.48 spent, and it may take \
                        $0.0300); raise it with `withy resume --max-usd`";

    #[test]
    fn a_pause_over_a_budget_gets_its_facts_and_reads_as_it_did() {
        let of_task = format!("`api` is paused: {OWN}");
        for (sentence, limit) in
            [(OWN, Amount::Tokens(500)), (&of_task, Amount::Tokens(500)), (RUNS, Amount::Usd(0.5))]
        {
            let reason = reason(sentence);
            assert_eq!(reason.pause().and_then(Pause::limit), Some(limit));
            assert_eq!(reason.to_string(), sentence);
        }
        assert!(matches!(pause(OWN), Some(Pause::OverBudget { is_own: true, .. })));
        assert!(matches!(pause(RUNS), Some(Pause::OverBudget { is_own: false, .. })));
    }

    #[test]
    fn any_other_sentence_is_kept_with_its_output_apart() {
        let sentence = format!("the check exited with code 1\n{OWN}\n2 failed");
        let reason = reason(&sentence);
        assert_eq!(reason.cause, Cause::Said("the check exited with code 1".to_owned()));
        assert_eq!(reason.to_string(), sentence);
    }

    #[test]
    fn facts_count_for_more_than_a_sentence_that_looks_like_a_pause() {
        let forged = Reason::said(OWN, Cause::Said);
        assert_eq!(Reason::decode(OWN, &forged.facts()), forged);
    }
}
