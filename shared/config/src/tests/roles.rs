use withy_run::Role;

use super::*;
use crate::{Roles, load_roles};

const FILE: &str = "repo/.claude/agents/team/some file.md";
const USUAL: &str =
    "Read Write Edit Bash Grep Glob LSP Git WebFetch WebSearch TodoWrite AskUser Skill mcp__*";
const READERS: &str = "Read Grep Glob LSP Git WebFetch WebSearch TodoWrite AskUser Skill";

fn roles_with(content: impl AsRef<[u8]>) -> Roles {
    load_roles(&Files::new().write(FILE, content).sources).unwrap()
}

fn role(content: impl AsRef<[u8]>) -> Result<Role, String> {
    let roles = roles_with(content);
    let own = roles.iter().find(|file| file.source != "built-in");
    own.map(|file| file.role.clone()).ok_or_else(|| roles.problems().concat())
}

fn with_keys(keys: &str) -> Result<Role, String> {
    role(format!("---\nname: mine\n{keys}\n---\nBody.\n"))
}

#[test]
fn one_definition_loads_alike_however_it_is_saved_or_its_tools_are_listed() {
    let text = |tools| {
        format!(
            "---\nname: 审查\ndescription: Use when: tests fail\ntools:{tools}\n---\nLook.\nThen say.\n"
        )
    };
    let clean = role(text(" Read, Grep")).unwrap();
    assert_eq!(
        (&*clean.name, &*clean.description, &*clean.instructions),
        ("审查", "Use when: tests fail", "Look.\nThen say.")
    );
    assert_eq!(clean.tools, ["Read", "Grep"]);

    let lists = [
        " [Read, \"Grep\"]",
        "\n  - Read\n  - Grep",
        "\n- 'Read'\n- Grep # finds",
        " \"Read, Grep\"",
        " read,grep,",
        " Read Grep",
        "\u{a0}Read，Grep  ",
    ];
    let padded =
        format!("\n{}", text(" Read, Grep").replace("---\n", "---  \n").replace("name:", "name :"));
    for bytes in as_saved(&text(" Read, Grep"))
        .into_iter()
        .chain(lists.map(|list| text(list).into()))
        .chain([padded.into()])
    {
        assert_eq!(role(&bytes).as_ref(), Ok(&clean), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_role_never_has_more_tools_than_its_file_asked_for() {
    for (keys, tools) in [
        ("", USUAL),
        ("tools: '*'", USUAL),
        ("tools:", ""),
        ("tools: []", ""),
        ("tools: NotebookEdit, BashOutput", ""),
        ("tools: WebSearch, mcp__db__query, AskUserQuestion", "WebSearch AskUser mcp__db__query"),
        (
            "tools: mcp__db, mcp__dbx, mcp__git__*\ndisallowedTools: mcp__db__drop",
            "mcp__dbx mcp__git__*",
        ),
        ("tools: Read, mcp__db\npermissionMode: plan", "Read"),
        ("tools: Read, Bash(git diff:*)", "Read"),
        ("tools: all but Bash", ""),
        ("tools: Task, MultiEdit", "Edit Agent"),
        ("allowed-tools: Read", "Read"),
        ("disallowedTools: Write, Edit, Bash(rm *), mcp__db", READERS),
        ("permissionMode: plan", READERS),
        ("permissionMode: Plan", READERS),
        ("allowed tools: Read", "Read"),
        ("disallowedTools: Write, Edit and bash, mcp__*", READERS),
        (
            "description: Use it.\n\nuser: \"Look\"\n<example>\nContext: a test\n</example>\ntools: Read",
            "Read",
        ),
        ("description: |\n  tools: Bash\n  ---\ntools: Read", "Read"),
    ] {
        assert_eq!(
            with_keys(keys).map(|role| role.tools.join(" ")).as_deref(),
            Ok(tools),
            "{keys}"
        );
    }
    assert!(with_keys("tools: Read, NotebookEdit").unwrap().warnings[0].contains("`NotebookEdit`"));
}

#[test]
fn a_limit_that_cannot_be_read_refuses_the_file_at_its_line() {
    for keys in [
        "tools: [Read, Grep",
        "tools: \"Read, Grep",
        "tools:\n  write: false",
        "tool: Read",
        "tools Read, Grep",
        "disallowedTools: [Bash",
        "maxTurns: few",
    ] {
        let problem = with_keys(keys).expect_err(keys);
        assert!(problem.contains("some file.md:3"), "{problem}");
    }
    assert!(with_keys("description: One.\n---\nTwo.\ntools: Read").unwrap_err().contains("md:6"));
    assert!(with_keys("tools: Read\ntools: Bash").unwrap_err().contains("twice"));
    assert!(role("---\nname: mine\ntools: Read\nBody.\n").unwrap_err().contains("never closed"));
    assert!(role(b"---\nname: caf\xe9\n---\n").unwrap_err().contains("UTF-8"));
}

#[test]
fn the_project_beats_the_user_and_withys_folder_beats_claudes() {
    let mut files = Files::new();
    for folder in ["home/.claude", "home/.withy", "repo/.claude", "repo/.withy"] {
        files.write(&format!("{folder}/agents/a.md"), format!("---\nname: backend\n---\n{folder}"));
        let roles = load_roles(&files.trust().sources).unwrap();
        assert_eq!(roles.find("backend").unwrap().role.instructions, folder);
    }
}

#[test]
fn a_files_model_is_an_alias_or_a_name_and_never_a_script() {
    let mut files = Files::new();
    files
        .write(USER, "model = 'anthropic/usual'\nmodels.opus = 'openai/large'")
        .write(PLAN, format!("{PROMPT}agent = 'mine'"));
    for (word, model) in [
        ("Opus", "openai/large"),
        ("claude-x", "anthropic/claude-x"),
        ("openai/small", "openai/small"),
        ("inherit", "anthropic/usual"),
        ("haiku", "anthropic/usual"),
        ("script//etc/passwd", "anthropic/usual"),
    ] {
        files.write(FILE, format!("---\nname: mine\nmodel: {word}\n---\n"));
        assert_eq!(models(&files.trust().load()), [model]);
    }
}

#[test]
fn a_broken_file_never_leaves_its_name_to_a_role_with_more_tools() {
    for content in [
        &b"---\nname: backend\ntools: Read\n"[..],
        b"---\nname: 'backend'\ntools: Read\n---\ncaf\xe9",
    ] {
        assert_says(&roles_with(content).find("backend").unwrap_err(), &["some file.md"]);
    }
}

#[test]
fn a_project_loosens_the_users_review_role_and_replans_only_once_trusted() {
    let mut files = Files::new();
    files
        .write(USER, "model = 'p/m'\nreview = true\nagent = 'explorer'\nlimits.replans = 1")
        .write(PLAN, PROMPT);
    files.write(PROJECT, "review = false\nagent = 'backend'\nlimits.replans = 9");
    let terms = |plan: Plan| {
        (
            plan.tasks()[0].review.is_some(),
            plan.tasks()[0].agent.clone().unwrap(),
            plan.settings().supervisor.replans,
        )
    };

    assert_eq!(terms(files.load()), (true, "explorer".to_owned(), 1));
    assert_eq!(terms(files.trust().load()), (false, "backend".to_owned(), 9));
}
