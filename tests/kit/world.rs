use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, slice, thread};

use rustix::process::{Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::collector::Collector;
use super::model::{Model, Step, bash, finish, write};
use super::process::Environment;
use super::text::{assert_lacks, quoted};
use super::wait::eventually;
use super::{Gate, Log, Outcome, Process, Repo, Task, Terminal, Trace, procfs, repo};

/// Both providers' key.
pub const KEY: &str = "sk-dummy-7d1e0c5b92a4f863";

const GIT_CONFIG: &str = "\
[user]\nname = Ada Tester\nemail = ada@example.com\n[maintenance]\nauto = false\n[gc]\nauto = 0\n";

/// One user's machine for one test: a home, a repository, a model and a collector.
pub struct World {
    /// Where withy is started. It begins with one commit of `README.md` on `main`.
    pub repo: Repo,
    /// The user's home folder.
    pub home: Repo,
    pub model: Model,
    pub collector: Collector,
    /// What withy is started with. Nothing but PATH comes from the test's own environment.
    env: Environment,
    coordinator: Option<Process>,
    root: TempDir,
}

impl World {
    /// A world with a coordinator of its own, which it can end at once. One started on demand would linger.
    pub fn new() -> World {
        let mut world = World::without_coordinator();
        world.start_coordinator();
        world
    }

    /// A world in which the CLI starts the coordinator, as it does for users.
    pub fn without_coordinator() -> World {
        let temp = env::temp_dir().canonicalize().unwrap();
        let root = tempfile::Builder::new().prefix("withy-").tempdir_in(&temp).unwrap();
        let path = |name: &str| root.path().join(name);
        ["home", "tmp", "gates"].iter().for_each(|name| fs::create_dir(path(name)).unwrap());
        let plain = Environment::from([
            ("PATH", env::var_os("PATH").unwrap()),
            ("HOME", path("home").into()),
            ("TMPDIR", path("tmp").into()),
            ("WITHY_HOME", path("state").into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GIT_CEILING_DIRECTORIES", temp.into()),
        ]);
        let home = Repo { path: path("home"), env: plain.clone() };
        home.write(".gitconfig", GIT_CONFIG);
        // Gates and logs are how commands reach the test, so the sandbox is open to them.
        home.write(".config/withy/config.toml", format!("sandbox.write = [{:?}]\n", path("gates")));

        let (model, collector) = (Model::start(), Collector::start());
        let mut env = plain;
        env.extend([
            ("ANTHROPIC_API_KEY", KEY.into()),
            ("ANTHROPIC_BASE_URL", model.url().into()),
            ("OPENAI_API_KEY", KEY.into()),
            ("OPENAI_BASE_URL", format!("{}/v1", model.url()).into()),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url().into()),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json".into()),
        ]);
        let mut world =
            World { repo: home.clone(), home, model, collector, env, coordinator: None, root };
        world.new_repo("repo", "");
        world
    }

    /// Moves to a folder of the world, which is made if it is missing: `repo/src`, say.
    pub fn enter(&mut self, folder: &str) {
        self.repo.path = self.root.path().join(folder);
        fs::create_dir_all(&self.repo.path).unwrap();
    }

    /// Moves to a new repository, made with these options of `git init`.
    pub fn new_repo(&mut self, folder: &str, options: &str) {
        self.enter(folder);
        self.repo.sh(&format!("git init -q -b main --template= {options}"));
        self.repo.commit(&[("README.md", "A sample.\n")]);
    }

    pub fn set_env(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.env.insert(name, value.as_ref().to_owned());
    }

    pub fn unset_env(&mut self, name: &str) {
        self.env.remove(name);
    }

    /// Puts a shell script first on withy's PATH.
    pub fn install(&mut self, name: &str, script: &str) {
        // If this process wrote it, another test's fork could hold it open, and it could not be run.
        let text = quoted(format!("#!/bin/sh\n{script}"));
        self.home.sh(&format!("mkdir -p bin; printf %s {text} > bin/{name}; chmod +x bin/{name}"));
        let path = [self.home.path.join("bin").into(), self.env["PATH"].clone()];
        self.set_env("PATH", path.join(OsStr::new(":")));
    }

    /// `WITHY_HOME`.
    pub fn state(&self) -> &Path {
        Path::new(&self.env["WITHY_HOME"])
    }

    pub fn socket(&self) -> PathBuf {
        self.state().join("coordinator.sock")
    }

    /// The files of withy's state that hold this text.
    pub fn stored(&self, text: &str) -> Vec<PathBuf> {
        let files = repo::contents(self.state()).into_iter();
        let holding = files.filter(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text));
        holding.map(|(path, _)| path).collect()
    }

    pub fn gate(&self) -> Gate {
        Gate::new(tempfile::tempdir_in(self.root.path().join("gates")).unwrap().keep())
    }

    pub fn log(&self) -> Log {
        Log::new(tempfile::tempdir_in(self.root.path().join("gates")).unwrap().keep().join("log"))
    }

    /// A task for an agent whose model gives these replies.
    pub fn agent(&self, id: &str, script: impl IntoIterator<Item = Step>) -> Task {
        self.agent_told(id, "Do the work.", script)
    }

    pub fn agent_told(
        &self,
        id: &str,
        prompt: &str,
        script: impl IntoIterator<Item = Step>,
    ) -> Task {
        let marker = self.model.learn(id, script);
        Task::prompt(id, &format!("{prompt}\n\n{marker}"))
    }

    /// A task as the supervisor proposes it, with these further keys.
    pub fn proposal(
        &self,
        id: &str,
        mut keys: Value,
        script: impl IntoIterator<Item = Step>,
    ) -> Value {
        keys["id"] = id.into();
        keys["prompt"] = format!("Do the work.\n\n{}", self.model.learn(id, script)).into();
        keys
    }

    /// Starts an agent, and gives its run once `early` is in a snapshot, `late` is written, and it is at the gate. It
    /// then writes `again`.
    pub fn start_half_done(&self, gate: &Gate) -> Process {
        let script = [
            write("early", "1"),
            bash(format!("echo 2 > late; {gate}")),
            write("again", "3"),
            finish("Done."),
        ];
        let running = self.start(self.agent("a", script));
        gate.wait_for(1);
        running
    }

    /// Runs a plan to its end, with `--json`.
    #[track_caller]
    pub fn run(&self, plan: impl Display) -> Outcome {
        self.start(plan).wait()
    }

    #[track_caller]
    pub fn run_with(&self, plan: impl Display, flags: &[&str]) -> Outcome {
        self.start_with(plan, flags).wait()
    }

    /// Starts a plan, with `--json`.
    pub fn start(&self, plan: impl Display) -> Process {
        self.start_with(plan, &["--json"])
    }

    pub fn start_with(&self, plan: impl Display, flags: &[&str]) -> Process {
        Process::start(self.run_command(plan).args(flags), self.repo.clone())
    }

    pub fn start_on(&self, terminal: &Terminal, plan: impl Display) -> Process {
        self.on(terminal, &mut self.run_command(plan))
    }

    /// Runs withy with these space-separated arguments.
    #[track_caller]
    pub fn withy(&self, arguments: &str) -> Outcome {
        self.start_withy(arguments).wait()
    }

    pub fn start_withy(&self, arguments: &str) -> Process {
        Process::start(self.command().args(arguments.split(' ')), self.repo.clone())
    }

    /// Runs withy with arguments that may hold spaces.
    #[track_caller]
    pub fn withy_with(&self, arguments: &[&str]) -> Outcome {
        self.start_withy_with(arguments).wait()
    }

    pub fn start_withy_with(&self, arguments: &[&str]) -> Process {
        Process::start(self.command().args(arguments), self.repo.clone())
    }

    /// Runs a shell script in withy's environment.
    #[track_caller]
    pub fn start_withy_on(&self, terminal: &Terminal, arguments: &str) -> Process {
        self.on(terminal, self.command().args(arguments.split(' ')))
    }

    fn on(&self, terminal: &Terminal, command: &mut Command) -> Process {
        Process::start_on(Some(&terminal.device), command.env("TERM", "xterm"), self.repo.clone())
    }

    /// The trace that is kept with the latest run.
    #[track_caller]
    pub fn stored_trace(&self) -> Trace {
        Trace::from_otlp(slice::from_ref(self.withy("trace last --json").exits(0).json()))
    }

    /// Waits until a task of the latest run has this status, and gives the run as it then stands.
    #[track_caller]
    pub fn wait_for_task(&self, task: &str, status: &str) -> Outcome {
        self.wait_for(&format!("{task} to be {status}"), |run| run.task(task)["status"] == status)
    }

    #[track_caller]
    pub fn wait_for_run(&self, status: &str) -> Outcome {
        self.wait_for(&format!("the run to be {status}"), |run| run["status"] == status)
    }

    #[track_caller]
    fn wait_for(&self, what: &str, holds: impl Fn(&Outcome) -> bool) -> Outcome {
        let mut latest = None;
        let held = eventually(|| {
            let run = latest.insert(self.withy("status --json"));
            !run.stdout.is_empty() && holds(run)
        });
        let latest = latest.unwrap();
        assert!(held, "waited in vain for {what}:\n{latest}");
        latest
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_withy"));
        command.current_dir(&self.repo.path).env_clear().envs(&self.env);
        command
    }

    fn run_command(&self, plan: impl Display) -> Command {
        let file = tempfile::tempdir_in(self.root.path()).unwrap().keep().join("plan.toml");
        fs::write(&file, plan.to_string()).unwrap();
        let mut command = self.command();
        command.arg("run").arg(file);
        command
    }
}

