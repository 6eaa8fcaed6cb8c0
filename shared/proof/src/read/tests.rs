//! `tests/outside/groups/runners.py` has the real programs. These are the forms that it can't make them print.

use withy_run::proof::TestOutcome::{self, Failed, Passed, Skipped};

use super::{MAX_GROUP_BYTES, Reader, cargo, go, node};

#[track_caller]
fn assert_reads(read: impl FnOnce(&mut Reader), expected: &[(&str, TestOutcome)]) {
    let mut reader = Reader::new("/slot/app");
    read(&mut reader);
    assert_eq!(Vec::from_iter(reader.finish().iter()), expected);
}

/// The shape is that of the JSON reporter in Vitest's guide.
#[test]
fn vitests_report_has_an_empty_title_for_the_top_level() {
    let report = r#"{"numTotalTests": 3, "success": false, "testResults": [
        {"name": "/slot/app/a.test.ts", "status": "failed", "message": "", "assertionResults": [
            {"ancestorTitles": ["", "sum"], "fullName": " sum adds", "title": "adds", "status": "failed", "meta": {}},
            {"ancestorTitles": [""], "fullName": " soon", "title": "soon", "status": "todo"},
            {"ancestorTitles": [], "fullName": "works", "title": "works", "status": "passed"}]},
        {"name": "/slot/app/b.test.ts", "status": "failed", "message": "no module", "assertionResults": []}]}"#;
    let tests = [
        ("a.test.ts::soon", Skipped),
        ("a.test.ts::sum::adds", Failed),
        ("a.test.ts::works", Passed),
        ("b.test.ts", Failed),
    ];
    assert_reads(|reader| reader.jest(report), &tests);
}

#[test]
fn a_rust_test_that_prints_or_crashes_is_read_for_what_it_is() {
    let output = "     Running unittests src/lib.rs (target/debug/deps/app-0a)\n\nrunning 2 tests\n\
        test loud ... hello\nok\ntest bad ... boom\nFAILED\n\nfailures:\n\n---- bad stdout ----\ntest fake ... ok\n\n\
        failures:\n    bad\n\ntest result: FAILED. 1 passed; 1 failed\n\
        \x20    Running tests/it.rs (target/debug/deps/it-0b)\n\nrunning 2 tests\ntest first ... ok\ntest crashes ... \n\
        error: test failed, to rerun pass `--test it`\n";
    let tests = [
        ("app::bad", Failed),
        ("app::loud", Passed),
        ("tests/it", Failed),
        ("tests/it::first", Passed),
    ];
    assert_reads(|reader| reader.output(output), &tests);
}

#[test]
fn a_doctest_keeps_its_name_when_its_line_moves() {
    for [first, second] in [[3, 10], [98, 105]] {
        let output = format!(
            "   Doc-tests app\n\nrunning 2 tests\ntest src/lib.rs - f (line {second}) - compile fail ... ignored\n\
             test src/lib.rs - f (line {first}) ... ok\n\ntest result: ok.\n"
        );
        let tests = [
            ("app::src/lib.rs::f (doctest)", Passed),
            ("app::src/lib.rs::f (doctest) #2", Skipped),
        ];
        assert_reads(|reader| reader.output(&output), &tests);
    }
}

#[test]
fn a_test_that_nextest_tried_again_ends_as_its_last_try() {
    let output = "  TRY 1 FAIL [   0.002s] my-app flaky\n  TRY 2 PASS [   0.002s] my-app flaky\n\
        \x20    SIGSEGV [   0.1s] my-app::bin/tool crashes\n";
    assert_reads(
        |reader| reader.output(output),
        &[("my_app::flaky", Passed), ("tool::crashes", Failed)],
    );
}

#[test]
fn reports_in_a_row_are_all_read_and_a_broken_one_is_an_error() {
    let report = |name| {
        format!(
            "<?xml version=\"1.0\"?><testsuites><testsuite name=\"s\"><testcase name=\"{name}\"/></testsuite></testsuites>"
        )
    };
    let both = format!("\u{feff}{}\r\n{}", report("a"), report("b"));
    assert_reads(|reader| reader.junit(&both).unwrap(), &[("s::a", Passed), ("s::b", Passed)]);
    assert!(Reader::new("").junit("<testsuites><testsuite><testcase").is_err());
}

#[test]
fn output_that_only_looks_like_a_runners_gives_no_table() {
    assert_reads(
        |reader| reader.output("ok 1 - built\n✔ done (3ms)\ntest a ... ok\n--- PASS: x\nFAIL\n"),
        &[],
    );
}

#[test]
fn suites_nested_without_end_are_an_error() {
    let nested = |depth: usize| {
        let open = "<testsuite name=\"s\"><!-- </testsuite> -->".repeat(depth);
        format!("{open}<testcase name=\"a\"/>{}", "</testsuite>".repeat(depth))
    };
    assert_reads(|reader| reader.junit(&nested(20)).unwrap(), &[("s::a", Passed)]);
    assert!(Reader::new("").junit(&nested(10_000)).unwrap_err().contains("nested"));
}

#[test]
fn each_run_of_a_go_package_has_only_its_own_events() {
    let run = |action: &str| {
        let event = format!(r#"{{"Time":"","Action":"{action}","Package":"m""#);
        format!("{event},\"Test\":\"TestA\"}}\n{event}}}\n")
    };
    let output = [run("fail"), run("pass")].concat();
    assert_reads(|reader| reader.output(&output), &[("m::TestA", Passed)]);
}

#[test]
fn a_long_name_of_a_group_is_not_copied_whole_for_each_test() {
    let long = "é".repeat(MAX_GROUP_BYTES);
    let suites = [
        cargo::libtest(&format!("   Doc-tests {long}\nrunning 1 test\ntest a ... ok\n")),
        go::read(&format!("--- PASS: TestA (0.00s)\nok  \t{long}\t0.1s\n")),
        node::tap(&format!("TAP version 13\n    ok 1 - a\nok 1 - {long}\n")),
    ];
    for suite in suites.concat() {
        assert!((MAX_GROUP_BYTES..MAX_GROUP_BYTES + 10).contains(&suite[0].0.len()));
    }
}
