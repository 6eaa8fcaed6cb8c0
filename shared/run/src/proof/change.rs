//! Changes to what tests demand, and who allowed them.

use std::fmt;
use std::path::PathBuf;

use withy_proto::v1;
use withy_proto::v1::allowance::By;

use crate::message::{Invalid, read_path, required, write_path};
use crate::wire_enum;

/// The tool name in a request for permission to change tests.
pub const CHANGE_TESTS: &str = "ChangeTests";

wire_enum!(TestChangeKind {
    Removed = "removed",
    Skipped = "skipped",
    Edited = "edited",
    /// Edited so that it demands less.
    Loosened = "loosened",
    /// A script or a setting of the check, rather than a test.
    Check = "check",
});

#[derive(Clone, Debug, PartialEq)]
pub struct TestChange {
    pub kind: TestChangeKind,
    /// The test, or its file where tests can't be told apart.
    pub name: String,
    pub files: Vec<PathBuf>,
    pub needs_person: bool,
    /// A digest of the edits, so that permission for one edit does not cover the next.
    pub digest: String,
}

/// Who allowed a change.
#[derive(Clone, Debug, PartialEq)]
pub enum Allowance {
    Reviewer {
        reason: String,
    },
    Person {
        name: String,
    },
    /// Nobody reviewed it: the run is a rehearsal whose script has no replies for a reviewer.
    Rehearsal,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AllowedChange {
    pub change: TestChange,
    pub task: String,
    pub allowance: Allowance,
}

impl TestChange {
    pub fn is_loss(&self) -> bool {
        matches!(self.kind, TestChangeKind::Removed | TestChangeKind::Skipped)
    }

    /// Whether permission for this change also covers `other`.
    pub fn covers(&self, other: &Self) -> bool {
        (&self.name, self.is_loss(), &self.digest) == (&other.name, other.is_loss(), &other.digest)
    }
}

impl fmt::Display for TestChange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            TestChangeKind::Removed => "is gone, or no longer run",
            TestChangeKind::Skipped => "is skipped now",
            TestChangeKind::Edited => "was edited, and its old version fails",
            TestChangeKind::Loosened => "was edited to check less, and its old version fails",
            TestChangeKind::Check => "is part of the check, which fails with its old version",
        };
        write!(formatter, "`{}` {what}", self.name.replace('`', "'"))
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reviewer { .. } => formatter.write_str("allowed by a reviewing agent"),
            Self::Person { name } => write!(formatter, "allowed by {name}"),
            Self::Rehearsal => formatter.write_str("not reviewed, as this is a rehearsal"),
        }
    }
}

impl From<TestChange> for v1::TestChange {
    fn from(TestChange { kind, name, files, needs_person, digest }: TestChange) -> Self {
        let files = files.iter().map(write_path).collect();
        Self { kind: kind.into(), name, files, needs_person, digest }
    }
}

impl TryFrom<v1::TestChange> for TestChange {
    type Error = Invalid;

    fn try_from(wire: v1::TestChange) -> Result<Self, Invalid> {
        let v1::TestChange { kind, name, files, needs_person, digest } = wire;
        let files = files.into_iter().map(read_path).collect();
        Ok(Self { kind: kind.try_into()?, name, files, needs_person, digest })
    }
}

impl From<Allowance> for v1::Allowance {
    fn from(allowance: Allowance) -> Self {
        let by = match allowance {
            Allowance::Reviewer { reason } => Some(By::Reviewer(reason)),
            Allowance::Person { name } => Some(By::Person(name)),
            Allowance::Rehearsal => None,
        };
        Self { by }
    }
}

impl From<v1::Allowance> for Allowance {
    fn from(wire: v1::Allowance) -> Self {
        match wire.by {
            Some(By::Reviewer(reason)) => Self::Reviewer { reason },
            Some(By::Person(name)) => Self::Person { name },
            None => Self::Rehearsal,
        }
    }
}

impl From<AllowedChange> for v1::AllowedChange {
    fn from(AllowedChange { change, task, allowance }: AllowedChange) -> Self {
        Self { change: Some(change.into()), task, allowance: Some(allowance.into()) }
    }
}

impl TryFrom<v1::AllowedChange> for AllowedChange {
    type Error = Invalid;

    fn try_from(wire: v1::AllowedChange) -> Result<Self, Invalid> {
        Ok(Self {
            change: required(wire.change, "change")?.try_into()?,
            task: wire.task,
            allowance: required(wire.allowance, "allowance")?.into(),
        })
    }
}
