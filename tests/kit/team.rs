//! A team's server beside a world: a coordinator, a gateway and workers, each with a home of its own.

use std::ffi::OsString;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fs, thread};

use rustix::process::{Signal, kill_process};
use serde_json::Value;

use super::{KEY, Outcome, Process, Repo, World, procfs, string, until};

/// The world's withy is pointed at it, with the client's token `ada`.
pub struct Team {
    /// Holds `config/`, and the home of each service.
    pub folder: Repo,
    /// An address of the loopback network that no other test has, so its ports are free and survive a restart.
    pub host: String,
    /// What the coordinator is started with.
    pub flags: Vec<String>,
    pub env: Vec<(&'static str, OsString)>,
    coordinator: Option<Process>,
    gateway: Option<Process>,
    workers: Vec<(String, Process)>,
    model_url: String,
    gates: String,
}

impl Team {
    /// A server with one worker, `w1`.
    pub fn start(world: &mut World) -> Team {
        let mut team = Team::plan(world);
        team.open(world);
        team.add_worker("w1", "");
        team
    }

    /// A server that has not been started.
    pub fn plan(world: &World) -> Team {
        static TEAMS: AtomicU32 = AtomicU32::new(0);
        let [_, _, high, low] = std::process::id().to_be_bytes();
        let host = format!("127.{high}.{low}.{}", 2 + TEAMS.fetch_add(1, Ordering::Relaxed));
        let folder = Repo { path: world.home.path.with_file_name("team"), ..world.home.clone() };
        let flags =
            format!("--listen {host}:7420 --gateway-url http://{host}:7421 --config config");
        let team = Team {
            gates: format!("sandbox.write = [{:?}]", folder.path.with_file_name("gates")),
            flags: flags.split(' ').map(str::to_owned).collect(),
            env: vec![(
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
                format!("{}/v1/traces", world.collector.url()).into(),
            )],
            model_url: world.model.url().to_owned(),
            coordinator: None,
            gateway: None,
            workers: Vec::new(),
            folder,
            host,
        };
        team.configure("");
        team
    }

    /// Starts the coordinator and the gateway.
    pub fn open(&mut self, world: &mut World) {
        self.start_coordinator();
        self.start_gateway();
        world.set_env("WITHY_SERVER", self.url());
        world.set_env("WITHY_TOKEN", self.token("ada"));
        // Only the gateway has a key that works.
        world.unset_env("ANTHROPIC_API_KEY");
        world.unset_env("OPENAI_API_KEY");
    }

    pub fn url(&self) -> String {
        format!("http://{}:7420", self.host)
    }

    /// Sets the server's config to these top-level lines.
    pub fn configure(&self, lines: &str) {
        self.folder.write(
            "config/config.toml",
            format!("model = 'anthropic/mock'\n{}\n{lines}", self.gates),
        );
    }

    /// Runs withy with the administrator's token.
    #[track_caller]
    pub fn admin(&self, arguments: &str) -> Outcome {
        Process::start(
            self.command("admin", "admin").args(arguments.split(' ')),
            self.folder.clone(),
        )
        .wait()
    }

    /// Makes a token from a name and flags, and gives its secret.
    #[track_caller]
    pub fn token(&self, arguments: &str) -> String {
        string(&self.admin(&format!("token create {arguments} --json")).exits(0)["secret"])
    }

    pub fn first_token(&self, name: &str) -> String {
        self.folder.sh(&format!("cat coordinator/tokens/{name}/token"))
    }

    pub fn start_coordinator(&mut self) {
        let mut command = self.command("coordinator", "admin");
        command.args(["serve", "coordinator"]).args(&self.flags);
        self.coordinator = Some(self.serve(&mut command, "serving"));
    }

    pub fn stop_coordinator(&mut self, signal: Signal) -> Outcome {
        self.coordinator.take().unwrap().stop(signal)
    }

    /// Tells the gateway to stop, and gives it once it takes no more connections.
    pub fn drain_gateway(&mut self) -> Process {
        let gateway = self.gateway.take().unwrap();
        gateway.signal(Signal::TERM);
        until("the gateway was draining", || gateway.stderr().contains("draining"));
        gateway
    }

    pub fn start_gateway(&mut self) {
        let mut command = self.command("gateway", "gateway");
        command.args([
            "serve",
            "gateway",
            "--config",
            "config",
            "--listen",
            &format!("{}:7421", self.host),
        ]);
        command.env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", &self.model_url);
        self.gateway = Some(self.serve(&mut command, "listening"));
    }

    /// Its commands see its name in `WORKER`, if the config passes that in.
    pub fn add_worker(&mut self, name: &str, flags: &str) {
        self.add_worker_as(name, flags, &self.first_token("worker"));
    }

    pub fn add_worker_as(&mut self, name: &str, flags: &str, token: &str) {
        let mut command = self.command(name, "worker");
        command
            .args(["serve", "worker"])
            .args(flags.split_whitespace())
            .env("WORKER", name)
            .env("WITHY_TOKEN", token);
        self.workers.push((name.to_owned(), self.serve(&mut command, "dialling in")));
    }

    pub fn stop_worker(&mut self, name: &str, signal: Signal) -> Outcome {
        let position = self.workers.iter().position(|(own, _)| own == name).unwrap();
        self.workers.remove(position).1.stop(signal)
    }

    /// Signals the process that does a worker's job.
    pub fn signal_job(&self, name: &str, signal: Signal) {
        let crew = self.workers.iter().find(|(own, _)| own == name).unwrap().1.id();
        let mut members =
            procfs::mentioning(&self.folder.path).into_iter().filter(|it| it.parent == Some(crew));
        kill_process(members.next().unwrap().id, signal).unwrap();
    }

    /// The records of one service's log that have this message.
    pub fn logged(&self, service: &str, message: &str) -> Vec<Value> {
        let process = match service {
            "coordinator" => self.coordinator.as_ref(),
            "gateway" => self.gateway.as_ref(),
            _ => self.workers.iter().find(|(own, _)| own == service).map(|(_, process)| process),
        };
        let log = process.unwrap().stderr();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let records = lines.map(|line| {
            serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON: {line}"))
        });
        records.filter(|record| record["message"] == message).collect()
    }

    /// Whether any file of any service holds this text.
    pub fn holds(&self, text: &str) -> bool {
        self.folder.contents().values().any(|bytes| String::from_utf8_lossy(bytes).contains(text))
    }

    fn serve(&self, command: &mut Command, ready: &str) -> Process {
        let process = Process::start(command, self.folder.clone());
        until(&format!("a service logged `{ready}`"), || process.stderr().contains(ready));
        process
    }

    fn command(&self, home: &str, token: &str) -> Command {
        let home = self.folder.path.join(home);
        fs::create_dir_all(&home).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_withy"));
        command
            .current_dir(&self.folder.path)
            .env_clear()
            .envs(&self.folder.env)
            .envs(self.env.clone());
        command
            .env("HOME", &home)
            .env("WITHY_HOME", &home)
            .env("WITHY_LOG_FORMAT", "json")
            .env("WITHY_SERVER", self.url());
        command.env(
            "WITHY_TOKEN_FILE",
            self.folder.path.join(format!("coordinator/tokens/{token}/token")),
        );
        command
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if !thread::panicking() {
            let workers = self.workers.drain(..).map(|(_, process)| process);
            workers
                .chain(self.gateway.take())
                .chain(self.coordinator.take())
                .for_each(|it| drop(it.stop(Signal::TERM).exits(0)));
        }
    }
}