/// The world's processes.
impl World {
    /// It gets no key and no collector's address, since those must come with each run.
    pub fn start_coordinator(&mut self) {
        let mut command = self.command();
        command.args(["serve", "coordinator"]).env_clear().envs(&self.home.env);
        command.current_dir(&self.home.path).env("WITHY_HOME", self.state());
        let coordinator = Process::start(&mut command, self.home.clone());
        let listens = eventually(|| UnixStream::connect(self.socket()).is_ok());
        assert!(listens, "the coordinator never listened");
        self.coordinator = Some(coordinator);
    }

    #[track_caller]
    pub fn stop_coordinator(&mut self, signal: Signal) -> Outcome {
        self.coordinator.take().expect("the world has a coordinator").stop(signal)
    }

    /// Kills the only worker of the world's own coordinator.
    #[cfg(target_os = "linux")]
    #[track_caller]
    pub fn kill_worker(&self) {
        self.signal_worker(Signal::KILL);
    }

    #[track_caller]
    pub fn signal_coordinator(&self, signal: Signal) {
        let coordinator = self.coordinator.as_ref().expect("the world has a coordinator");
        kill_process(coordinator.id(), signal).unwrap();
    }

    /// Starts a new coordinator whose heartbeats, and so its leases, are ten times as quick.
    pub fn quicken_leases(&mut self) {
        self.stop_coordinator(Signal::TERM);
        self.home.env.insert("WITHY_HEARTBEAT_MS", "500".into());
        self.start_coordinator();
    }

