use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use idempot_test_support::{Call, eventually};
use rustix::process::{Signal, kill_process};
use tempfile::TempDir;

use super::{Port, Process};

/// Those in this build. Neighbours differ in their framework wherever the build has several.
pub const FRAMEWORKS: &[&str] = &[
    #[cfg(feature = "axum")]
    "axum",
    #[cfg(feature = "actix")]
    "actix",
    #[cfg(feature = "poem")]
    "poem",
    #[cfg(feature = "rocket")]
    "rocket",
    #[cfg(feature = "axum")]
    "tower",
    #[cfg(feature = "actix")]
    "actix-middleware",
    #[cfg(feature = "poem")]
    "poem-middleware",
];

/// What some probe servers share: their settings, and the file of their effects.
pub struct App {
    program: Vec<OsString>,
    settings: HashMap<&'static str, OsString>,
    folder: TempDir,
}

impl App {
    /// `program` starts a probe server.
    pub fn new(program: &[impl AsRef<OsStr>], store: &str) -> Self {
        let app = Self {
            program: program.iter().map(Into::into).collect(),
            settings: HashMap::new(),
            folder: TempDir::new().unwrap(),
        };
        let effects = app.file("effects");
        File::create(&effects).unwrap();
        app.with("STORE", store).with("EFFECTS", effects)
    }

    /// Sets one of [the server's variables](idempot_probe::server), for the nodes that start from now on.
    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.settings.insert(name, value.as_ref().into());
        self
    }

    /// A path that lasts as long as the app.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts a server of the `nth` framework, counting round and round.
    pub async fn start(&self, nth: usize) -> Node {
        let framework = FRAMEWORKS[nth % FRAMEWORKS.len()];
        let port = Port::reserve();
        let log = self.file(&format!("{}.log", port.number()));
        let mut command = self.command(&log);
        command
            .env("FRAMEWORK", framework)
            .env("PORT", port.number());
        let mut node = Node {
            framework,
            process: Process::spawn(&mut command),
            command,
            port,
            log,
        };
        node.wait_until_serving().await;
        node
    }

    pub(super) fn command(&self, log: &Path) -> Command {
        let output = File::create(log).unwrap();
        let mut command = Command::new(&self.program[0]);
        command
            .args(&self.program[1..])
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .envs(&self.settings)
            .stdout(output.try_clone().unwrap())
            .stderr(output);
        command
    }

    /// How often each line `<key> <path or step>` has been written.
    pub fn effects(&self) -> HashMap<String, usize> {
        let mut counts = HashMap::new();
        for line in fs::read_to_string(self.file("effects")).unwrap().lines() {
            *counts.entry(line.to_owned()).or_default() += 1;
        }
        counts
    }

    pub fn runs(&self, key: &str, what: &str) -> usize {
        self.effects().remove(&format!("{key} {what}")).unwrap_or(0)
    }
}

/// One probe server.
pub struct Node {
    pub framework: &'static str,
    pub process: Process,
    command: Command,
    port: Port,
    log: PathBuf,
}

impl Node {
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn post(&self, target: &str, key: &str) -> Call {
        Call::new(self.address(), target).key(key).json("{}")
    }

    /// What it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// How often it has told of this event, which must be one that a healthy server does not have.
    pub fn events(&self, name: &str) -> usize {
        self.log().matches(&format!("event {name}\n")).count()
    }

    /// Lets the handlers with `hold=1` go on.
    pub fn release(&mut self) {
        self.assert_alive();
        kill_process(self.process.id(), Signal::USR1).unwrap();
    }

    #[track_caller]
    pub fn assert_alive(&mut self) {
        if let Some(status) = self.process.status() {
            panic!("{} has ended, {status}: {}", self.framework, self.log());
        }
    }

    /// Kills it if it still runs, and starts it again on the same port.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.process = Process::spawn(&mut self.command);
        self.wait_until_serving().await;
    }

    async fn wait_until_serving(&mut self) {
        let call = Call::new(self.address(), "/no-such-route");
        eventually("the probe server answers", async || {
            self.assert_alive();
            call.try_send().await.is_ok()
        })
        .await;
    }
}
