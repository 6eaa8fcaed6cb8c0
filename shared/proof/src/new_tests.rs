//! Tries a result's new tests on the base's code, since a test that passes there shows nothing about the change.

use std::collections::BTreeSet;

use withy_git::{Changes, GitError, ObjectId};
use withy_run::job::Variant;
use withy_run::proof::{NewTest, TestOutcome, Tests};
use withy_system::blocking;

use crate::edit::{Edit, Role};
use crate::matching::{self, function, is_in, without_index};
use crate::variants::{Pending, Verdicts, Workbench};

const MAX_NEW_TESTS: usize = 5000;

pub struct NewTests {
    names: Vec<String>,
    /// The files of tests that were changed.
    edits: Vec<Edit>,
    on_base: Pending,
}

impl NewTests {
    /// Lists the new tests on the head, which is `bench.start`. Only if `is_tried` does it also make a variant that runs them on
    /// `base`.
    pub async fn prepare(
        bench: Workbench,
        base: ObjectId,
        [old, new]: [Tests; 2],
        is_tried: bool,
    ) -> Result<(Self, Vec<Variant>), GitError> {
        let changes = Changes { start: base.clone(), commit: bench.start.clone() };
        let files = bench.bare.changes(&changes.start, &changes.commit).await?;
        let bare = bench.bare.clone();
        let (names, overlay, edits) = blocking(move || {
            let edits = Edit::all(&bare, &changes, &files, &BTreeSet::new())?;
            let onto = bare.files(&changes.start)?;
            let overlay = edits.iter().filter_map(|edit| edit.replacement(&edit.new, &onto));
            Ok::<_, GitError>((names(&old, &new, &edits), overlay.collect(), edits))
        })
        .await?;
        let (mut variants, mut on_base) = (Vec::new(), Pending::Unneeded);
        if let Some(check) = bench.check.as_ref().filter(|_| is_tried && !names.is_empty()) {
            on_base = bench.add(&mut variants, check, (&base, &overlay), None).await?;
        }
        Ok((Self { names, edits, on_base }, variants))
    }

    pub fn conclude(&self, verdicts: &Verdicts) -> Vec<NewTest> {
        let on_base = self.on_base.get(verdicts).map(|it| it.tests.clone()).unwrap_or_default();
        let failed = BTreeSet::from_iter(on_base.failed().map(without_index));
        let judge = |name: &String| {
            let shown = without_index(name);
            let fails_on_base = match on_base.get(name) {
                Some(TestOutcome::Skipped) => None,
                Some(_) => Some(failed.contains(&shown)),
                None => self.is_unloaded(name, &failed).then_some(true),
            };
            NewTest { name: shown, fails_on_base }
        };
        self.names.iter().map(judge).collect()
    }

    /// Whether one of `failed` is the file or the package that the test is in.
    fn is_unloaded(&self, name: &str, failed: &BTreeSet<String>) -> bool {
        let defines = |it: &&Edit| it.new.source.find(function(name)).is_some();
        let file = self
            .edits
            .iter()
            .filter(defines)
            .max_by_key(|it| is_in(name, &it.path))
            .map(|it| &it.path);
        // Cargo gives `tests/api.rs` the same name in two different crates.
        let has_twin = file.is_some_and(|own| {
            self.edits.iter().any(|it| it.path != *own && it.path.file_name() == own.file_name())
        });
        let is_its = |suite: &String| match name.strip_prefix(suite) {
            Some(rest) => {
                rest.starts_with(['.', ':']) && !(has_twin && suite.starts_with("tests/"))
            }
            // unittest and Node's runner don't use the file's name as the prefix of its tests' names.
            None => {
                !has_twin && !suite.contains("::") && file.is_some_and(|file| is_in(suite, file))
            }
        };
        failed.iter().any(is_its)
    }
}

fn names(old: &Tests, new: &Tests, edits: &[Edit]) -> Vec<String> {
    let edits = Vec::from_iter(edits.iter().filter(|edit| edit.role == Role::Test));
    let before = Vec::from_iter(edits.iter().map(|it| (it.path.as_path(), &it.old)));
    let after = Vec::from_iter(edits.iter().map(|it| (it.path.as_path(), &it.new)));
    let renamed: BTreeSet<_> =
        matching::renamed((old, &before), (new, &after)).into_values().collect();
    let is_written = |name: &str| {
        edits.iter().any(|Edit { path, old, new, .. }| match new.source.find(function(name)) {
            Some(_) => old.source.find(function(name)).is_none(),
            None => old.text.is_none() && is_in(name, path),
        })
    };
    // A red base may have stopped before it ran all its tests, so a test missing from its table need not be new.
    let is_whole = !old.is_empty() && old.failed().next().is_none();
    let ran = new.iter().filter(|(_, outcome)| *outcome != TestOutcome::Skipped).map(|it| it.0);
    let added = ran.filter(|name| old.get(name).is_none() && !renamed.contains(name));
    let added = added.filter(|name| is_whole || is_written(name));
    added.take(MAX_NEW_TESTS).map(str::to_owned).collect()
}
