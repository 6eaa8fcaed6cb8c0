//! Reads the variants' verdicts: which tests are lost or changed, which task is responsible, and who may allow it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use withy_run::job::Checked;
use withy_run::proof::{TestChange, TestChangeKind as Kind, TestOutcome, Tests};

use super::Comparison;
use super::loosening::is_loosened;
use super::suspects::{Author, Suspect, Suspects};
use crate::edit::{Edit, Form};
use crate::matching::{self, function, is_in};
use crate::variants::Verdicts;
use crate::{paths, pattern};

/// How many of a task's changes are named. The rest are one entry.
const MAX_NAMED: usize = 200;

pub(super) struct Findings<'a> {
    suspects: &'a Suspects,
    found: BTreeMap<u32, BTreeMap<String, TestChange>>,
}

impl<'a> Findings<'a> {
    pub fn new(suspects: &'a Suspects) -> Self {
        Self { suspects, found: BTreeMap::new() }
    }

    pub fn compare(&mut self, comparison: &Comparison, verdicts: &Verdicts) {
        let suspects = self.suspects;
        let Some(now) = comparison.now.get(verdicts) else { return };
        let old_code = comparison.old_code.get(verdicts);
        let old_check = comparison.old_check.get(verdicts);
        let is_check_at_fault = old_check.is_some_and(|old| is_worse(old, now));
        let before = comparison.before.get(verdicts).map(|it| it.tests.clone()).unwrap_or_default();
        self.add_losses(&before, &now.tests);
        // A loop's round exists to fix these failing tests, so only a person may allow dropping one.
        for change in self
            .found
            .values_mut()
            .flat_map(|it| it.values_mut())
            .filter(|_| comparison.until.is_some())
        {
            change.needs_person |=
                change.is_loss() && before.get(&change.name) == Some(TestOutcome::Failed);
        }
        let variants = [
            (&comparison.old_tests, Vec::from_iter(suspects.of_old_tests())),
            (&comparison.red_tests, Vec::from_iter(suspects.of_red_tests())),
        ];
        for (old, undone) in variants {
            let Some(old) = old.get(verdicts) else { continue };
            let Some(old) = &self.without_left_files(old, &before, &now.tests) else { continue };
            self.add_losses(&old.tests, &now.tests);
            if !is_check_at_fault || old.tests.newly_failed(&now.tests).next().is_some() {
                self.add_edits(old, now, old_code, &undone);
            }
        }
        let until = comparison.until.as_ref();
        // `until` fails anyway before the last round, so its verdict can't show that an edit is harmless.
        let is_uncleared = old_check.is_some_and(|old| old.red.is_some());
        let is_uncleared = is_uncleared && until.is_some_and(|until| until.is_rewritten);
        for suspect in suspects.of_old_check() {
            let is_untils = until.is_some_and(|until| until.scripts.contains(&suspect.edit.path));
            if is_check_at_fault || is_untils && is_uncleared {
                self.add_file(Kind::Check, suspect, until.is_some());
            }
        }
    }

    /// `old` without the load failures of deleted files that the variant restored. Those prove nothing if the file was only
    /// moved, or if its tests are already reported as lost. `None` if no other failure is left.
    fn without_left_files(&self, old: &Checked, before: &Tests, now: &Tests) -> Option<Checked> {
        let edits = || self.suspects.edits.iter().map(|it| &it.edit);
        let renamed = self.renamed(before, now);
        let has_left = |name: &str| {
            let is_deleted = |it: &&Edit| it.new.text.is_none() && is_in(name, &it.path);
            let is_moved = |file: &Edit| edits().any(|it| it.new.text == file.old.text);
            let is_lost = || {
                let mut tests = before.inside(name).chain(before.named(name)).peekable();
                tests.peek().is_some() && tests.all(|(test, _)| !renamed.contains_key(test))
            };
            before.get(name).is_none()
                && edits().filter(is_deleted).any(|it| is_moved(it) || is_lost())
        };
        let kept =
            old.tests.iter().filter(|(name, it)| *it != TestOutcome::Failed || !has_left(name));
        let tests: Tests = kept.map(|(name, outcome)| (name.to_owned(), outcome)).collect();
        let is_explained = tests != old.tests && tests.newly_failed(now).next().is_none();
        (!is_explained).then(|| Checked { red: old.red.clone(), tests })
    }

