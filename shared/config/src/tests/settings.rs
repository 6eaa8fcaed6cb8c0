use std::path::Path;
use std::time::Duration;

use withy_run::Services;

use super::*;
use crate::privileges;

const SERVICES: &str = "[services]\nup = 'db up'\ndown = 'db down'\n";

#[test]
fn a_blank_setup_or_fix_turns_off_an_inherited_one() {
    let files = Files::new();
    files.write(PROJECT, "setup = 'npm ci'\nfix = 'fmt'");
    let plan = files.write(PLAN, format!("fix = ' '\n{COMMAND}check = 'own'")).load();
    assert_eq!((plan.settings().setup.as_deref(), &plan.settings().fix), (Some("npm ci"), &None));
    assert_eq!((plan.tasks()[0].check.as_deref(), &plan.settings().check), (Some("own"), &None));
}

#[test]
fn the_check_gets_the_final_timeout_unless_it_has_its_own() {
    let files = Files::new();
    files
        .write(USER, "limits.timeout = '1s'")
        .write(PLAN, format!("limits.timeout = '2s'\n{COMMAND}"));
    assert_eq!(files.load().settings().check_timeout, Duration::from_secs(2));
    files.write(USER, "check_timeout = '3s'");
    assert_eq!(files.load().settings().check_timeout, Duration::from_secs(3));
}

#[test]
fn regenerate_adds_up_and_the_most_specific_pattern_wins() {
    let plan = Files::new()
        .write(USER, "[merge.regenerate]\n'*.lock' = 'any'\n'go.sum' = 'go'\n'Cargo.lock' = 'old'")
        .write(PROJECT, "merge.regenerate = { 'Cargo.lock' = 'cargo', 'ui/Cargo.lock' = 'ui' }")
        .write(PLAN, format!("merge.regenerate.'go.sum' = ''\n{COMMAND}"))
        .load();
    let command = |file| plan.settings().regenerate.command_for(Path::new(file));
    assert_eq!(
        ["uv.lock", "Cargo.lock", "a/b/Cargo.lock", "ui/Cargo.lock", "go.sum"].map(command),
        [Some("any"), Some("cargo"), Some("cargo"), Some("ui"), None]
    );
}

#[test]
fn a_projects_services_need_trust_and_the_users_own_do_not() {
    let mut files = Files::new();
    files.write(PLAN, COMMAND).write(PROJECT, format!("setup = 'make'\n{SERVICES}"));
    assert_eq!(files.load().settings().services, Services::default());
    assert_eq!(files.load().settings().setup.as_deref(), Some("make"));

    files.sources.trusted = privileges(&files.sources).unwrap();
    let services = Services { up: Some("db up".into()), down: Some("db down".into()) };
    assert_eq!(files.load().settings().services, services);

    files.write(PROJECT, SERVICES.replace("db down", "other"));
    assert_eq!(files.load().settings().services, Services::default());
    assert_eq!(files.write(USER, SERVICES).load().settings().services, services);
    files.write(USER, "").write(PLAN, format!("{SERVICES}{COMMAND}"));
    assert_eq!(files.load().settings().services, services);
}

#[test]
fn an_include_list_asks_for_the_same_however_it_was_saved() {
    let files = Files::new();
    let asked = |content: &[u8]| {
        files.write("repo/.worktreeinclude", content);
        let asked = privileges(&files.sources).unwrap();
        asked.into_iter().map(|privilege| privilege.value).collect::<Vec<_>>()
    };
    let text = "\u{feff}.env\r\n\r\n# Keys.\r\n*.pem\r\n";
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [b".env\n*.pem", text.as_bytes(), &wide] {
        assert_eq!(asked(content), [".env\n*.pem"]);
    }
    assert_eq!(asked(b"# Nothing yet.\n"), [""; 0]);
}
