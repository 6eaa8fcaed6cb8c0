//! Turns the wire's messages into views.

use jiff::Timestamp;
use withy_git::ObjectId;
use withy_proto::v1;
use withy_run::{Pause, Reason};

use crate::ClientError;
use crate::view::detail::{Lease, RunDetail};
use crate::view::inbox::Request;
use crate::view::{Check, FileChange, Run, Task, Usage};

impl From<&Run> for v1::RunName {
    fn from(run: &Run) -> Self {
        Self { repository: run.repository.clone(), name: run.id.clone() }
    }
}

impl TryFrom<v1::Run> for Run {
    type Error = ClientError;

    fn try_from(run: v1::Run) -> Result<Self, ClientError> {
        let check = match run.check {
            None => Check::Unchecked,
            Some(command) if run.head_passed => Check::Passed { command },
            Some(command) if run.head != run.base => Check::KnownFailures { command },
            Some(command) => Check::NotPassed { command },
        };
        let by_model = run.usage_by_model.into_iter();
        let added_rules: Result<_, _> =
            run.added_rules.into_iter().map(TryInto::try_into).collect();
        let budget = run.budget.unwrap_or_default().try_into();
        let (continues, origin, is_origin_dirty) = match run.earlier {
            Some(earlier) => (Some(earlier.run), commit(&earlier.origin)?, earlier.is_origin_dirty),
            None => (None, commit(&run.base)?, run.is_base_dirty),
        };
        Ok(Self {
            id: run.id,
            repository: run.repository,
            goal: run.goal,
            status: run.status.try_into().map_err(|_| unreadable("a run's status"))?,
            pause: pause(run.reason.as_deref(), &run.reason_facts),
            reason: run.reason,
            check,
            proof: run.proof.unwrap_or_default().try_into().map_err(|_| unreadable("a proof"))?,
            base: commit(&run.base)?,
            is_base_dirty: run.is_base_dirty,
            branch: run.branch,
            head: commit(&run.head)?,
            trace_id: run.trace_id,
            trace_url: run.trace_url,
            owner: run.owner,
            is_dismissed: run.is_dismissed,
            change: run.change.unwrap_or_default(),
            round: run.round.map(Into::into),
            contest: run.contest,
            tries: run.tries,
            check_count: run.check_count,
            work_time: run.work_time,
            repair_count: run.repair_count,
            conclusion: run.conclusion,
            series_budget: run.series_budget.and_then(|budget| budget.try_into().ok()),
            series_status: run.series_status.and_then(|status| status.try_into().ok()),
            repository_name: run.repository_name,
            summary: run.summary,
            description: run.description,
            warnings: run.warnings,
            usage: usage(run.usage),
            usage_by_model: by_model.map(|(model, spent)| (model, usage(Some(spent)))).collect(),
            budget: budget.map_err(|_| unreadable("a budget"))?,
            requests: run.requests.into_iter().map(Request::try_from).collect::<Result<_, _>>()?,
            added_rules: added_rules.map_err(|_| unreadable("a rule"))?,
            tasks: run.tasks.into_iter().map(task).collect::<Result<_, _>>()?,
            task_count: run.task_count as usize,
            merged_count: run.merged_count as usize,
            draft: run.draft,
            continues: continues.filter(|run| !run.is_empty()),
            origin,
            is_origin_dirty,
            started: time(run.started_ms)?,
            stopped: run.stopped_ms.map(time).transpose()?,
        })
    }
}

impl TryFrom<v1::RunDetail> for RunDetail {
    type Error = ClientError;

    fn try_from(
        v1::RunDetail { run, stints, clashes }: v1::RunDetail,
    ) -> Result<Self, ClientError> {
        let lease = |stint: v1::Stint| {
            Ok(Lease {
                has_succeeded: match stint.end() {
                    v1::LeaseEnd::Succeeded => Some(true),
                    v1::LeaseEnd::Failed | v1::LeaseEnd::Lost => Some(false),
                    v1::LeaseEnd::Stopped | v1::LeaseEnd::Unspecified => None,
                },
                is_check: stint.is_check,
                tasks: stint.tasks,
                began: time(stint.began_ms)?,
                ended: stint.ended_ms.map(time).transpose()?,
            })
        };
        Ok(Self {
            run: run.ok_or(unreadable("a run"))?.try_into()?,
            leases: stints.into_iter().map(lease).collect::<Result<_, ClientError>>()?,
            clashes,
        })
    }
}

impl TryFrom<v1::OpenRequest> for Request {
    type Error = ClientError;

    fn try_from(request: v1::OpenRequest) -> Result<Self, ClientError> {
        let v1::OpenRequest { id, run, task, tool, input, why, expires_ms } = request;
        let input = serde_json::from_str(&input).unwrap_or_else(|_| input.as_str().into());
        Ok(Self { id, run, task, tool, input, why, expires: time(expires_ms).ok() })
    }
}

fn task(task: v1::TaskState) -> Result<Task, ClientError> {
    let files = task.files.into_iter().map(|file| FileChange {
        path: String::from_utf8_lossy(&file.path).into_owned(),
        added: file.added.into(),
        removed: file.removed.into(),
        is_deleted: file.kind() == v1::ChangeKind::Deleted,
    });
    Ok(Task {
        id: task.id,
        status: task.status.try_into().map_err(|_| unreadable("a task's status"))?,
        pause: pause(task.reason.as_deref(), &task.reason_facts),
        reason: task.reason,
        summary: task.summary,
        files: files.collect(),
        commit: task.commit.as_deref().map(commit).transpose()?,
        attempts: task.attempts,
        warnings: task.warnings,
        usage: usage(task.usage),
        turns: task.turns,
        activity: task.activity,
        started: task.started_ms.map(time).transpose()?,
        stopped: task.stopped_ms.map(time).transpose()?,
        check_output: task.check_output,
        work_time: task.work_time,
        pictures: task.pictures,
        duty: task.duty.try_into().map_err(|_| unreadable("a task's duty"))?,
        parent: task.parent,
        replaced_by: task.replaced_by,
        agent: task.agent,
        program: task.program,
        is_exposed: task.is_exposed,
        after: task.after,
        tally: task.tally.unwrap_or_default(),
    })
}

pub fn usage(usage: Option<v1::Usage>) -> Usage {
    usage.unwrap_or_default().into()
}

fn pause(reason: Option<&str>, facts: &str) -> Option<Pause> {
    Reason::decode(reason?, facts).pause().cloned()
}

fn commit(id: &str) -> Result<ObjectId, ClientError> {
    id.parse().map_err(|_| unreadable("a commit's id"))
}

fn time(milliseconds: u64) -> Result<Timestamp, ClientError> {
    let time = i64::try_from(milliseconds).ok().map(Timestamp::from_millisecond);
    time.and_then(Result::ok).ok_or(unreadable("a time"))
}

fn unreadable(what: &'static str) -> ClientError {
    ClientError::Unreadable { what }
}
