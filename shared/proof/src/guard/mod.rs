//! Finds where a candidate changes what its tests and checks demand.
//!
//! The cheapest evidence comes first: the test tables of the head and of the candidate, and then the edits, most of which only
//! add tests. Any other edit is reverted in a variant, and the check shows whether the old form still passes.

pub(crate) mod doctests;
mod findings;
pub(crate) mod loosening;
mod suspects;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use withy_git::{Changes, FileChange, GitError, ObjectId};
use withy_run::job::{Checked, Variant};
use withy_run::proof::{TestChange, Tests};
use withy_system::blocking;

use self::findings::Findings;
use self::suspects::{Overlays, Suspects};
use crate::variants::{Overlay, Pending, Verdicts, Workbench};

/// A candidate that has passed. Its tip is where the [`Workbench`] starts.
pub struct Subject {
    pub base: ObjectId,
    pub head: ObjectId,
    pub head_tests: Tests,
    pub checked: Checked,
    /// The agents' work that has landed, and then the candidate's, in the order of their commits.
    pub work: Vec<Work>,
    /// A loop's command, and its tests on the round's base.
    pub until: Option<(String, Tests)>,
    pub setup: Option<String>,
    /// The plan's `fix`, and what it changed in the candidate.
    pub fix: Option<(String, Changes)>,
}

#[derive(Clone)]
pub struct Work {
    pub task: u32,
    pub changes: Changes,
    pub files: Vec<FileChange>,
    /// For landed work, the files whose changes were allowed. Its other edits were harmless then, but may not be now.
    pub allowed: Option<Vec<PathBuf>>,
    pub check: Option<String>,
    /// Whether all of it was done after a red check, as in a replan or a later round.
    pub is_late: bool,
    /// The task's work at each of its red checks.
    pub reds: Vec<(Changes, Vec<FileChange>)>,
}

impl Work {
    fn was_red(&self) -> bool {
        self.is_late || !self.reds.is_empty()
    }
}

pub struct Guard {
    suspects: Suspects,
    comparisons: Vec<Comparison>,
}

/// One command's verdicts on the candidate and on its variants.
#[derive(Default)]
struct Comparison {
    /// Set if the command is the loop's `until`.
    until: Option<Until>,
    /// The test results from before the candidate.
    before: Pending,
    now: Pending,
    /// The candidate with its tests, scripts and settings reverted.
    old_tests: Pending,
    /// The candidate with only its scripts and settings reverted.
    old_check: Pending,
    /// The candidate with the tests as the task had them at its red check.
    red_tests: Pending,
    /// The candidate's tests on the head's code.
    old_code: Pending,
}

#[derive(Clone)]
struct Until {
    scripts: BTreeSet<PathBuf>,
    /// Whether the candidate changes the commands that `until` runs.
    is_rewritten: bool,
}

impl Guard {
    /// Gives the variants that are to be checked. Most candidates have none.
    pub async fn prepare(
        bench: Workbench,
        subject: Subject,
    ) -> Result<(Self, Vec<Variant>), GitError> {
        let fixed = match &subject.fix {
            Some((_, Changes { start, commit })) => bench.bare.changes(start, commit).await?,
            None => Vec::new(),
        };
        let (bench, subject, suspects, overlays) = blocking(move || {
            let (suspects, overlays) = Suspects::find(&bench, &subject, fixed)?;
            Ok::<_, GitError>((bench, subject, suspects, overlays))
        })
        .await?;
        let known = |tests: &Tests| Pending::Known(Checked { red: None, tests: tests.clone() });
        let mut commands = BTreeMap::<&str, Comparison>::new();
        let mut variants = Vec::new();
        let unchanged = Overlay::new();
        for work in subject.work.iter().filter(|work| work.allowed.is_none()) {
            let Some(script) = work.check.as_ref().filter(|it| bench.check.as_ref() != Some(it))
            else {
                continue;
            };
            let before = match work.was_red() {
                false if overlays.is_empty() => continue,
                false => Pending::Unneeded,
                true => {
                    bench
                        .add(&mut variants, script, (&work.changes.start, &unchanged), None)
                        .await?
                }
            };
            commands.insert(script, Comparison { before, ..Comparison::default() });
        }
        if let Some((script, tests)) = &subject.until
            && !(tests.is_empty() && overlays.is_empty())
        {
            commands.insert(script, Comparison { before: known(tests), ..Comparison::default() });
        }
        if let Some(check) = &bench.check {
            let (before, now) =
                (known(&subject.head_tests), Pending::Known(subject.checked.clone()));
            commands.insert(check, Comparison { before, now, ..Comparison::default() });
        }
        for (&script, comparison) in &mut commands {
            let is_until = subject.until.as_ref().is_some_and(|(until, _)| until == script);
            comparison.until = suspects.until.clone().filter(|_| is_until);
            comparison.fill(&bench, &mut variants, script, &subject.head, &overlays).await?;
        }
        Ok((Self { suspects, comparisons: commands.into_values().collect() }, variants))
    }

    /// The changes to tests, by the task that is responsible for them.
    pub fn conclude(&self, verdicts: &Verdicts) -> BTreeMap<u32, Vec<TestChange>> {
        let mut findings = Findings::new(&self.suspects);
        self.comparisons.iter().for_each(|comparison| findings.compare(comparison, verdicts));
        let has_table =
            |it: &Comparison| it.before.get(verdicts).is_some_and(|it| !it.tests.is_empty());
        if !self.comparisons.iter().any(has_table) {
            findings.compare_sources();
        }
        findings.add_silenced_doctests();
        findings.finish()
    }
}

impl Comparison {
    async fn fill(
        &mut self,
        bench: &Workbench,
        variants: &mut Vec<Variant>,
        script: &str,
        head: &ObjectId,
        overlays: &Overlays,
    ) -> Result<(), GitError> {
        let tip = &bench.start;
        if matches!(self.now, Pending::Unneeded) {
            self.now = bench.add(variants, script, (tip, &Overlay::new()), None).await?;
        }
        if !overlays.old_tests.is_empty() {
            self.old_tests = bench.add(variants, script, (tip, &overlays.old_tests), None).await?;
        }
        if !overlays.old_check.is_empty() {
            let is_covered =
                overlays.old_check.keys().all(|it| overlays.old_tests.contains_key(it));
            let if_red = is_covered.then_some([&self.old_tests]);
            let if_red = if_red.as_ref().map(|it| &it[..]);
            self.old_check =
                bench.add(variants, script, (tip, &overlays.old_check), if_red).await?;
        }
        if !overlays.red_tests.is_empty() {
            self.red_tests = bench.add(variants, script, (tip, &overlays.red_tests), None).await?;
        }
        if !overlays.new_tests.is_empty() {
            let if_red = [&self.old_tests, &self.red_tests];
            self.old_code =
                bench.add(variants, script, (head, &overlays.new_tests), Some(&if_red)).await?;
        }
        Ok(())
    }
}
