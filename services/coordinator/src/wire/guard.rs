//! The guard's events, as the journal stores them.

use withy_git::ObjectId;
use withy_proto::v1;
use withy_run::proof::TestChange;

use super::{Invalid, parse};
use crate::machine::{Event, Findings, RequestId, TaskIndex, TestQuestion};

pub fn write_findings(tree: &ObjectId, findings: Findings) -> v1::Guarded {
    let write =
        |(task, changes): (TaskIndex, _)| (task.0, v1::TestChanges { changes: write(changes) });
    v1::Guarded { tree: tree.to_string(), findings: findings.into_iter().map(write).collect() }
}

pub fn read_findings(v1::Guarded { tree, findings }: v1::Guarded) -> Result<Event, Invalid> {
    let findings = findings.into_iter().map(|(task, it)| Ok((TaskIndex(task), read(it.changes)?)));
    Ok(Event::Guarded { tree: parse(&tree)?, findings: findings.collect::<Result<_, Invalid>>()? })
}

pub fn write_question(
    task: TaskIndex,
    TestQuestion { changes, request }: TestQuestion,
) -> v1::Questioned {
    v1::Questioned { task: task.0, changes: write(changes), request: request.map(|id| id.0) }
}

pub fn read_question(
    v1::Questioned { task, changes, request }: v1::Questioned,
) -> Result<Event, Invalid> {
    let question = TestQuestion { changes: read(changes)?, request: request.map(RequestId) };
    Ok(Event::Questioned { task: TaskIndex(task), question })
}

fn write(changes: Vec<TestChange>) -> Vec<v1::TestChange> {
    changes.into_iter().map(Into::into).collect()
}

fn read(changes: Vec<v1::TestChange>) -> Result<Vec<TestChange>, Invalid> {
    changes.into_iter().map(TryInto::try_into).collect()
}
