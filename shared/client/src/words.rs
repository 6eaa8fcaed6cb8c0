//! Compact formatting of numbers, times and names.

use std::time::Duration;

use withy_git::ObjectId;
use withy_proto::v1::Try;
use withy_run::Scope;
pub use withy_run::words::{count, dollars};

/// What a held task waits for.
pub fn held(run: &crate::view::Run) -> String {
    use withy_run::TaskStatus::{Pending, Running};
    let at_work = run.counted().filter(|task| matches!(task.status, Pending | Running));
    match Vec::from_iter(at_work.map(|task| task.id.as_str())) {
        ids if ids.is_empty() => "This is normal: it waits for the next check.".to_owned(),
        ids => {
            format!("This is normal: it may pass with other work, and waits for {}.", list(&ids, 5))
        }
    }
}

/// The first `limit` items, and how many are left out.
pub fn list(items: &[impl AsRef<str>], limit: usize) -> String {
    let named = items.iter().take(limit).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(limit) {
        0 => named,
        more => format!("{named} ... and {more} more"),
    }
}

/// The status of a try's run. It is empty if this build does not know the status.
pub fn try_status(it: &Try) -> &'static str {
    withy_run::RunStatus::try_from(it.status).map_or("", withy_run::RunStatus::as_str)
}

/// How a try did on the other tries' tests, if it was checked against any.
pub fn others_tests(it: &Try) -> Option<String> {
    let passed = it.passes.values().filter(|passes| **passes).count();
    (!it.passes.is_empty()).then(|| format!("{passed} of {} pass", it.passes.len()))
}

/// What a task may change.
pub fn writes(scope: Option<&Scope>) -> String {
    match scope.map(Scope::patterns) {
        None => "anything".to_owned(),
        Some([]) => "nothing".to_owned(),
        Some(patterns) => patterns.join(", "),
    }
}

pub fn commit(id: &ObjectId) -> String {
    format!("{id:.10}")
}

/// A short token count. Empty for zero, as a command or a script spends no tokens.
pub fn tokens(number: u64) -> String {
    match number {
        0 => String::new(),
        1..1_000 => number.to_string(),
        1_000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..60 => format!("{}.{}s", duration.as_secs(), duration.subsec_millis() / 100),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// Like `duration`, but in milliseconds below a second.
pub fn fine_duration(length: Duration) -> String {
    match length.as_millis() {
        0 => "<1ms".to_owned(),
        milliseconds @ 1..1000 => format!("{milliseconds}ms"),
        _ => duration(length),
    }
}

pub fn ago(age: Duration) -> String {
    match age.as_secs() {
        seconds @ 0..60 => format!("{seconds}s ago"),
        seconds @ 60..3600 => format!("{}m ago", seconds / 60),
        seconds @ 3600..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

/// The text as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "/._-+@:,".contains(c)) {
        text.to_owned()
    } else {
        withy_run::words::shell_quoted(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_change_unit_without_overflowing_it() {
        assert_eq!([999, 1_000, 999_949, 999_950].map(tokens), ["999", "1.0k", "999.9k", "1.0M"]);
        let times = [999, 59_999, 60_000, 3_600_000].map(Duration::from_millis);
        assert_eq!(times.map(fine_duration), ["999ms", "59.9s", "1m00s", "1h00m"]);
    }

    #[test]
    fn a_pasted_name_runs_nothing() {
        assert_eq!(shell_word("withy/k3x9"), "withy/k3x9");
        assert_eq!(shell_word("it's;$(x)"), r"'it'\''s;$(x)'");
    }
}
