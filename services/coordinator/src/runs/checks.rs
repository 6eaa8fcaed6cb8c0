//! Checks outside a run's normal course.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::RwLock;
use withy_git::ObjectId;
use withy_run::Spec;
use withy_telemetry::{SpanId, TraceId, TraceParent};

use super::{Runs, RunsError};
use crate::driver::Check;
use crate::driver::lone_check::{self, Finding};
use crate::machine::{Run, Start};
use crate::owner::RunOwner;

/// A folder that is removed when this is dropped.
struct Scratch(PathBuf);

impl Runs {
    /// Runs the check of `spec` on any commit. The spec is a stored run's, perhaps with other refs or another check.
    pub async fn check(
        &self,
        spec: Spec,
        commit: ObjectId,
        run_owner: RunOwner,
    ) -> Result<Finding, RunsError> {
        let run = self.get(&spec.id).await?;
        if spec.plan.settings().check.is_none() {
            return Err(RunsError::NoCheck(spec.id));
        }
        lone_check::check(&run, commit, (spec.into(), Check::Lone), self.services(run_owner))
            .await
            .map_err(RunsError::NoVerdict)
    }

    /// Runs a spec's check on its base, or tries its `filters` there, and leaves nothing behind. With `code_of`, the base's tests
    /// run on that commit's code. Its span is exported under `parent`.
    pub async fn check_spec(
        &self,
        spec: Spec,
        (filters, code_of): (Vec<String>, Option<ObjectId>),
        parent: Option<TraceParent>,
        run_owner: RunOwner,
    ) -> Result<Finding, RunsError> {
        // Use a fresh id: under the spec's own, the clean-up could remove a real run's folder.
        let id = format!("check{:x}", fastrand::u64(..)).parse().expect("it is letters and digits");
        let spec = Arc::new(Spec { id, ..spec });
        if spec.plan.settings().check.is_none() && filters.is_empty() {
            return Err(RunsError::NoCheck(spec.id.clone()));
        }
        let check = if filters.is_empty() { Check::Lone } else { Check::Filters(filters) };
        let _scratch = Scratch(self.home.run_folder(&spec.id));
        let trace = parent.unwrap_or(TraceParent {
            trace_id: TraceId::random(),
            span_id: SpanId::random(),
            sampled: false,
        });
        let base_tree = self.prepare(&spec).await?.0;
        let commit = match code_of {
            Some(code) => {
                crate::store::Store::new(&self.home, spec.clone())
                    .with_tests_of(&code, &spec.base)
                    .await?
            }
            None => spec.base.clone(),
        };
        let start = Start { base_tree, spec: spec.clone(), trace, caller: None };
        let run = Arc::new(RwLock::new(Run::new(start, SystemTime::now())));
        let services = self.services(run_owner);
        let verdict = lone_check::check(&run, commit, (spec.clone(), check), services).await;
        self.remove_refs(&spec).await?;
        verdict.map_err(RunsError::NoVerdict)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
