//! Tests through the public interface, on real files.

mod claude;
mod errors;
mod firewall;
mod gateway;
mod layers;
mod overlap;
mod roles;
mod saved_files;
mod schema;
mod settings;
mod size;
mod untrusted;
mod wire;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Sources, load, parse_plan};
use withy_run::{Action, Plan, PlanError};

const COMMAND: &str = "[[task]]\nid = 'a'\nrun = 'true'\n";
const PROMPT: &str = "[[task]]\nid = 'a'\nprompt = 'Do it.'\n";

const PLAN: &str = "plans/plan.toml";
const PROJECT: &str = "repo/.withy/config.toml";
const USER: &str = "home/config.toml";

/// A plan with every key.
const FULL: &str = r#"goal = "Export notes — 导出, تصدير, 📝"
model = "anthropic/big"
check = "make test"
parallel = 2
setup = "npm ci"
fix = "make format"
check_retries = 1
check_timeout = "5m"
merge.regenerate = { "*.lock" = "make lock" }
services = { up = "db up", down = "db down" }
worktree.keep = ["build/"]
fallback = ["local/big"]
agent = "backend"
review = "openai/judge"
supervisor_model = "openai/lead"
models.sonnet = "anthropic/medium"
providers.local = { api = "openai-chat", base_url = "http://127.0.0.1:1/v1", key_env = "KEY", concurrency = 2, retries = 0 }
prices."local/big" = { input = 1, output = 2.5, cache_read = 0.1, cache_write = 1.25 }
sandbox = { hosts = ["*.example.com"], enabled = false, read = ["/a"], write = ["/b"], ports = [5432], env = ["A"], memory_mib = 512, cpu_seconds = 9, processes = 99 }
permissions = { deny = ["Read(./a)"], ask = ["Bash(b *)"], allow = ["Edit"], default = "ask", wait = true, expiry = "1m" }
hooks.PreToolUse = [{ command = "guard", matcher = "Edit", timeout = "5s" }]

[limits]
timeout = "1h 30m"
repairs = 0
max_file_mib = 1
max_new_files = 10
summary_chars = 1_000
max_tokens = 5_000_000
replans = 1
max_subagents = 3
subagent_depth = 1

[[task]]
id = "backend"
prompt = """
Add “GET /notes.csv”.
Keep it small.
"""
writes = ["./api/**", "!api/generated/"]
model = "openai/org/small"
limits = { max_turns = 30, max_tokens = 9000 }
agent = "tests"
acceptance = "It works."
plan_first = true

[[task]]
id = "client"
run = '''
make client
make docs
'''
after = ["backend"]
writes = []
check = "make test-client"
"#;

/// A folder with places for a plan and both config files.
struct Files {
    folder: TempDir,
    sources: Sources,
}

impl Files {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = |name| folder.path().join(name);
        let sources = Sources {
            plan: path(PLAN),
            project: Some(path(PROJECT)),
            user: Some(path(USER)),
            home: Some(path("home")),
            ..Sources::default()
        };
        Self { folder, sources }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn load(&self) -> Plan {
        load(&self.sources).unwrap_or_else(|error| panic!("{error}"))
    }

    fn trust(&mut self) -> &Self {
        self.sources.trusted = crate::privileges(&self.sources).unwrap();
        self
    }

    fn settings(&self) -> withy_run::Settings {
        crate::load_settings(&self.sources).unwrap_or_else(|error| panic!("{error}"))
    }

    fn error(&self) -> PlanError {
        load(&self.sources).unwrap_err()
    }
}

/// `text` as Windows and old Macs save it, with each byte order mark.
fn as_saved(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    let (little_endian, big_endian) = (utf16(u16::to_le_bytes), utf16(u16::to_be_bytes));
    [little_endian, big_endian, windows.into_bytes(), text.replace('\n', "\r").into_bytes()]
}

fn models(plan: &Plan) -> Vec<String> {
    let model = |action: &Action| match action {
        Action::Prompt { model, .. } => Some(model.to_string()),
        Action::Command { .. } => None,
    };
    plan.tasks().iter().filter_map(|task| model(&task.action)).collect()
}

fn rules(settings: &withy_run::Settings) -> Vec<String> {
    let rules = settings.permissions.rules.rules.iter();
    rules.map(|rule| format!("{} {}", rule.effect(), rule.text())).collect()
}

fn refusal(text: &str) -> PlanError {
    parse_plan(text).expect_err(text)
}

#[track_caller]
fn assert_says(error: &PlanError, parts: &[&str]) {
    let message = error.to_string();
    for part in parts {
        assert!(message.contains(part), "no {part:?} in:\n{message}");
    }
}
