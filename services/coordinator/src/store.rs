//! What the coordinator does with a run's commits.

use std::sync::Arc;
use std::time::SystemTime;

use withy_git::{Bare, FileChange, GitError, Merge, NewCommit, ObjectId};

use crate::Home;
use crate::firewall::Report;
use crate::machine::{Car, Stack, Work};
use crate::message::commit_message;
use crate::spec::Spec;

/// One run's view of its repository's store.
#[derive(Clone)]
pub struct Store {
    pub bare: Bare,
    spec: Arc<Spec>,
}

/// A task's work, ready to be merged.
pub struct Load {
    pub task: usize,
    pub report: Report,
    pub work: Work,
}

impl Store {
    pub fn new(home: &Home, spec: Arc<Spec>) -> Self {
        Self {
            bare: Bare::at(home.store(&spec.repository.id), spec.repository.borrowed.clone()),
            spec,
        }
    }

    /// Makes the store, and fails if the base can't be read through it.
    pub async fn prepare(&self) -> Result<(), GitError> {
        self.bare.create().await?;
        self.bare.tree_of(&self.spec.base).await.map(drop)
    }

    /// Names a commit, such as `head` or `tasks/ID`, under the run's refs.
    pub async fn pin(&self, name: &str, commit: &ObjectId) -> Result<(), GitError> {
        self.bare.set_ref(&format!("refs/withy/v1/{}/{name}", self.spec.id), commit).await
    }

    /// Makes one commit on `start` of a snapshot that changed `files`.
    pub async fn commit_work(
        &self,
        task: usize,
        report: &Report,
        start: &ObjectId,
        snapshot: &ObjectId,
        files: Vec<FileChange>,
    ) -> Result<Work, GitError> {
        let commit = self.commit(task, report, self.bare.tree_of(snapshot).await?, start).await?;
        Ok(Work { start: start.clone(), commit, files })
    }

    /// Merges tasks' work on top of a commit, as one commit each. One that conflicts is left out.
    pub async fn stack(&self, onto: ObjectId, loads: Vec<Load>) -> Result<Stack, GitError> {
        let tree = self.bare.tree_of(&onto).await?;
        let mut stack = Stack { tip: onto, tree, cars: Vec::new(), conflicts: Vec::new() };
        for Load { task, report, work } in loads {
            match self.bare.merge(&stack.tip, &work.start, &work.commit).await? {
                Merge::Conflict(files) => stack.conflicts.push((task, files)),
                Merge::Clean(tree) if tree == stack.tree => {
                    stack.cars.push(Car { task, work: None })
                }
                Merge::Clean(tree) => {
                    let commit = self.commit(task, &report, tree.clone(), &stack.tip).await?;
                    let files = self.bare.changes(&stack.tip, &commit).await?;
                    let work = Work { start: stack.tip, commit: commit.clone(), files };
                    stack.cars.push(Car { task, work: Some(work) });
                    (stack.tip, stack.tree) = (commit, tree);
                }
            }
        }
        Ok(stack)
    }

    async fn commit(
        &self,
        task: usize,
        report: &Report,
        tree: ObjectId,
        parent: &ObjectId,
    ) -> Result<ObjectId, GitError> {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let commit = NewCommit {
            tree,
            parent: parent.clone(),
            message: commit_message(&self.spec.id, &self.spec.plan.tasks()[task], report),
            identity: self.spec.repository.identity.clone(),
            time: now.as_secs().cast_signed(),
        };
        self.bare.commit(commit).await
    }
}
