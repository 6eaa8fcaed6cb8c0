//! Chooses the tasks to repair after a failed check, from its result and from what agents have said about it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use withy_run::TaskStatus;
use withy_run::job::Red;
use withy_run::proof::{TestOutcome, Tests};

use super::search::Held;
use crate::machine::graph::Graph;
use crate::machine::ids::TaskIndex;
use crate::machine::work::Fault;

/// How many landed tasks are recalled at once for a fault that no diagnosis blames on them.
const MAX_LANDED: usize = 3;

/// The files that a text names.
pub(super) struct Mentions<'a> {
    /// Whole paths, and each of their endings.
    paths: HashSet<&'a str>,
    /// The words of the text as they are, to match file names given without their top folders.
    names: HashSet<&'a str>,
    /// The words of failing tests' names, which include their files' stems.
    stems: HashSet<&'a str>,
}

impl<'a> Mentions<'a> {
    /// A log names files that pass too, so only the failing tests' own output is read, where that is known.
    pub fn of_check(red: &'a Red, tests: &'a Tests, head: &'a Tests) -> Self {
        let is_new = |name: &str| head.get(name) != Some(TestOutcome::Failed);
        let own = red.failures.iter().filter(|it| is_new(&it.name) && !it.output.is_empty());
        let mut texts = Vec::from_iter(own.map(|it| it.output.as_str()));
        if texts.is_empty() {
            texts.push(&red.output);
        }
        let files = tests.newly_failed(head).filter_map(|name| name.split("::").next());
        Self {
            stems: files.flat_map(|file| file.split(['.', '/'])).filter(|it| is_test(it)).collect(),
            ..Self::of(texts)
        }
    }

    fn of(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let is_between = |c: char| !c.is_alphanumeric() && !"_-./+@".contains(c);
        let words = texts.into_iter().flat_map(|text| text.split(is_between));
        let words =
            Vec::from_iter(words.map(|word| word.trim_end_matches('.').trim_start_matches("./")));
        let endings =
            |word: &'a str| word.match_indices('/').filter_map(move |(at, _)| word.get(at + 1..));
        Self {
            paths: words.iter().flat_map(|&word| endings(word).chain([word])).collect(),
            names: words.into_iter().collect(),
            stems: HashSet::new(),
        }
    }

    pub fn point_to(&self, tasks: &Graph, task: TaskIndex) -> bool {
        tasks[task].files().iter().any(|file| self.has(&file.path))
    }

    /// Whether `file` is named. A tool that runs in a subfolder gives relative paths, so path endings match too.
    fn has(&self, file: &Path) -> bool {
        let path = file.to_string_lossy();
        let mut endings = path.match_indices('/').filter_map(|(at, _)| path.get(at + 1..));
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        self.paths.contains(&*path)
            || endings.any(|ending| ending.contains('.') && self.names.contains(ending))
            || self.stems.contains(&*stem)
    }
}

struct Diagnosis<'a> {
    author: TaskIndex,
    /// The tasks whose ids the diagnosis has in backticks.
    quoted: Vec<TaskIndex>,
    words: Mentions<'a>,
}

impl Diagnosis<'_> {
    /// An id such as `docs` is also an ordinary word, so unquoted ids count only if no id is quoted.
    fn names(&self, tasks: &Graph, task: TaskIndex) -> bool {
        let id = tasks.id(task);
        self.quoted.contains(&task)
            || self.quoted.is_empty()
                && (id.len() > 2 && self.words.names.contains(id)
                    || self.words.point_to(tasks, task))
    }
}

impl Held<'_> {
    /// The agents to ask first: those that a diagnosis names, else those that the failures point to, else, once an agent has
    /// blamed other work, all that have not been asked.
    pub(super) fn to_ask_first(&self, fault: &Fault, mentions: &Mentions<'_>) -> Vec<TaskIndex> {
        let tasks = self.tasks;
        let diagnoses = self.diagnoses();
        let is_named = |task: TaskIndex| {
            diagnoses
                .iter()
                .any(|it| it.names(tasks, task) && tasks[it.author].arrival > tasks[task].arrival)
        };
        let landed = tasks.with_status(TaskStatus::Merged).filter(|_| !diagnoses.is_empty());
        let mut landed = Vec::from_iter(landed.filter(|&task| tasks.can_be_recalled(task)));
        landed.sort_by_key(|&task| Reverse(tasks[task].arrival));
        let repairable = self.suspects.iter().filter(|&&task| tasks[task].can_be_repaired());
        let unasked = self.to_ask(fault);
        let rounds: [Vec<_>; 5] = [
            repairable.chain(&landed).copied().filter(|&task| is_named(task)).collect(),
            unasked.iter().copied().filter(|task| self.pointed.contains(task)).collect(),
            landed
                .iter()
                .copied()
                .filter(|&task| mentions.point_to(tasks, task))
                .take(MAX_LANDED)
                .collect(),
            unasked.into_iter().filter(|_| !diagnoses.is_empty()).collect(),
            landed.iter().copied().take(MAX_LANDED.saturating_sub(tasks.recalled())).collect(),
        ];
        rounds.into_iter().find(|round| !round.is_empty()).unwrap_or_default()
    }

    /// Whether an agent has denied the fault without blaming another task, as it would for a flaky test.
    pub(super) fn is_unexplained(&self) -> bool {
        let names_another = |it: &Diagnosis<'_>| {
            self.tasks.counted().any(|task| task != it.author && it.names(self.tasks, task))
        };
        !self.diagnoses().iter().all(names_another)
    }

    fn diagnoses(&self) -> Vec<Diagnosis<'_>> {
        let tasks = self.tasks;
        let oldest = self.all.iter().map(|&task| tasks[task].arrival).min();
        let recalled = tasks
            .with_status(TaskStatus::Unchanged)
            .filter(|&it| tasks[it].is_recall() && Some(tasks[it].arrival) > oldest);
        let read = |author: TaskIndex| {
            let text = tasks[author].diagnosis.as_deref()?;
            let quoted = tasks
                .counted()
                .filter(|&it| it != author && text.contains(&format!("`{}`", tasks.id(it))));
            Some(Diagnosis { author, quoted: quoted.collect(), words: Mentions::of([text]) })
        };
        self.all.iter().copied().chain(recalled).filter_map(read).collect()
    }

    /// The agents that have a repair left, and have not already answered this same fault.
    pub(super) fn to_ask(&self, fault: &Fault) -> Vec<TaskIndex> {
        self.suspects.iter().copied().filter(|&task| self.tasks[task].can_mend(fault)).collect()
    }
}

fn is_test(stem: &str) -> bool {
    !matches!(stem, "test" | "tests") && stem.to_ascii_lowercase().contains("test")
}
