//! The kinds of project that withy knows.

use serde_json::Value;
use withy_sandbox::grants::Registry;

use super::{Folder, Toolchain};

pub(super) fn all(folder: &Folder) -> Vec<Toolchain> {
    [cargo, node, python, go, maven].iter().filter_map(|detect| detect(folder)).collect()
}

fn cargo(folder: &Folder) -> Option<Toolchain> {
    let setup = if folder.has("Cargo.lock") { "cargo fetch --locked" } else { "cargo fetch" };
    folder.has("Cargo.toml").then(|| plain(setup, "cargo test --workspace", Registry::Crates))
}

fn go(folder: &Folder) -> Option<Toolchain> {
    folder.has("go.mod").then(|| plain("go mod download", "go test ./...", Registry::Go))
}

fn maven(folder: &Folder) -> Option<Toolchain> {
    let mvn = if folder.has("mvnw") { "./mvnw" } else { "mvn" };
    let setup = format!("{mvn} -B dependency:go-offline");
    folder.has("pom.xml").then(|| plain(&setup, &format!("{mvn} -B test"), Registry::Maven))
}

fn node(folder: &Folder) -> Option<Toolchain> {
    if !folder.has("package.json") {
        return None;
    }
    let package: Value = serde_json::from_str(&folder.text("package.json")).unwrap_or_default();
    let managers = [
        ("pnpm", folder.has("pnpm-lock.yaml")),
        ("bun", folder.has("bun.lock") || folder.has("bun.lockb")),
        ("yarn", folder.has("yarn.lock")),
        ("npm", folder.has("package-lock.json") || folder.has("npm-shrinkwrap.json")),
    ];
    let named = package["packageManager"].as_str().and_then(|text| text.split('@').next());
    let chosen = managers.iter().find(|(name, _)| Some(*name) == named);
    let chosen = chosen.or_else(|| managers.iter().find(|(_, is_locked)| *is_locked));
    let (manager, is_locked) = chosen.copied().unwrap_or(("npm", false));
    let setup = match (manager, is_locked) {
        ("npm", true) => "npm ci".to_owned(),
        ("npm", false) => "npm install --no-package-lock".to_owned(),
        (_, true) => format!("{manager} install --frozen-lockfile"),
        (_, false) => format!("{manager} install"),
    };
    // `npm init` writes a test script that only fails.
    let has_script = |name: &&str| {
        package["scripts"][name]
            .as_str()
            .is_some_and(|script| !script.contains("no test specified"))
    };
    let script = ["test", "build"].into_iter().find(has_script);
    let check = match (manager, script) {
        ("bun", Some(script)) | (_, Some(script @ "build")) => {
            Some(format!("{manager} run {script}"))
        }
        (_, Some(_)) => Some(format!("{manager} test")),
        ("bun", None) => Some("bun test".to_owned()),
        (_, None) => None,
    };
    Some(Toolchain { setup, check, registry: Registry::Node, prefix: "" })
}

fn python(folder: &Folder) -> Option<Toolchain> {
    let project = folder.text("pyproject.toml");
    let names = folder.names();
    let is_list = |name: &&String| {
        ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"]
            .contains(&name.as_str())
    };
    let lists: Vec<_> = names.iter().filter(is_list).collect();
    let is_package = folder.has("setup.py")
        || project.contains("[build-system]")
        || project.contains("[project]");
    let is_test = |name: &String| {
        name.ends_with(".py")
            && (name.starts_with("test_") || name.ends_with("_test.py") || name == "conftest.py")
    };
    let mut beside = ["tests", "test"].iter().flat_map(|name| Folder(folder.0.join(name)).names());
    let has_tests = project.contains("pytest")
        || folder.has("pytest.ini")
        || names.iter().any(is_test)
        || beside.any(|name| is_test(&name));
    let (setup, check, prefix) = if folder.has("uv.lock") || project.contains("[tool.uv") {
        // Without `--locked`, `setup` would fix the stale lock file that the Makefile's `--locked` is there to catch. `--frozen`
        // would install a dependency that the project has dropped.
        let is_locked = folder.has("uv.lock") && folder.text("Makefile").contains("--locked");
        let setup =
            if is_locked { "uv sync --locked --all-extras" } else { "uv sync --all-extras" };
        // Without `UV_FROZEN`, a recipe's own `uv run` would rewrite the lock file. uv refuses it together with `--locked`.
        let is_frozen = folder.has("uv.lock") && !is_locked;
        let prefix = if is_frozen { "UV_FROZEN=1 uv run --no-sync " } else { "uv run --no-sync " };
        let pytest = if project.contains("pytest") { "" } else { " && uv pip install pytest" };
        (format!("{setup}{pytest}"), "uv run --no-sync pytest", prefix)
    } else if is_package || !lists.is_empty() || has_tests {
        let lists: String = lists.iter().map(|list| format!(" -r {list}")).collect();
        let table: toml::Value = toml::from_str(&project).unwrap_or(false.into());
        let for_tests = |lists: Option<&toml::Value>| {
            ["test", "tests", "testing", "dev"]
                .into_iter()
                .find(|name| lists.is_some_and(|it| it.get(name).is_some()))
        };
        let extra = for_tests(table.get("project").and_then(|it| it.get("optional-dependencies")));
        let package = match extra {
            Some(extra) => format!(" -e '.[{extra}]'"),
            None if is_package => " -e .".to_owned(),
            None => String::new(),
        };
        // Only a recent pip supports `--group`, so upgrade it first.
        let (upgrade, group) = for_tests(table.get("dependency-groups"))
            .map(|group| (" --upgrade pip && .venv/bin/pip install", format!(" --group {group}")))
            .unwrap_or_default();
        let setup = format!(
            "python3 -m venv .venv && .venv/bin/pip install{upgrade}{lists}{package}{group} pytest"
        );
        (setup, ".venv/bin/python -m pytest", ". .venv/bin/activate && ")
    } else {
        return None;
    };
    Some(Toolchain {
        setup,
        check: has_tests.then(|| check.to_owned()),
        registry: Registry::Python,
        prefix,
    })
}

fn plain(setup: &str, check: &str, registry: Registry) -> Toolchain {
    Toolchain { setup: setup.to_owned(), check: Some(check.to_owned()), registry, prefix: "" }
}