    /// Signals the only worker of the world's own coordinator.
    #[cfg(target_os = "linux")]
    #[track_caller]
    pub fn signal_worker(&self, signal: Signal) {
        kill_process(self.worker(), signal).unwrap();
    }

    /// The resident memory of the world's one worker, in KiB.
    #[cfg(target_os = "linux")]
    pub fn worker_memory(&self) -> u64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.worker().as_raw_pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    }

    #[cfg(target_os = "linux")]
    fn worker(&self) -> rustix::process::Pid {
        let coordinator = self.coordinator.as_ref().expect("the world has a coordinator").id();
        let mut workers = procfs::mentioning(self.root.path());
        workers.retain(|it| it.parent == Some(coordinator) && it.line.contains(" serve worker"));
        assert_eq!(workers.len(), 1, "{workers:#?}");
        workers[0].id
    }

    /// Kills the keepers of the world's workers.
    #[cfg(target_os = "linux")]
    pub fn kill_keepers(&self) {
        let ours = procfs::mentioning(self.root.path());
        let mut keepers = procfs::mentioning(Path::new(" serve keeper"));
        keepers.retain(|it| {
            ours.iter().any(|our| Some(our.id) == it.parent && our.line.contains(" serve worker"))
        });
        assert!(!keepers.is_empty());
        keepers.iter().for_each(|keeper| kill_process(keeper.id, Signal::KILL).unwrap());
    }

    /// The command lines of the world's live processes, but for its own coordinator. Empty outside Linux.
    pub fn processes(&self) -> Vec<String> {
        let coordinator = self.coordinator.as_ref().map(Process::id);
        let found = procfs::mentioning(self.root.path()).into_iter();
        found.filter(|process| Some(process.id) != coordinator).map(|it| it.line).collect()
    }

    /// The command lines of the world's live processes that have this text in their arguments or environment.
    #[cfg(target_os = "linux")]
    pub fn processes_holding(&self, text: &str) -> Vec<String> {
        let ours = procfs::mentioning(self.root.path());
        let mut found = procfs::mentioning(Path::new(text));
        // A keeper names no folder of the world, and is known by its parent.
        found.retain(|it| ours.iter().any(|our| our.id == it.id || Some(our.id) == it.parent));
        found.into_iter().map(|it| it.line).collect()
    }

    #[track_caller]
    pub fn wait_until_idle(&self) {
        let is_idle = eventually(|| self.processes().is_empty());
        assert!(is_idle, "left running: {:#?}", self.processes());
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let faults = self.model.faults();
        if thread::panicking() {
            // Dropping the coordinator kills it and prints its log, and its workers end with it.
            return faults.iter().for_each(|fault| println!("The model says: {fault}"));
        }
        assert!(faults.is_empty(), "the model says: {faults:#?}");
        self.wait_until_idle();
        if self.coordinator.is_some() {
            assert_lacks(self.stop_coordinator(Signal::TERM).exits(0), "panicked");
        }
    }
}