    pub fn add_silenced_doctests(&mut self) {
        for author in &self.suspects.authors {
            for file in &author.doctests.silenced {
                let is_late = author.was_red && !author.early_files.contains(file);
                let name = format!("a doctest in {}", file.display());
                self.insert(
                    author.task,
                    Kind::Skipped,
                    &name,
                    vec![file.clone()],
                    is_late,
                    String::new(),
                );
            }
        }
    }

    /// The fallback when no runner gave a table: compares the tests that the source files define.
    pub fn compare_sources(&mut self) {
        for author in &self.suspects.authors {
            let own = self
                .suspects
                .edits
                .iter()
                .filter(|it| it.task == Some(author.task) && it.is_test());
            let old = own
                .clone()
                .flat_map(|it| old_forms(it).flat_map(|form| defined(&it.edit.path, form)));
            let new = own.flat_map(|it| defined(&it.edit.path, &it.edit.new));
            self.add_losses(&old.collect(), &new.collect());
        }
    }

    pub fn finish(self) -> BTreeMap<u32, Vec<TestChange>> {
        let bound = |(task, found): (u32, BTreeMap<String, TestChange>)| {
            let mut changes = Vec::from_iter(found.into_values());
            changes.sort_by_key(|change| change.kind != Kind::Check);
            let rest = changes.split_off(changes.len().min(MAX_NAMED));
            let files: BTreeSet<_> = rest.iter().flat_map(|it| it.files.clone()).collect();
            changes.extend(rest.first().map(|first| TestChange {
                kind: first.kind,
                name: format!("{} more", rest.len()),
                files: files.into_iter().take(MAX_NAMED).collect(),
                needs_person: rest.iter().any(|it| it.needs_person),
                digest: digest(rest.iter().map(|it| format!("{}{}", it.name, it.digest))),
            }));
            (task, changes)
        };
        self.found.into_iter().map(bound).collect()
    }

    fn add_losses(&mut self, old: &Tests, new: &Tests) {
        let renamed = self.renamed(old, new);
        let all = Vec::from_iter(&self.suspects.edits);
        for (name, outcome) in old.iter().filter(|(_, outcome)| *outcome != TestOutcome::Skipped) {
            let kind = match new.get(name) {
                Some(TestOutcome::Skipped) => Kind::Skipped,
                Some(_) => continue,
                None if renamed.contains_key(name) => continue,
                None if outcome == TestOutcome::Failed && self.is_suite(name, new) => continue,
                None => Kind::Removed,
            };
            self.add_test(kind, name, &all);
        }
    }

    /// Reports the tests whose old form fails on the new code. `undone` are the edits that were reverted to give `old`.
    fn add_edits(
        &mut self,
        old: &Checked,
        now: &Checked,
        old_code: Option<&Checked>,
        undone: &[&Suspect],
    ) {
        let renamed = self.renamed(&old.tests, &now.tests);
        let mut is_explained = false;
        let mut has_unloaded = false;
        for name in old.tests.newly_failed(&now.tests) {
            let new_name = renamed.get(name).copied().unwrap_or(name);
            if now.tests.get(new_name).is_none() && self.is_suite(name, &now.tests) {
                has_unloaded = true;
                continue;
            }
            is_explained = true;
            let own = function(name);
            let forms = undone.iter().map(|it| [&it.edit.old.source, &it.edit.new.source]);
            let mut forms = forms
                .filter(|[old, new]| old.find(own).is_some() && old.text(own) != new.text(own));
            let is_loose =
                is_loosened(own, old_code.and_then(|it| it.tests.get(new_name)), forms.next());
            self.add_test(if is_loose { Kind::Loosened } else { Kind::Edited }, name, undone);
        }
        if !has_unloaded && (is_explained || !is_worse(old, now)) {
            return;
        }
        // The failure can't be traced to single tests, so report files: those that did not load, if the table says which.
        let is_unloaded = |it: &&Suspect| {
            old.tests.newly_failed(&now.tests).any(|name| is_in(name, &it.edit.path))
        };
        let edited = undone.iter().copied().filter(|it| now.tests.is_empty() || !it.only_adds());
        let mut named = Vec::from_iter(edited.clone().filter(is_unloaded));
        if named.is_empty() {
            named = edited.collect();
        }
        let is_loose = old_code.is_some_and(|it| it.red.is_none());
        for suspect in named {
            let is_loose = is_loose && !suspect.only_adds();
            self.add_file(if is_loose { Kind::Loosened } else { Kind::Edited }, suspect, false);
        }
    }

