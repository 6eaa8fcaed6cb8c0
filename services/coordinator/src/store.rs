//! What the coordinator does with a run's commits.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use withy_git::{Bare, Changes, FileChange, GitError, Merge, NewCommit, ObjectId};
use withy_policy::Redactor;
use withy_run::job::{JobInputs, Keys};
use withy_run::{RunId, Spec, Task};
use withy_system::durable;

use crate::Home;
use crate::machine::{Fix, Overlap, Stack, StackEntry, TaskIndex, Work, bounds};
use crate::message::{Style, commit_message, fix_message, fix_subject, task_subject};
use crate::report::Report;

/// The prefix of runs' refs. Each run has a folder under it.
pub const RUN_REFS: &str = "refs/withy/v1";

/// How many commit subjects are read to learn the log's style.
const SUBJECTS: usize = 6;

/// One run's view of its repository's store.
#[derive(Clone)]
pub struct Store {
    pub bare: Bare,
    spec: Arc<Spec>,
    /// The file that lists the keys which were found in its work.
    found_keys: PathBuf,
}

/// A task's work, ready to be merged.
pub struct Load {
    pub task: TaskIndex,
    pub planned: Arc<Task>,
    pub report: Report,
    pub work: Work,
}

impl Store {
    pub fn new(home: &Home, spec: Arc<Spec>) -> Self {
        Self {
            bare: Bare::at(home.store(&spec.repository.id), spec.repository.borrowed.clone())
                .deferring_drivers(&spec.repository.checkout),
            found_keys: home.found_keys(&spec.id),
            spec,
        }
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn run(&self) -> &RunId {
        &self.spec.id
    }

    /// Creates the store, and returns the base's tree as read through it.
    pub async fn prepare(&self) -> Result<ObjectId, GitError> {
        self.bare.create().await?;
        self.bare.tree_of(&self.spec.base).await
    }

    /// Whether the base is gone. A later round's base is in the store, but builds on the first round's, which is checked.
    pub async fn lacks_base(&self) -> bool {
        let planning = self.spec.round.as_ref().and(self.spec.plan.planning());
        let origin = planning.and_then(|it| it.earlier.as_ref()?.origin.parse().ok());
        self.bare.lacks(origin.as_ref().unwrap_or(&self.spec.base)).await
    }

    /// Names a commit, such as `head` or `tasks/ID`, under the run's refs.
    pub async fn pin(&self, name: &str, commit: &ObjectId) -> Result<(), GitError> {
        self.bare.set_ref(&format!("{RUN_REFS}/{}/{name}", self.spec.id), commit).await
    }

    /// The latest subjects that people wrote in the base's history.
    pub async fn subjects(&self) -> Result<Vec<String>, GitError> {
        let own = usize::from(self.spec.is_base_dirty);
        let subjects = self.bare.subjects(&self.spec.base, SUBJECTS + own).await?;
        Ok(subjects.into_iter().skip(own).collect())
    }

    /// The commit where the whole change begins: the base, or that of the first run that this one continues.
    pub fn origin(&self) -> ObjectId {
        let earlier = self.spec.plan.planning().and_then(|planning| planning.earlier.as_ref());
        earlier.and_then(|it| it.origin.parse().ok()).unwrap_or_else(|| self.spec.base.clone())
    }

    /// The base's template for pull requests, from where GitHub, Gitea or GitLab would take it.
    pub async fn pull_request_template(&self) -> Result<Option<String>, GitError> {
        let names = [
            "pull_request_template.md",
            "PULL_REQUEST_TEMPLATE.md",
            "merge_request_templates/Default.md",
        ];
        let paths = ["", ".github", ".gitea", ".gitlab", "docs"]
            .into_iter()
            .flat_map(|folder| names.map(|name| Path::new(folder).join(name)));
        let found = self.bare.read_files(&self.spec.base, paths.collect()).await?;
        Ok(found.first().map(|(_, text)| String::from_utf8_lossy(text).into_owned()))
    }

    /// The subject that a job's changes would land under, if its agent gave no new one.
    pub async fn subject(
        &self,
        task: Option<&Task>,
        earlier: Option<&str>,
    ) -> Result<String, GitError> {
        Ok(match (task, &self.spec.plan.settings().fix) {
            (Some(task), _) => task_subject(self.style().await?, task, earlier),
            (None, Some(fix)) => fix_subject(self.style().await?, fix),
            (None, None) => String::new(),
        })
    }

    /// Makes one commit on `start` of a snapshot that changed `files`.
    pub async fn commit_work(
        &self,
        task: &Task,
        report: &Report,
        start: &ObjectId,
        snapshot: &ObjectId,
        files: Vec<FileChange>,
    ) -> Result<Work, GitError> {
        let commit = self
            .commit(
                commit_message(&self.spec.id, self.style().await?, task, report),
                self.bare.tree_of(snapshot).await?,
                start,
            )
            .await?;
        let is_withheld =
            self.is_withheld(snapshot) || bounds::excess(&files, &[], task.limits).is_some();
        if is_withheld {
            self.withhold(&commit).await?;
        }
        Ok(Work { start: start.clone(), commit, files, is_withheld })
    }

    /// Marks a snapshot that must never reach the user's repository. A coordinator that cancels the run has no keys to check.
    pub async fn withhold(&self, snapshot: &ObjectId) -> Result<(), GitError> {
        self.pin(&format!("withheld/{snapshot}"), snapshot).await
    }

    pub fn is_withheld(&self, snapshot: &ObjectId) -> bool {
        self.bare.has_ref(&format!("{RUN_REFS}/{}/withheld/{snapshot}", self.spec.id))
    }

    pub async fn keys(&self, inputs: &JobInputs) -> Keys {
        let mut included = inputs.included_secrets();
        // A value that the base has too is no secret, and an agent must see the files that have it as they are.
        let sought = included.iter().map(|value| value.clone().into_bytes()).collect();
        let public = self.bare.texts_in(&self.spec.base, sought).await.unwrap_or_default();
        included.retain(|value| !public.contains(value.as_bytes()));
        // A key that `leaks` has found stays a key, even if the run resumes with other variables or included files.
        let found = tokio::fs::read_to_string(&self.found_keys).await.unwrap_or_default();
        included.extend(found.lines().map(str::to_owned));
        Keys::new(inputs, self.spec.plan.settings(), Vec::from_iter(included))
    }

    /// The files in which a change adds a secret that is nowhere in the base.
    pub async fn leaks(&self, change: &Changes, keys: &Redactor) -> Result<Vec<PathBuf>, GitError> {
        let keys = keys.clone();
        let find = move |content: &[u8]| keys.secrets(content);
        let mut files = self.bare.look_into_changes(&change.start, &change.commit, find).await?;
        let side = |side: usize| {
            files.iter().flat_map(|(_, it)| it[side].clone()).collect::<BTreeSet<_>>()
        };
        let mut gained = &side(1) - &side(0);
        if !gained.is_empty() {
            gained = &gained - &self.bare.texts_in(&self.spec.base, gained.clone()).await?;
        }
        files.retain(|(_, [_, new])| !new.is_disjoint(&gained));
        if !gained.is_empty() {
            let path = self.found_keys.clone();
            let lines = gained.iter().flat_map(|key| [key, &b"\n"[..]].concat());
            let lines = Vec::from_iter(lines);
            let stored = withy_system::blocking(move || durable::append(&path, &lines)).await;
            stored.map_err(|cause| GitError::Io { path: self.found_keys.clone(), cause })?;
        }
        Ok(files.into_iter().map(|(path, _)| path).collect())
    }

    /// Makes a commit of what `fix` changed in a candidate, if it changed anything.
    pub async fn commit_fix(
        &self,
        candidate: &ObjectId,
        snapshot: &ObjectId,
    ) -> Result<Option<Fix>, GitError> {
        let Some(fix) = self.spec.plan.settings().fix.as_ref().filter(|_| snapshot != candidate)
        else {
            return Ok(None);
        };
        let tree = self.bare.tree_of(snapshot).await?;
        if tree == self.bare.tree_of(candidate).await? {
            return Ok(None);
        }
        let commit = self
            .commit(fix_message(&self.spec.id, self.style().await?, fix), tree.clone(), candidate)
            .await?;
        Ok(Some(Fix { parent: candidate.clone(), commit, tree }))
    }

    /// Merges tasks' work on top of a commit, as one commit each. What conflicts is left out.
    pub async fn stack(&self, onto: ObjectId, mut loads: Vec<Load>) -> Result<Stack, GitError> {
        let tree = self.bare.tree_of(&onto).await?;
        let mut stack = Stack { tip: onto, tree, entries: Vec::new(), conflicts: Vec::new() };
        // Work that was repaired beside later work may merge only on top of that, so what conflicts is tried again.
        loop {
            let mut left_out = Vec::new();
            let mut entries_at_first_conflict = None;
            stack.conflicts.clear();
            for load in loads {
                if let Some(files) = self.add(&mut stack, &load).await? {
                    entries_at_first_conflict.get_or_insert(stack.entries.len());
                    stack.conflicts.push((load.task, files));
                    left_out.push(load);
                }
            }
            if entries_at_first_conflict.is_none_or(|entries| entries == stack.entries.len()) {
                return Ok(stack);
            }
            loads = left_out;
        }
    }

    /// Those of an overlap's files in which its two tasks conflict.
    pub async fn try_merge(&self, overlap: &Overlap) -> Result<Vec<PathBuf>, GitError> {
        let Overlap { head, changes, rival_changes, files, .. } = overlap;
        let mut onto = head.clone();
        if let Some(rival) = rival_changes {
            onto = match self.bare.merge(head, &rival.start, &rival.commit).await? {
                Merge::Clean(tree) => self.commit(String::new(), tree, head).await?,
                Merge::Conflict(_) => rival.commit.clone(),
            };
        }
        Ok(match self.bare.merge(&onto, &changes.start, &changes.commit).await? {
            Merge::Clean(_) => Vec::new(),
            Merge::Conflict(conflicts) => {
                conflicts.into_iter().filter(|file| files.contains(file)).collect()
            }
        })
    }

    /// Puts one task's work on a stack, or gives the files that conflict.
    async fn add(&self, stack: &mut Stack, load: &Load) -> Result<Option<Vec<PathBuf>>, GitError> {
        let work = match self.bare.merge(&stack.tip, &load.work.start, &load.work.commit).await? {
            Merge::Conflict(files) => return Ok(Some(files)),
            Merge::Clean(tree) if tree == stack.tree => None,
            Merge::Clean(tree) => {
                let commit = self
                    .commit(
                        commit_message(
                            &self.spec.id,
                            self.style().await?,
                            &load.planned,
                            &load.report,
                        ),
                        tree.clone(),
                        &stack.tip,
                    )
                    .await?;
                let files = self.bare.changes(&stack.tip, &commit).await?;
                stack.tree = tree;
                Some(Work {
                    start: std::mem::replace(&mut stack.tip, commit.clone()),
                    commit,
                    files,
                    is_withheld: false,
                })
            }
        };
        stack.entries.push(StackEntry { task: load.task, work });
        Ok(None)
    }

    async fn style(&self) -> Result<Style, GitError> {
        Ok(Style::of(&self.subjects().await?))
    }

    async fn commit(
        &self,
        message: String,
        tree: ObjectId,
        parent: &ObjectId,
    ) -> Result<ObjectId, GitError> {
        let time = SystemTime::now()
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs()
            .cast_signed();
        let identity = self.spec.repository.identity.clone();
        self.bare.commit(NewCommit { tree, parent: parent.clone(), message, identity, time }).await
    }
}

impl Store {
    /// A commit that has the tests, the runners' settings and the check's scripts of `tests`, and every other file as `code` has it.
    pub async fn with_tests_of(
        &self,
        code: &ObjectId,
        tests: &ObjectId,
    ) -> Result<ObjectId, GitError> {
        use withy_proof::paths::{is_setting, is_test};
        let check = self.spec().plan.settings().check.as_deref().unwrap_or_default();
        let scripts = withy_proof::scripts::Scripts::of(check, &self.bare.files(tests)?);
        let scripts = &scripts.files - &scripts.programs;
        let differing = self.bare.changed_paths(code, tests).await?.into_iter();
        let taken = differing
            .filter(|path| is_test(path) || is_setting(path) || scripts.contains(path))
            .map(|path| (path, withy_git::Replacement::From(tests.clone())));
        let tree = self.bare.overlay(code, taken.collect()).await?;
        let message = "Try other tests on this code".to_owned();
        self.bare
            .commit(NewCommit {
                tree,
                parent: code.clone(),
                message,
                identity: Default::default(),
                time: 0,
            })
            .await
    }
}
