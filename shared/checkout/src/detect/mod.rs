//! Guesses a project's setup and check commands from its files. It runs nothing.

#[cfg(test)]
mod tests;
mod toolchains;

use std::path::{Path, PathBuf};

use withy_client::words;
use withy_config::Suggestion;
use withy_sandbox::grants::Registry;

/// Folders that hold other people's projects, or samples.
const FOREIGN: [&str; 5] = ["docs", "examples", "node_modules", "third_party", "vendor"];
/// With more projects than this, nothing is suggested: nobody would check them all in one everyday command.
const MAX_PROJECTS: usize = 5;

/// What one kind of project needs.
struct Toolchain {
    setup: String,
    check: Option<String>,
    registry: Registry,
    /// What must go before `make`, for its recipes to find the tools that `setup` installed.
    prefix: &'static str,
}

struct Folder(PathBuf);

/// Looks at the top of a checkout. If no project is there, it looks one folder down, as for `api/` and `web/`.
pub fn suggestion(root: &Path) -> Suggestion {
    let top = Folder(root.to_owned());
    let mut found = toolchains::all(&top);
    if found.is_empty() {
        found = top.inner_toolchains();
    }
    let prefix: String = found.iter().map(|toolchain| toolchain.prefix).collect();
    let make = top.make_target().map(|target| format!("{prefix}make {target}"));
    let mut hosts: Vec<_> =
        found.iter().flat_map(|it| it.registry.hosts()).map(|&host| host.to_owned()).collect();
    hosts.sort();
    hosts.dedup();
    Suggestion {
        setup: in_turn(found.iter().map(|toolchain| &toolchain.setup)),
        check: make.or_else(|| in_turn(found.iter().flat_map(|toolchain| &toolchain.check))),
        hosts,
    }
}

fn in_turn<'a>(commands: impl Iterator<Item = &'a String>) -> Option<String> {
    commands.cloned().reduce(|first, next| format!("{first} && {next}"))
}

impl Folder {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    /// Empty if the file is missing, or is not text.
    fn text(&self, name: &str) -> String {
        let path = Some(self.0.join(name)).filter(|path| path.is_file());
        path.and_then(|path| withy_config::read_text(&path).ok()).unwrap_or_default()
    }

    fn names(&self) -> Vec<String> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    fn inner_toolchains(&self) -> Vec<Toolchain> {
        let mut found = Vec::new();
        for name in self.names() {
            if name.starts_with(['.', '-'])
                || name.contains(char::is_control)
                || FOREIGN.contains(&name.as_str())
            {
                continue;
            }
            let inside = |command| format!("(cd {} && {command})", words::shell_word(&name));
            for toolchain in toolchains::all(&Self(self.0.join(&name))) {
                let setup = inside(toolchain.setup);
                let check = toolchain.check.map(inside);
                found.push(Toolchain { setup, check, prefix: "", registry: toolchain.registry });
            }
        }
        if found.len() > MAX_PROJECTS { Vec::new() } else { found }
    }

    /// The Makefile's `test` or `check` target. A team that has one expects its checks to be run through it.
    fn make_target(&self) -> Option<&'static str> {
        let name =
            ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| self.has(name))?;
        let text = self.text(name);
        let rules = text.lines().filter(|line| !line.starts_with(['\t', '#']));
        let rules = rules.filter_map(|line| line.split_once(':'));
        let rules = rules.filter(|(targets, rest)| {
            !targets.contains('=') && !rest.trim_start_matches(':').starts_with('=')
        });
        let targets: Vec<_> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
        ["test", "check"].into_iter().find(|target| targets.contains(target))
    }
}
