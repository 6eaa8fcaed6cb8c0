//! An editable install of the checkout, through which a job's Python would import the user's files and not its own.

use std::path::{Path, PathBuf};

use withy_run::Plan;
use withy_sandbox::grants;

use crate::error::{Error, Result};

/// The folders of the checkout that the user's Python imports from, as `PYTHONPATH` lists them. A job gets its own
/// folders in their place.
pub fn python_path(checkout: &Path) -> Option<String> {
    let roots = grants::editable_roots(&Vec::from_iter(std::env::vars_os()), checkout);
    let roots = roots.iter().map(|root| PathBuf::from_iter(checkout.iter().chain(root)));
    std::env::join_paths(roots).ok()?.into_string().ok().filter(|path| !path.is_empty())
}

/// Without the sandbox, whatever a job lacks would be imported from the checkout, and broken work could pass.
pub fn refuse_unconfined(python_path: Option<&str>, plan: &Plan) -> Result<()> {
    let has_check =
        plan.settings().check.is_some() || plan.tasks().iter().any(|it| it.check.is_some());
    match python_path.filter(|_| has_check && plan.settings().sandbox.is_off) {
        None => Ok(()),
        Some(path) => Err(Error::new(format!(
            "your Python has an editable install of {path}, which a check with no sandbox would import in place of \
             the work that it is to judge"
        ))
        .hint("leave the sandbox on, or `deactivate` that environment and have `setup` make one for each job")),
    }
}