    fn add_test(&mut self, kind: Kind, name: &str, among: &[&Suspect]) {
        let own = function(name);
        let defines = |form: &Form| form.source.find(own).is_some();
        let mut places = Vec::from_iter(among.iter().copied().filter(|it| it.is_test()));
        let rank = |it: &Suspect| {
            let changes =
                |old: &Form| defines(old) && old.source.text(own) != it.edit.new.source.text(own);
            (old_forms(it).any(defines), is_in(name, &it.edit.path), old_forms(it).any(changes))
        };
        let best =
            places.iter().map(|it| rank(it)).max().filter(|best| *best != Default::default());
        places.retain(|it| Some(rank(it)) == best);
        let is_own = |it: &&Suspect| {
            it.edit.old.text.is_none() || it.at_red.iter().any(defines) && !defines(&it.edit.old)
        };
        let is_protected = places.is_empty() || !places.iter().all(is_own);
        let was_gone = |it: &&Suspect| {
            let lacks = |red: &Form| red.text.is_none() || defines(&it.edit.old) && !defines(red);
            !it.is_all_late && it.at_red.iter().any(lacks)
        };
        let item = own.trim_end_matches(" (doctest)");
        let is_of_gone_item = !places.iter().any(|it| old_forms(it).any(defines))
            && self.suspects.authors.iter().any(|it| it.doctests.gone.contains(item));
        let may_need_person = is_protected
            && kind != Kind::Edited
            && !is_of_gone_item
            && !places.iter().any(was_gone);
        if places.iter().any(|it| it.task.is_some() && !it.only_adds()) {
            places.retain(|it| it.task.is_some() && !it.only_adds());
            return self.add(kind, name, &places, may_need_person);
        }
        // No edit to a test file explains it. Blame the code's own file, as for a doctest or a test of generated cases.
        let mut is_placed = false;
        for author in self.suspects.authors.iter().filter(|_| places.is_empty()) {
            let files =
                Vec::from_iter(author.files.iter().filter(|file| is_in(name, file)).cloned());
            if !files.is_empty() && kind != Kind::Edited && kind != Kind::Loosened {
                let is_late =
                    author.was_red && files.iter().any(|it| !author.early_files.contains(it));
                let is_late = (is_late || self.has_late_edit(author.task)) && !is_of_gone_item;
                self.insert(author.task, kind, name, files, is_late, String::new());
                is_placed = true;
            }
        }
        if !is_placed {
            let others = among.iter().copied().filter(|it| !it.only_adds() || it.is_late);
            self.add(kind, name, &Vec::from_iter(others), may_need_person);
        }
    }

    fn add_file(&mut self, kind: Kind, suspect: &Suspect, is_untils: bool) {
        let name = suspect.edit.path.to_string_lossy();
        let is_program = self.suspects.programs.contains(&suspect.edit.path) && !suspect.is_test();
        let is_protected = !is_program && (suspect.edit.old.text.is_some() || !suspect.is_addition);
        self.add(kind, &name, &[suspect], is_protected && kind != Kind::Edited);
        for changes in self.found.values_mut().filter(|_| is_untils && !is_program) {
            changes.entry(name.to_string()).and_modify(|change| change.needs_person = true);
        }
    }

    /// Attributes a change to the tasks that made the edits in `causes`. If no task of the candidate made them, it goes to the
    /// tasks whose code the tests no longer check.
    fn add(&mut self, kind: Kind, name: &str, causes: &[&Suspect], may_need_person: bool) {
        let authors = &self.suspects.authors;
        let has_edit = |author: &&Author| causes.iter().any(|it| it.task == Some(author.task));
        let is_by_edit = authors.iter().any(|author| has_edit(&author));
        let any_was_red = authors.iter().any(|author| author.was_red);
        for author in authors {
            if is_by_edit && !has_edit(&author) || !is_by_edit && any_was_red && !author.was_red {
                continue;
            }
            let own = causes.iter().filter(|it| it.task.is_none_or(|task| task == author.task));
            let is_late = match kind {
                _ if !is_by_edit => author.was_red,
                Kind::Check => own.clone().any(|it| it.is_late),
                _ => self.has_late_edit(author.task),
            };
            let lines = own.clone().map(|it| format!("{:?}", (&it.edit.path, it.edit.lines())));
            let is_loss = matches!(kind, Kind::Removed | Kind::Skipped);
            let digest = if is_loss { String::new() } else { digest(lines) };
            let files: BTreeSet<_> = own.map(|it| it.edit.path.clone()).collect();
            let files = files.into_iter().take(MAX_NAMED).collect();
            self.insert(author.task, kind, name, files, is_late && may_need_person, digest);
        }
    }

