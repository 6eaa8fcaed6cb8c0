use withy_run::transcript::Finish;

use super::*;

#[tokio::test]
async fn the_specs_are_small_plain_and_the_same_in_every_worktree() {
    let specs = Worktree::new().await.tools.specs();
    assert_eq!(specs, Worktree::new().await.tools.specs());
    let names: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
    assert_eq!(
        names,
        [
            "Read",
            "Write",
            "Edit",
            "Bash",
            "Grep",
            "Glob",
            "Remember",
            "ToolSearch",
            "UseTool",
            "Finish"
        ]
    );
    let all: String = specs
        .iter()
        .map(|spec| json!([spec.name, spec.description, spec.schema]).to_string())
        .collect();
    assert!(all.len() < 4_000, "{} bytes", all.len());
    for noise in ["$schema", "title", "format", "null", "anyOf", "$ref", "\\n"] {
        assert!(!all.contains(noise), "{noise} in {all}");
    }
    let mut finish = specs[9].schema.clone();
    assert_eq!(
        (&finish["type"], &finish["required"]),
        (&json!("object"), &json!(["ok", "summary"]))
    );
    let files = finish["properties"]["files"].as_object_mut().unwrap();
    assert!(files.remove("description").is_some());
    assert_eq!(json!(files), json!({"type": "array", "items": {"type": "string"}}));
}

#[tokio::test]
async fn a_bad_call_says_what_to_change_and_runs_nothing() {
    let tree = Worktree::new().await;
    for (name, arguments, remedy) in [
        (
            "Nonsense",
            "{}",
            "Read, Write, Edit, Bash, Grep, Glob, Remember, ToolSearch, UseTool, Finish",
        ),
        ("Write", r#"{"file_path": "a", "content": "cut o"#, "before their JSON is complete"),
        ("Write", "{'file_path': 'a'}", "not valid JSON"),
        ("Write", r#"["a", "b"]"#, "not an object"),
        ("Write", r#"{"content": "no path"}"#, "missing field `file_path`"),
        ("Write", r#"{"file_path": "a", "content": null}"#, "missing field `content`"),
        ("Bash", " ", "missing field `command`"),
        ("Bash", r#"{"command": 1}"#, "command (string), timeout (integer, optional)"),
        ("Bash", r#"{"command": "", "timeout": "soon"}"#, "`timeout`: invalid type"),
        ("Read", r#"{"file_path": "a", "offset": -1}"#, "`offset`"),
        ("Finish", r#"{"ok": true, "summary": "", "files": ["a", 2]}"#, "`files[1]`"),
        ("Read", &"[".repeat(100_000), "not valid JSON"),
    ] {
        let outcome = tree.tools.call(call(name, arguments)).await;
        assert_has(&outcome.output, remedy);
        assert!(outcome.is_error && !outcome.may_have_written && outcome.finish.is_none());
    }
}

#[tokio::test]
async fn nulls_extra_fields_and_whole_floats_are_tolerated() {
    let tree = Worktree::new().await;
    tree.put("a", "1\n2\n");
    let arguments = json!({"file_path": "a", "offset": 2.0, "limit": null, "description": "Look"});
    assert_eq!(tree.ok("Read", arguments).await, "2\t2");
}

#[tokio::test]
async fn the_flags_decide_company_snapshots_and_what_cancel_stops() {
    let tree = Worktree::new().await;
    let arguments = json!({
        "file_path": "a", "content": "1", "old_string": "1", "new_string": "2",
        "command": "rm a", "pattern": "a", "ok": true, "summary": "",
    });
    for (name, concurrent, destructive, interruptible) in [
        ("Write", false, true, false),
        ("Edit", false, true, false),
        ("Bash", false, true, true),
        ("Read", true, false, true),
        ("Grep", true, false, true),
        ("Glob", true, false, true),
        ("Finish", false, false, false),
    ] {
        let call = call(name, tree.fit(name, arguments.clone()));
        call.cancel.cancel();
        let outcome = tree.tools.call(call).await;
        assert_eq!(tree.tools.is_concurrent(name), concurrent, "{name}");
        assert_eq!(outcome.may_have_written, destructive, "{name}");
        assert_eq!(outcome.is_error, interruptible, "{name}");
        assert_eq!(outcome.output.contains("cancelled"), interruptible, "{name}");
    }
    assert_eq!(tree.get("a"), "2");
    assert!(!tree.tools.is_concurrent("Nonsense"));
}

#[tokio::test]
async fn finish_carries_the_claim_with_paths_as_git_names_them() {
    let tree = Worktree::new().await;
    let files = json!(["a", "./b", tree.root.join("c/d"), ".e"]);
    let outcome =
        tree.call("Finish", json!({"ok": false, "summary": "Stuck", "files": files})).await;
    let files = Some(["a", "b", "c/d", ".e"].map(String::from).into());
    assert_eq!(
        outcome.finish,
        Some(Finish {
            ok: false,
            summary: "Stuck".into(),
            files,
            subject: None,
            description: None
        })
    );
}

#[tokio::test]
async fn hostile_text_in_any_field_gets_a_bounded_answer() {
    let tree = Worktree::new().await;
    let texts = [
        String::new(),
        "\0".into(),
        "\r".into(),
        "\u{FEFF}\u{202E}e\u{301}".into(),
        "🌿".repeat(40_000),
        "語/".repeat(1_000),
        "{".repeat(499) + &"}".repeat(499),
        "(".repeat(10_000),
        "*?".repeat(499),
    ];
    let usual = json!({
        "file_path": "a", "content": "x", "old_string": "x", "new_string": "y",
        "command": "true", "pattern": "x", "path": ".", "ok": true, "summary": "",
    });
    for spec in tree.tools.specs() {
        for field in spec.schema["properties"].as_object().unwrap().keys() {
            for value in texts.iter().map(|text| json!(text)).chain([json!(u64::MAX), json!(1e300)])
            {
                tree.put("a", "x 語\n");
                let mut arguments = tree.fit(&spec.name, usual.clone());
                arguments[field] = value;
                let output = tree.call(&spec.name, arguments).await.output;
                assert!((1..=30_000).contains(&output.chars().count()), "{} {field}", spec.name);
                assert!(!output.contains("unexpectedly"), "{} {field}: {output}", spec.name);
            }
        }
    }
    let output = tree.error(&texts[4], json!({})).await;
    assert!(output.starts_with("There is no tool") && output.ends_with("Finish."));
    assert!(output.chars().count() <= 30_000 && output.contains("characters left out"));
}
