//! Guesses whether a script builds, tests or installs. It picks only a default time limit, so a
//! rough reading of the shell's syntax is enough.

const SLOW_PROGRAMS: &str = "ant apk apt apt-get bazel bazelisk brew bun bundle bunx c++ cabal \
    cargo cc clang clang++ cmake composer conda ctest cypress dart deno dnf docker docker-compose \
    dotnet eslint flutter g++ gcc gem gmake go golangci-lint gradle gradlew hatch javac jest just \
    lein make mamba maturin meson micromamba mix mocha mvn mvnw mypy next ninja nix nox npm npx nx \
    pdm phpunit pip pipenv pipx playwright pnpm podman poetry pre-commit py.test pyright pytest \
    rails rake rspec rustc rustup sbt stack swift task tox tsc turbo unittest uv uvx venv vite \
    vitest webpack xcodebuild yarn yum zig";

/// Wrappers, interpreters and keywords that are skipped to find the real program.
const LEADERS: &str = "! bash command dash do elif else env eval exec if nice node nohup perl php \
    python ruby setsid sh stdbuf sudo then time timeout until while xargs xvfb-run zsh";

const SLOW_WORDS: [&str; 5] = ["build", "check", "install", "setup", "test"];

pub(super) fn is_slow(script: &str) -> bool {
    script.split([';', '&', '|', '(', ')', '`', '\n']).any(is_slow_command)
}

fn is_slow_command(command: &str) -> bool {
    let mut words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'', '{']));
    let Some(program) = words.find(|word| *word == "--test" || !is_preamble(word)) else {
        return false;
    };
    if program == "--test" || is_among(SLOW_PROGRAMS, program) {
        return true;
    }
    // A project's own script is known by its name or its first argument: `manage.py test`.
    program.contains(['/', '.'])
        && [program, words.next().unwrap_or_default()]
            .iter()
            .any(|word| SLOW_WORDS.iter().any(|slow| word.contains(slow)))
}

fn is_preamble(word: &str) -> bool {
    let is_option_or_amount = word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    matches!(word, "" | "\\")
        || is_option_or_amount
        || word.contains('=')
        || is_among(LEADERS, word)
}

/// Whether `program` is in `names`, ignoring its folder and version, as in `.venv/bin/pip3.12`.
fn is_among(names: &str, program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    names.split(' ').any(|known| known == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn builds_tests_and_installs_are_found_anywhere_in_a_chain() {
        for script in [
            "cargo test",
            "cd web && npm ci",
            "ls; (cd api; go vet ./...) 2>&1 | tail",
            "echo start\nmake -j4",
            "CI=1 timeout 90s .venv/bin/python3.12 -m pytest -q",
            "if true; then { mvn verify; }; fi",
            "out=$(uv sync)",
            "bash -lc 'pip3 install x'",
            "./gradlew assemble",
            "sh scripts/run_tests.sh",
            "python manage.py test",
            "node --test",
        ] {
            assert!(is_slow(script), "{script}");
        }
    }

    #[test]
    fn a_mere_mention_is_not_slow() {
        for script in [
            "",
            "sleep 40",
            "cat Cargo.toml Makefile",
            "grep -rn cargo tests",
            "git commit -m 'make it go'",
            "test -e build",
            "python serve.py",
        ] {
            assert!(!is_slow(script), "{script}");
        }
    }
}
