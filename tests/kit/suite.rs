//! A project whose tests are shell scripts, with a runner that writes JUnit XML.

use serde_json::Value;

use super::{Outcome, Plan, Task, World, items, plan, string};

/// A test is a file. It is skipped if it exits with 77.
const RUNNER: &str = r#"
status=0
{
    echo '<testsuite name="all">'
    for test in tests/test_*.sh; do
        [ -e "$test" ] || continue
        sh "$test" >&2
        case $? in 0) mark= ;; 77) mark='<skipped/>' ;; *) mark='<failure/>'; status=1 ;; esac
        echo "<testcase classname=\"tests\" name=\"$(basename "$test" .sh)\">$mark</testcase>"
    done
    echo '</testsuite>'
} > report.xml
exit $status
"#;
pub const SETTINGS: &str = "check = \"sh run.sh\"\ntest_reports = [\"report.xml\"]";
pub const TEST_SUM: &str = ". ./app.sh\ntest \"$SUM\" = 4\n";
pub const BROKEN: &str = "SUM=0\n";

/// A world with the project, whose `test_sum` passes, and these further files.
pub fn world(files: &[(&str, &str)]) -> World {
    let world = World::new();
    let own = [
        ("run.sh", RUNNER),
        (".gitignore", "report.xml\n"),
        ("app.sh", "SUM=4\n"),
        ("tests/test_sum.sh", TEST_SUM),
    ];
    world.repo.commit(&[&own[..], files].concat());
    world
}

pub fn checked(tasks: impl IntoIterator<Item = Task>) -> Plan {
    plan(tasks).with(SETTINGS)
}

/// The names in one of the lists of a run's `proof`.
pub fn listed(run: &Outcome, list: &str) -> Vec<String> {
    items(&run["proof"][list]).iter().map(|entry: &Value| string(&entry["name"])).collect()
}
