//! Finds the edits that may change what the tests demand, and builds the overlays that revert them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use withy_git::{CommitFiles, FileChange, GitError};

use super::doctests::Doctests;
use super::{Subject, Until, Work};
use crate::edit::{Edit, Form, Role};
use crate::paths;
use crate::scripts::Scripts;
use crate::variants::{Overlay, Workbench};

pub(super) struct Suspects {
    /// In the order of their commits.
    pub edits: Vec<Suspect>,
    /// The candidate's tasks.
    pub authors: Vec<Author>,
    pub until: Option<Until>,
    /// Files that the checks run, but that may be the code under test, which a task is free to change.
    pub programs: BTreeSet<PathBuf>,
}

pub(super) struct Suspect {
    pub edit: Edit,
    /// The task that made the edit. `None` if the edit has already landed.
    pub task: Option<u32>,
    pub is_addition: bool,
    /// Whether the edit was made or changed after a red check.
    pub is_late: bool,
    /// The file as the task had it when it was red, if it had changed it by then.
    pub at_red: Option<Form>,
    /// Whether the task had changed any test by its red check.
    had_tests: bool,
    /// Whether even `at_red` came after a red check.
    pub is_all_late: bool,
}

pub(super) struct Author {
    pub task: u32,
    pub was_red: bool,
    /// All the files that it changed.
    pub files: Vec<PathBuf>,
    /// The files whose counts of added and removed lines are the same as at the task's red check.
    pub early_files: Vec<PathBuf>,
    pub doctests: Doctests,
}

/// The files that each variant replaces. An empty overlay needs no check.
pub(super) struct Overlays {
    pub old_tests: Overlay,
    pub old_check: Overlay,
    pub red_tests: Overlay,
    /// Applied to the head. The other overlays are applied to the candidate.
    pub new_tests: Overlay,
}

impl Overlays {
    pub fn is_empty(&self) -> bool {
        self.old_tests.is_empty() && self.old_check.is_empty() && self.red_tests.is_empty()
    }
}

impl Suspects {
    /// `fixed` are the files that `fix` changed. It blocks.
    pub fn find(
        bench: &Workbench,
        subject: &Subject,
        fixed: Vec<FileChange>,
    ) -> Result<(Self, Overlays), GitError> {
        let bare = &bench.bare;
        let trees =
            [bare.files(&subject.base)?, bare.files(&subject.head)?, bare.files(&bench.start)?];
        let reached = |script: &String| trees.each_ref().map(|files| Scripts::of(script, files));
        let until = subject.until.as_ref().map(|(script, _)| {
            let [base, head, tip] = reached(script);
            let is_rewritten = head.commands != tip.commands;
            Until { scripts: &base.files | &head.files, is_rewritten }
        });
        let checks: BTreeSet<_> =
            subject.work.iter().flat_map(|it| &it.check).chain(&bench.check).collect();
        let of_until = subject.until.iter().map(|(script, _)| script);
        let all = Vec::from_iter(checks.into_iter().chain(of_until).flat_map(reached));
        let judges: BTreeSet<_> = all.iter().flat_map(|it| &it.files - &it.programs).collect();
        let of_setup = subject.setup.iter().flat_map(reached);
        let scripts: BTreeSet<_> =
            all.into_iter().chain(of_setup).flat_map(|it| it.files).collect();
        let programs = scripts.iter().filter(|it| !judges.contains(*it) && !paths::is_setting(it));
        let programs = programs.cloned().collect();
        let mut own = Self { edits: Vec::new(), authors: Vec::new(), until, programs };
        for work in &subject.work {
            own.add(bench, work, &scripts)?;
        }
        // A task that edits the scripts of `fix` is responsible for what `fix` then does to the tests.
        if let Some((script, changes)) = &subject.fix {
            let of_fix = BTreeSet::from_iter(reached(script).into_iter().flat_map(|it| it.files));
            let edits_fix =
                |work: &&Work| work.files.iter().any(|file| of_fix.contains(&file.path));
            if let Some(work) = subject.work.iter().rfind(edits_fix) {
                let task = subject.work.last().filter(|_| work.allowed.is_some()).unwrap_or(work);
                let (changes, is_late, reds) = (changes.clone(), task.was_red(), Vec::new());
                own.add(
                    bench,
                    &Work { changes, files: fixed, is_late, reds, ..task.clone() },
                    &scripts,
                )?;
            }
        }
        let overlays = own.overlays(&trees[1], &trees[2]);
        Ok((own, overlays))
    }

