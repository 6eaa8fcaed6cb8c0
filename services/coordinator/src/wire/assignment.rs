//! A job as its worker receives it.

use std::os::unix::ffi::OsStrExt;

use withy_plan::{Action, Plan, Task};
use withy_proto::v1;

use crate::belongings::Belongings;
use crate::driver::{Assignment, Errand};
use crate::machine::Changes;

pub fn write(assignment: &Assignment, belongings: &Belongings, capture_content: bool) -> v1::Job {
    let Assignment { spec, lease, start, snapshot, trace, errand } = assignment;
    let tasks = spec.plan.tasks();
    let work = match errand {
        Errand::Check { with_fix } => v1::job::Work::Check(v1::Check { with_fix: *with_fix }),
        Errand::Resolve { task, work, .. } => v1::job::Work::Resolve(v1::Resolve {
            task: Some((&tasks[*task]).into()),
            work: Some(work.into()),
        }),
        Errand::Attempt { task, brief, repair, has_unlanded_work } => {
            v1::job::Work::Attempt(v1::Attempt {
                task: Some((&tasks[*task]).into()),
                brief: brief.as_ref().map(|brief| brief.text().to_owned()).unwrap_or_default(),
                model: model(&spec.plan, &tasks[*task], belongings),
                repair: repair.as_ref().map(|repair| v1::Repair {
                    number: repair.number,
                    message: repair.brief.text().to_owned(),
                    work: repair.work.as_ref().map(Into::into),
                    later: repair.later.iter().map(Into::into).collect(),
                }),
                has_unlanded_work: *has_unlanded_work,
            })
        }
    };
    let variables = belongings.job_environment();
    v1::Job {
        run: spec.id.to_string(),
        number: lease.job.0,
        repository: Some((&spec.repository).into()),
        settings: Some(spec.plan.settings().into()),
        base: spec.base.to_string(),
        start: start.to_string(),
        snapshot: snapshot.as_ref().map(ToString::to_string),
        belongings: Some(v1::Belongings {
            environment: variables
                .map(|(name, value)| v1::Variable {
                    name: name.as_bytes().into(),
                    value: value.as_bytes().into(),
                })
                .collect(),
            files: belongings.files.iter().cloned().map(Into::into).collect(),
        }),
        traceparent: trace.to_string(),
        capture_content,
        work: Some(work),
    }
}

fn model(plan: &Plan, task: &Task, belongings: &Belongings) -> Option<v1::attempt::Model> {
    let Action::Prompt { model, .. } = &task.action else { return None };
    if model.is_script() {
        return plan.script(model.id()).map(|script| v1::attempt::Model::Script(script.to_owned()));
    }
    let (provider, variables) =
        (model.provider().to_owned(), belongings.provider_variables(model.provider()));
    Some(v1::attempt::Model::Endpoint(v1::Endpoint { provider, variables }))
}

impl From<&Changes> for v1::Changes {
    fn from(Changes { start, commit }: &Changes) -> Self {
        Self { start: start.to_string(), commit: commit.to_string() }
    }
}
