use super::*;

fn task(id: &str, writes: &str, after: &str) -> String {
    format!(
        "[[task]]\nid = '{id}'\nrun = 'x'\nwrites = {:?}\nafter = [{after}]\n",
        Vec::from_iter(writes.split_whitespace())
    )
}

fn pairs(text: &str) -> Vec<String> {
    let plan = parse_plan(text).unwrap();
    plan.overlaps(10).iter().map(|found| format!("{} {}", found.tasks[0], found.tasks[1])).collect()
}

#[test]
fn patterns_overlap_when_one_file_fits_both() {
    for (one, other, is_overlap) in [
        ("api/**", "api/routes.py", true),
        ("src/**", "*.rs", true),
        ("api", "api/v1/*.py", true),
        ("api/", "./api", true),
        ("**", "README.md", true),
        (".", "docs/", true),
        ("notes.txt", "notes.txt", true),
        ("Cargo.lock", "tools/Cargo.lock", true),
        ("tests/", "api/tests/**", true),
        ("src/*.{ts,tsx}", "src/app.tsx", true),
        ("test_*", "*.py", true),
        ("*/migrations/**", "api/**", true),
        ("v[12].txt", "v2.txt", true),
        (r"app/\[id\]/", "app/**", true),
        ("api/**", "web/**", false),
        ("api/**", "api2/**", false),
        ("api", "web", false),
        ("api/", "web/**", false),
        ("*.md", "*.rs", false),
        ("a.txt", "b.txt", false),
        ("docs/**", "README.md", false),
        ("src/*.rs", "src/bin/**", false),
        ("v[12].txt", "v3.txt", false),
        ("api/** !api/generated/", "api/generated/**", false),
        ("** !*.lock", "Cargo.lock", false),
        ("", "**", false),
    ] {
        for (one, other) in [(one, other), (other, one)] {
            let found = pairs(&(task("a", one, "") + &task("b", other, "")));
            assert_eq!(found.len(), usize::from(is_overlap), "{one} with {other}");
        }
    }
}

#[test]
fn an_overlap_names_the_patterns_that_meet() {
    let plan =
        parse_plan(&(task("a", "docs/ api/x.py", "") + &task("b", "api/** web/**", ""))).unwrap();
    assert_eq!(plan.overlaps(10)[0].patterns, ["api/x.py", "api/**"]);
}

#[test]
fn only_tasks_that_can_run_together_overlap() {
    let tasks =
        [task("c", "x", "'b'"), task("b", "y", "'a'"), task("a", "x", ""), task("d", "y", "'a'")]
            .concat();
    assert_eq!(pairs(&tasks), ["b d"]);
    assert_eq!(pairs(&format!("parallel = 1\n{tasks}")), [""; 0]);
    assert_eq!(pairs(&format!("{COMMAND}{}", task("b", "**", ""))), [""; 0]);
}

#[test]
fn the_largest_plan_gets_a_bounded_answer() {
    let plan = |writes: fn(usize) -> String| {
        pairs(&(0..10_000).map(|n| task(&format!("t{n}"), &writes(n), "")).collect::<String>())
    };
    assert_eq!(plan(|_| "src/**".into()).len(), 10);
    assert_eq!(plan(|n| format!("t{}/src/**", n % 9_999)), ["t0 t9999"]);
    assert_eq!(plan(|n| format!("*.t{n}")), [""; 0]);
}