    /// Records a change. The first finding for a test wins, so a lost test is not also listed as changed.
    fn insert(
        &mut self,
        task: u32,
        kind: Kind,
        name: &str,
        files: Vec<PathBuf>,
        needs_person: bool,
        digest: String,
    ) {
        // A test counts as loosened only if that happened after a red check. Otherwise it is just edited.
        let kind = if kind == Kind::Loosened && !needs_person { Kind::Edited } else { kind };
        let name = matching::without_index(name);
        let change = TestChange { kind, name: name.clone(), files, needs_person, digest };
        let known = self.found.entry(task).or_default().entry(name).or_insert(change);
        known.needs_person |= needs_person;
    }

    fn has_late_edit(&self, task: u32) -> bool {
        self.suspects.edits.iter().any(|it| it.task == Some(task) && it.is_late)
    }

    /// Whether a failed entry stands for a file or a package that could not be loaded, and that `now` has.
    fn is_suite(&self, name: &str, now: &Tests) -> bool {
        // unittest and Node's runner don't use the file's name as the prefix of its tests' names.
        let is_deleted =
            |it: &Suspect| it.edit.path == Path::new(name) && it.edit.new.text.is_none();
        let is_script = || {
            pattern!(r"\.[cm]?[jt]s$").is_match(name) && !self.suspects.edits.iter().any(is_deleted)
        };
        now.inside(name).next().is_some()
            || !name.contains("::") && (is_script() || now.named(name).next().is_some())
    }

    fn renamed<'t>(&self, old: &'t Tests, new: &'t Tests) -> BTreeMap<&'t str, &'t str> {
        let tests = self.suspects.edits.iter().filter(|it| it.is_test());
        let before =
            tests.clone().flat_map(|it| old_forms(it).map(|form| (it.edit.path.as_path(), form)));
        let after = tests.map(|it| (it.edit.path.as_path(), &it.edit.new));
        matching::renamed((old, &Vec::from_iter(before)), (new, &Vec::from_iter(after)))
    }
}

impl Suspect {
    /// Whether the edit only adds, compared both with the old file and with the task's version at its red check.
    fn only_adds(&self) -> bool {
        let adds_to = |red: &Form| self.edit.new.source.only_adds_to(&red.source);
        self.is_addition && self.at_red.iter().all(|red| !self.is_late || adds_to(red))
    }
}

fn is_worse(old: &Checked, now: &Checked) -> bool {
    // If the old variant stops before it reaches the known failures, it has failed at an earlier step.
    let stops_sooner =
        now.red.is_none() || now.tests.failed().any(|name| old.tests.get(name).is_none());
    old.red.is_some() && stops_sooner || old.tests.newly_failed(&now.tests).next().is_some()
}

fn old_forms(suspect: &Suspect) -> impl Iterator<Item = &Form> + Clone {
    [&suspect.edit.old].into_iter().chain(&suspect.at_red)
}

/// A file's tests, or the file itself where they can't be told apart.
fn defined(path: &Path, form: &Form) -> Vec<(String, TestOutcome)> {
    let source = &form.source;
    let test = |it| {
        let outcome =
            if source.is_skipped(it) { TestOutcome::Skipped } else { TestOutcome::Passed };
        (format!("{}::{}", path.display(), it.name), outcome)
    };
    let mut tests = Vec::from_iter(source.definitions.iter().filter(|it| !it.is_group).map(test));
    if tests.is_empty() && form.text.is_some() && paths::is_named_as_test(path) {
        tests.push((path.display().to_string(), TestOutcome::Passed));
    }
    tests
}

fn digest(parts: impl Iterator<Item = String>) -> String {
    hex::encode(&parts.fold(Sha256::new(), Sha256::chain_update).finalize()[..16])
}
