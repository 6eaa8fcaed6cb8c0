//! The full names of refs. The version in them lets a later layout coexist with this one.

pub fn of_run(run: &str) -> String {
    format!("refs/withy/v1/{run}")
}

pub fn base(run: &str) -> String {
    format!("{}/base", of_run(run))
}

pub fn head(run: &str) -> String {
    format!("{}/head", of_run(run))
}

pub fn task(run: &str, task: &str) -> String {
    format!("{}/tasks/{task}", of_run(run))
}

/// The prefix of the refs, one per commit, that record what has been pushed for `run`'s change or seen on its remote branch.
pub fn sent(run: &withy_client::view::Run) -> String {
    format!("refs/withy/sent/{}", run.change.branch.as_ref().unwrap_or(&run.branch))
}

pub fn branch(name: &str) -> String {
    format!("refs/heads/{name}")
}

/// A prefix that finds the branch, and every branch that could clash with it.
pub fn around_branch(name: &str) -> String {
    branch(name.split('/').next().unwrap_or(name))
}

/// Whether git cannot have both, since one would be a file where the other needs a folder.
pub fn clash(one: &str, other: &str) -> bool {
    let holds =
        |outer, inner: &str| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'));
    holds(one, other) || holds(other, one)
}
