use super::*;

#[test]
fn every_way_of_saving_a_plan_reads_the_same() {
    let clean = parse_plan(FULL).unwrap();
    assert_eq!(clean.goal(), Some("Export notes — 导出, تصدير, 📝"));
    assert_eq!(clean.tasks()[1].action, Action::Command { run: "make client\nmake docs\n".into() });

    for bytes in as_saved(FULL) {
        assert_eq!(Files::new().write(PLAN, bytes).load(), clean);
    }
}

#[test]
fn every_way_of_saving_a_config_or_a_settings_file_reads_the_same() {
    let files = Files::new();
    for (name, text) in [
        (PROJECT, " check = 'make 测试'  \n\t[permissions] \ndeny = ['Read(./秘密/**)']\n"),
        (
            "repo/.claude/settings.json",
            " {\"permissions\": {\n\t\"ask\": [\"Read(./סוד/**)\"] }} \n",
        ),
    ] {
        let before = files.settings();
        let clean = files.write(name, text).settings();
        assert_ne!(clean, before);
        for bytes in as_saved(text) {
            assert_eq!(files.write(name, bytes).settings(), clean);
        }
    }
}

#[test]
fn undecodable_bytes_are_shown_on_their_line() {
    let cases: [(&[u8], _, _); 3] = [
        (b"\r\ngoal = 'caf\xe9'", "not valid UTF-8", "plan.toml:2:12"),
        (b"\xff\xfea\0\0\xd8", "not valid UTF-16LE", "plan.toml:1:2"),
        (b"g\0o\0a\0l\0", "UTF-16 without a byte order mark", "plan.toml:1:2"),
    ];
    for (bytes, cause, place) in cases {
        assert_says(
            &Files::new().write(PLAN, bytes).error(),
            &[cause, place, "save the file as UTF-8"],
        );
    }
}

#[test]
fn look_alikes_in_the_syntax_are_named() {
    for (line, name, column) in [
        ("goal = “Ship it”", "curly quote", 8),
        ("goal = \"Ship it”", "curly quote", 16),
        ("goal = ‘Ship’", "curly quote", 8),
        ("goal\u{a0}= 'x'", "no-break space", 5),
        ("goal = '“x”'\u{a0}", "no-break space", 13),
        ("\u{a0}\u{a0}", "no-break space", 1),
        ("goal =\u{3000}'x'", "typographic space", 7),
        ("goal ＝ 'x'", "full-width", 6),
        ("\u{feff}goal = 'x'", "invisible", 1),
    ] {
        assert_says(
            &refusal(&format!("\n{line}\n{COMMAND}")),
            &[name, &format!("plan.toml:2:{column}\n")],
        );
    }
}

#[test]
fn look_alikes_inside_text_are_not_blamed_for_another_mistake() {
    let message = refusal("goal = \"“a”\u{a0}b\" x # “c”").to_string();
    assert!(message.contains("invalid TOML") && !message.contains("U+"), "{message}");
}
