//! Several tries at one goal: what to do next, and which is best. Nothing here reads a clock or does I/O.

mod steps;

use withy_proto::v1::{self, RunStatus, SeriesEnding as Ending, Try};
use withy_run::{Usage, words};

use super::rounds;

const VERDICT_CHARS: usize = 600;

#[derive(Debug, PartialEq)]
pub enum Step {
    Try,
    /// Check the code of the try at position `code` with the tests of the try at position `tests`.
    Cross {
        code: usize,
        tests: usize,
    },
    Review,
}

pub fn of(series: &v1::Series) -> Option<&v1::Contest> {
    if let Some(v1::series::Kind::Contest(contest)) = &series.kind { Some(contest) } else { None }
}

pub fn of_mut(series: &mut v1::Series) -> Option<&mut v1::Contest> {
    if let Some(v1::series::Kind::Contest(contest)) = &mut series.kind {
        Some(contest)
    } else {
        None
    }
}

/// The contest's next step. It must have no open run.
pub fn next(series: &v1::Series, contest: &v1::Contest) -> rounds::Step {
    let tries = &contest.tries;
    let can_spend = !rounds::is_spent(series) && contest.verdict.is_none();
    let sound = soundest(tries);
    let mut pairs = sound.iter().flat_map(|&code| sound.iter().map(move |&tests| (code, tests)));
    let is_untried = |&(code, tests): &(usize, usize)| {
        code != tests
            && tries[tests].has_tests
            && !tries[code].passes.contains_key(&tries[tests].run)
    };
    let left = finalists(tries);
    let tree = |position: usize| series.runs[position].outcome.as_ref().map(|it| &it.tree);
    rounds::Step::Contest(if tries.last().is_some_and(|it| it.status() == RunStatus::Cancelled) {
        return rounds::Step::End(Ending::Cancelled);
    } else if tries.len() < contest.count as usize && can_spend {
        Step::Try
    } else if let Some((code, tests)) = pairs.find(is_untried) {
        Step::Cross { code, tests }
    } else if can_spend && left.iter().any(|&it| tree(it) != tree(left[0])) {
        Step::Review
    } else {
        return rounds::Step::End(Ending::Success);
    })
}

/// The positions of the tries that did best with the check and the guard. A goal may need a test to change, so a try whose
/// changes the guard allowed stays.
fn soundest(tries: &[Try]) -> Vec<usize> {
    let rank = |it: &Try| (it.files > 0, it.status() == RunStatus::Succeeded);
    let best = tries.iter().map(rank).max();
    (0..tries.len()).filter(|&it| Some(rank(&tries[it])) == best).collect()
}

/// The soundest tries that fail the fewest other tries' tests. A test may demand more than the goal does, such as its try's own
/// names, so a try's tests count only once it has passed another's, or another has passed its own.
fn finalists(tries: &[Try]) -> Vec<usize> {
    let is_shared = |run: &String| {
        tries.iter().any(|it| {
            it.passes.iter().any(|(other, passes)| *passes && (other == run || it.run == *run))
        })
    };
    let failed = |position: &usize| {
        tries[*position].passes.iter().filter(|(run, passes)| !**passes && is_shared(run)).count()
    };
    let mut left = soundest(tries);
    let fewest = left.iter().map(failed).min();
    left.retain(|it| Some(failed(it)) == fewest);
    left
}

/// The best try so far, and why. Among equals it is the smallest change.
fn choice(contest: &v1::Contest) -> Option<(&Try, String)> {
    let tries = &contest.tries;
    let left = Vec::from_iter(finalists(tries).into_iter().map(|it| &tries[it]));
    let verdict = contest.verdict.as_deref().unwrap_or_default();
    let named =
        left.iter().filter_map(|it| Some((verdict.find(&it.run)?, *it))).min_by_key(|(at, _)| *at);
    if let Some((_, named)) = named {
        return Some((
            named,
            format!("the reviewer says: {}", words::one_line(verdict, VERDICT_CHARS)),
        ));
    }
    let doubts =
        |it: &Try| (it.changes_tests, it.passes.values().filter(|passes| !**passes).count());
    let best = *left.iter().min_by_key(|it| (doubts(it), it.lines))?;
    let why = match (soundest(tries).len(), left.len()) {
        _ if best.files == 0 => "nothing has landed in any of them",
        (1, _) => "it has the best results from the check and the test guard",
        (_, 1) => "it fails the fewest of the other tries' tests",
        _ if left.iter().any(|it| doubts(it) != doubts(best)) => {
            "no reviewer picked one, and it does best on the test guard and the other tries' tests"
        }
        _ => "no reviewer picked one, and it is the smallest of the best tries",
    };
    Some((best, why.to_owned()))
}

/// The run that a finished contest has chosen.
pub fn chosen(series: &v1::Series) -> Option<&str> {
    Some(&choice(of(series).filter(|_| rounds::is_over(series))?)?.0.run)
}

pub fn conclusion(series: &v1::Series, contest: &v1::Contest) -> Option<String> {
    let (best, why) = choice(contest).filter(|_| rounds::is_over(series))?;
    Some(format!("{} was chosen from {} tries: {why}", best.run, contest.tries.len()))
}

/// Adds the tries to one of their runs, and to its report.
pub fn describe(series: &v1::Series, run: &mut v1::Run) {
    let Some(contest) = of(series) else { return };
    let mark = |it: &Try| Try { is_chosen: chosen(series) == Some(&it.run), ..it.clone() };
    run.tries = contest.tries.iter().map(mark).collect();
    let Some(conclusion) = conclusion(series, contest).filter(|_| !run.summary.is_empty()) else {
        return;
    };
    let row = |it: &Try| {
        let usage = Usage::from(it.usage.unwrap_or_default());
        let cost = usage
            .usd
            .map_or_else(|| format!("{} tokens", usage.total()), |usd| format!("${usd:.2}"));
        let status = withy_run::RunStatus::try_from(it.status).map_or("", |it| it.as_str());
        let passed = it.passes.values().filter(|passes| **passes).count();
        format!(
            "| {} | {} | {status} | {} | {passed} of {} | {cost} |\n",
            it.run,
            it.agent.replace('|', " "),
            it.lines,
            it.passes.len()
        )
    };
    run.summary += "\n## Tries\n\n| Run | Agent | Status | Lines | Others' tests passed | Cost |\n| --- | --- | --- | --- | --- | --- |\n";
    run.summary.extend(contest.tries.iter().map(row));
    run.summary += &format!("\n{}\n", words::quote(&conclusion));
}
