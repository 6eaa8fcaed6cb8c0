use std::fs;

use super::*;

const NODE: (&str, &str) = ("package.json", r#"{"scripts": {"test": "vitest run"}}"#);

fn suggested(files: &[(&str, &str)]) -> Suggestion {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    suggestion(root.path())
}

#[track_caller]
fn assert_suggests(files: &[(&str, &str)], setup: &str, check: &str) {
    let found = suggested(files);
    assert_eq!([found.setup, found.check].map(Option::unwrap_or_default), [setup, check]);
}

#[test]
fn each_kind_of_project_gets_its_own_commands() {
    let cargo = [("Cargo.toml", ""), ("Cargo.lock", "")];
    assert_suggests(&cargo, "cargo fetch --locked", "cargo test --workspace");
    assert_suggests(&[("go.mod", "")], "go mod download", "go test ./...");
    assert_suggests(&[("pom.xml", "")], "mvn -B dependency:go-offline", "mvn -B test");
    assert_suggests(&[NODE, ("package-lock.json", "")], "npm ci", "npm test");
    assert_suggests(&[NODE, ("pnpm-lock.yaml", "")], "pnpm install --frozen-lockfile", "pnpm test");
    assert_suggests(&[NODE, ("bun.lock", "")], "bun install --frozen-lockfile", "bun run test");
    let uv = [("uv.lock", ""), ("pyproject.toml", "dev = ['pytest']")];
    assert_suggests(&uv, "uv sync --all-extras", "uv run --no-sync pytest");
    let locked = [uv[0], uv[1], ("Makefile", "test:\n\tuv run --locked pytest")];
    assert_suggests(&locked, "uv sync --locked --all-extras", "uv run --no-sync make test");
    assert_suggests(
        &[("requirements.txt", ""), ("tests/test_notes.py", "")],
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt pytest",
        ".venv/bin/python -m pytest",
    );
    assert_suggests(
        &[("pyproject.toml", "[project]\noptional-dependencies.test = ['pytest']")],
        "python3 -m venv .venv && .venv/bin/pip install -e '.[test]' pytest",
        ".venv/bin/python -m pytest",
    );
    assert_eq!(suggested(&[("go.mod", "")]).hosts, Registry::Go.hosts());
}

#[test]
fn a_makefiles_test_target_comes_first_but_a_variable_is_no_target() {
    let makefile = ("Makefile", "\u{feff}lint test : build\r\n\tgo vet\r\n");
    assert_suggests(&[makefile, ("go.mod", "")], "go mod download", "make test");
    assert_suggests(&[("Makefile", "test := 1\ncheck = a:b\n.PHONY: test\n# test: no\n")], "", "");
}

#[test]
fn no_check_is_made_up() {
    let fresh = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    assert_suggests(&[("package.json", fresh)], "npm install --no-package-lock", "");
    assert_eq!(suggested(&[("requirements.txt", "")]).check, None);
    assert_eq!(suggested(&[("README.md", "")]), Suggestion::default());
}

#[test]
fn projects_in_folders_are_all_checked_and_a_folders_name_stays_text() {
    assert_suggests(
        &[("api/go.mod", ""), ("w $(x)/package.json", NODE.1), ("vendor/go.mod", "")],
        "(cd api && go mod download) && (cd 'w $(x)' && npm install --no-package-lock)",
        "(cd api && go test ./...) && (cd 'w $(x)' && npm test)",
    );
}
