//! Which files are tests, and which are settings of a check, by their paths.

use std::path::Path;

use crate::pattern;

/// Whether a runner would look for tests in it.
pub fn is_named_as_test(path: &Path) -> bool {
    let named = pattern!(
        r"^(tests?_.*|tests?\.\w+|.*[_.-](tests?|spec)\.\w+|.*(Tests?|IT|Spec)\.\w+|Test[A-Z]\w*\.(java|kt)|.*\.(bats|snap))$"
    );
    named.is_match(&name(path))
}

/// Whether it has tests, or their helpers or data.
pub fn is_test(path: &Path) -> bool {
    let folder = pattern!(
        r"(^|/)([Tt]ests?|spec|e2e|testdata|__(tests|snapshots|mocks|fixtures)__|\w+[._]([Tt]ests?))/"
    );
    is_named_as_test(path) || is_hook(path) || folder.is_match(&path.to_string_lossy())
}

/// Whether a runner or an interpreter loads the file automatically, so that even a new one can affect every test.
pub fn is_hook(path: &Path) -> bool {
    let hook = pattern!(
        r"^(conftest\.py|(site|user)customize\.py|(jest|vitest)\.setup\.\w+|setupTests\.\w+|spec_helper\.rb)$"
    );
    hook.is_match(&name(path)) || path.iter().any(|folder| folder == "__mocks__")
}

/// Whether the whole file is settings for a test runner or a linter.
pub fn is_setting(path: &Path) -> bool {
    let setting = pattern!(
        r"(?x)(^|/)(
            \.?pytest\.(ini|toml) | tox\.(ini|toml) | noxfile\.py | \.coveragerc | \.?mypy\.ini | \.flake8 | \.?pylintrc
          | \.?ruff\.toml | pyrightconfig\.json
          | (jest|vitest|vite|playwright|eslint)\.(config|workspace)\.\w+ | \.(mocha|eslint|nyc|c8)rc(\.\w+)?
          | \.eslintignore | \.npmrc | biome\.jsonc? | tsconfig\.json
          | \.cargo/config(\.toml)? | \.config/nextest\.toml | \.?clippy\.toml
          | \.golangci\.\w+ | \.mvn/(maven|jvm)\.config | phpunit\.xml(\.dist)? | \.rspec
          | GNUmakefile | makefile
        )$"
    );
    setting.is_match(&path.to_string_lossy())
}

/// Whether it may be the project's own code, though the check runs it.
pub fn is_program(path: &Path) -> bool {
    let is_shell = path.extension().is_none_or(|it| it == "sh" || it == "mk" || it == "json");
    !is_shell && !is_setting(path) && !is_test(path)
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