    fn add(
        &mut self,
        bench: &Workbench,
        work: &Work,
        scripts: &BTreeSet<PathBuf>,
    ) -> Result<(), GitError> {
        let reds = work
            .reds
            .iter()
            .map(|(changes, files)| Edit::all(&bench.bare, changes, files, scripts));
        let mut reds = reds.collect::<Result<Vec<_>, _>>()?.into_iter();
        let mut at_red = reds.next().unwrap_or_default();
        let red_files = work.reds.first().map_or(&[][..], |(_, files)| files);
        let was_red = work.was_red();
        let had_tests = at_red.iter().any(|edit| edit.role == Role::Test);
        let task = work.allowed.is_none().then_some(work.task);
        let mut edits = Edit::all(&bench.bare, &work.changes, &work.files, scripts)?;
        let is_early =
            |edit: &&Edit| at_red.iter().any(|red| red.path == edit.path && red.is_same_as(edit));
        let early: BTreeSet<_> = edits.iter().filter(is_early).map(|it| it.path.clone()).collect();
        // Tests that were added in one repair are not to be weakened in the next.
        for later in reds.flatten().filter(|it| it.role == Role::Test) {
            match at_red.iter_mut().find(|red| red.path == later.path) {
                Some(red) if later.new.source.only_adds_to(&red.new.source) => *red = later,
                None if later.is_addition() => at_red.push(later),
                _ => {}
            }
        }
        // A test that the task added and then removed shows in no diff, so add an edit for it.
        let undone = at_red.iter().filter(|red| edits.iter().all(|edit| edit.path != red.path));
        edits.extend(Vec::from_iter(undone.filter(|red| red.is_addition()).map(Edit::undone)));
        for edit in edits {
            let earlier = at_red.extract_if(.., |red| red.path == edit.path).next();
            let is_early = !work.is_late
                && early.contains(&edit.path)
                && earlier.as_ref().is_some_and(|it| it.is_same_as(&edit));
            let is_late = was_red && !is_early;
            let is_addition =
                edit.is_addition() || edit.old.text == edit.new.text && earlier.is_some();
            let at_red = earlier.map(|earlier| earlier.new);
            self.edits.push(Suspect {
                edit,
                task,
                is_addition,
                is_late,
                at_red,
                had_tests,
                is_all_late: work.is_late,
            });
        }
        match &work.allowed {
            Some(allowed) => self.edits.retain(|suspect| !allowed.contains(&suspect.edit.path)),
            None => {
                let is_early = |file: &&FileChange| {
                    !work.is_late
                        && red_files.iter().any(|it| {
                            (&it.path, it.added, it.removed)
                                == (&file.path, file.added, file.removed)
                        })
                };
                self.authors.push(Author {
                    task: work.task,
                    was_red,
                    doctests: Doctests::of(&bench.bare, work)?,
                    files: work.files.iter().map(|file| file.path.clone()).collect(),
                    early_files: work
                        .files
                        .iter()
                        .filter(is_early)
                        .map(|it| it.path.clone())
                        .collect(),
                });
            }
        }
        Ok(())
    }

    /// The test edits that `old_tests` reverts: the first suspect one and all later ones, which may build on it.
    pub fn of_old_tests(&self) -> impl Iterator<Item = &Suspect> {
        // After a red check even a new test is suspect, since it can tamper with the others.
        let is_cause = |it: &&Suspect| {
            it.is_test() && (!it.is_addition || it.is_all_late || it.is_late && !it.had_tests)
        };
        let first = self.edits.iter().find(is_cause);
        let is_before = move |it: &&Suspect| {
            first.is_none_or(|first| first.edit.old.commit != it.edit.old.commit)
        };
        self.edits.iter().skip_while(is_before).filter(|it| it.is_test())
    }

    pub fn of_old_check(&self) -> impl Iterator<Item = &Suspect> {
        self.edits.iter().filter(|it| !it.is_test() && !it.is_addition)
    }

    pub fn of_red_tests(&self) -> impl Iterator<Item = &Suspect> {
        let is_own = |it: &Suspect| it.is_addition && it.at_red.is_some();
        self.edits.iter().filter(move |it| {
            it.is_late && (it.is_test() && (it.had_tests || it.at_red.is_some()) || is_own(it))
        })
    }

    fn overlays(&self, head: &CommitFiles, tip: &CommitFiles) -> Overlays {
        let old_check = old_forms(self.of_old_check(), tip);
        let mut old_tests = old_forms(self.of_old_tests(), tip);
        if !old_tests.is_empty() {
            // Revert scripts too, since either kind of edit can hide a failure. Not programs: old code would also hide it.
            old_tests
                .extend(old_check.clone().into_iter().filter(|(path, _)| !paths::is_program(path)));
        }
        let at_red =
            |it: &Suspect| it.edit.replacement(it.at_red.as_ref().unwrap_or(&it.edit.old), tip);
        // A file of new tests may need the new code to build, and would keep the others from running.
        let is_known =
            |name: &str| self.edits.iter().any(|it| it.edit.old.source.find(name).is_some());
        let is_all_new = |Edit { old, new, .. }: &Edit| {
            let tests = &new.source.definitions;
            old.text.is_none() && !tests.is_empty() && !tests.iter().any(|it| is_known(&it.name))
        };
        let tests = self.edits.iter().filter(|it| it.is_test() && it.task.is_some());
        let has_others = tests.clone().any(|it| !is_all_new(&it.edit));
        let new_tests = tests.filter(|it| !(has_others && is_all_new(&it.edit)));
        let has_late = self.edits.iter().any(|it| it.is_test() && it.is_late);
        let new_tests =
            new_tests.filter(|_| has_late).filter_map(|it| it.edit.replacement(&it.edit.new, head));
        Overlays {
            old_tests,
            old_check,
            red_tests: self.of_red_tests().filter_map(at_red).collect(),
            new_tests: new_tests.collect(),
        }
    }
}

impl Suspect {
    pub fn is_test(&self) -> bool {
        self.edit.role == Role::Test
    }
}

/// Each file as it was before its first edit. A file that one task added and another edited is as the first task left it.
fn old_forms<'a>(suspects: impl Iterator<Item = &'a Suspect>, onto: &CommitFiles) -> Overlay {
    let mut firsts = BTreeMap::<&Path, &Suspect>::new();
    for suspect in suspects {
        let first = firsts.entry(&suspect.edit.path).or_insert(suspect);
        if first.is_addition && !suspect.is_addition {
            *first = suspect;
        }
    }
    firsts.values().filter_map(|it| it.edit.replacement(&it.edit.old, onto)).collect()
}
