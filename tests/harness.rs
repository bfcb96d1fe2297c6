//! Running the binary, and clusters of it on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rand::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_shardtop");

pub type Truth = BTreeMap<String, u64>;

/// A folder in which commands run.
pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Lines of count and key.
    #[track_caller]
    pub fn counts(self) -> Truth {
        let entry = |line: &str| {
            line.split_once('\t').map(|(count, key)| (key.into(), count.parse().unwrap()))
        };
        self.ok().lines().map(|line| entry(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn fails(self, status: i32, causes: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{self:?}");
        assert!(causes.iter().all(|cause| self.stderr.contains(cause)), "{causes:?} in {self:?}");
        self
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn append(&self, name: &str, content: &str) {
        let file = std::fs::File::options().create(true).append(true).open(self.path(name));
        file.unwrap().write_all(content.as_bytes()).unwrap();
    }

    /// The arguments are split at spaces, and `␣` stands for a space within one.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(args.split_whitespace().map(|arg| arg.replace('␣', " ")))
            .current_dir(self.path(""));
        command.env_clear().stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &str) -> Outcome {
        Outcome::of(self.command(args).spawn().unwrap())
    }

    pub fn pipe(&self, args: &str, input: impl AsRef<[u8]>) -> Outcome {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            // The command may stop reading early.
            scope.spawn(move || _ = stdin.write_all(input));
            Outcome::of(child)
        })
    }

    pub fn spawn(&self, args: &str) -> Process {
        Process(Some(self.command(args).spawn().unwrap()))
    }

    pub fn server(&self, args: &str) -> Server {
        self.server_at(args, &free_address())
    }

    pub fn server_at(&self, args: &str, address: &str) -> Server {
        Server::start(self.command(&format!("{args} --listen {address}")))
    }
}

/// On Linux each server gets a loopback address of its own, so that no other test can take its port
/// while it restarts.
pub fn free_address() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(2);
    let [_, _, high, low] = NEXT.fetch_add(1, Relaxed).to_be_bytes();
    if cfg!(target_os = "linux") { format!("127.77.{high}.{low}:0") } else { "127.0.0.1:0".into() }
}

/// Killed when dropped.
pub struct Process(pub Option<Child>);

impl Process {
    pub fn id(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn finish(mut self) -> Outcome {
        Outcome::of(self.0.take().unwrap())
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.0.take() {
            _ = child.kill();
            child.wait().unwrap();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Server {
    pub process: Process,
    pub url: String,
    log: tempfile::NamedTempFile,
}

impl Server {
    pub fn start(mut command: Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut child =
            command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let process = Process(Some(child));
        let url = line.trim().strip_prefix("listening on ");
        let url = url.unwrap_or_else(|| {
            panic!("{command:?}: {}", std::fs::read_to_string(log.path()).unwrap())
        });
        Self { process, url: url.into(), log }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn address(&self) -> String {
        self.url.split_once("://").unwrap().1.into()
    }

    /// The most memory that the process has had, in bytes.
    pub fn peak_memory(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(line.trim().trim_end_matches(" kB").parse::<u64>().ok()? << 10)
    }
}

/// Shard processes with the folders `0`, `1` and so on, and a coordinator.
pub struct Cluster {
    pub shards: Vec<Server>,
    pub coordinator: Server,
    pub sandbox: Sandbox,
    shard_flags: String,
}

impl Cluster {
    pub fn new(shards: usize) -> Self {
        Self::with_flags(shards, "")
    }

    pub fn with_flags(shards: usize, shard_flags: &str) -> Self {
        let sandbox = Sandbox::new();
        let shards: Vec<_> = (0..shards)
            .map(|at| sandbox.server(&format!("shard --data {at} {shard_flags}")))
            .collect();
        let coordinator = sandbox.server(&coordinator_of(&shards));
        let cluster = Self { shards, coordinator, sandbox, shard_flags: shard_flags.into() };
        cluster.run("status").ok();
        cluster
    }

    pub fn run(&self, args: &str) -> Outcome {
        self.sandbox.run(&format!("{args} --server {}", self.coordinator.url))
    }

    pub fn spawn(&self, args: &str) -> Process {
        self.sandbox.spawn(&format!("{args} --server {}", self.coordinator.url))
    }

    /// Sends lines to one shard's stream `s`.
    pub fn put(&self, shard: usize, flags: &str, lines: impl AsRef<[u8]>) {
        self.sandbox
            .pipe(&format!("ingest -s s {flags} --server {}", self.shards[shard].url), lines)
            .ok();
    }

    pub fn put_counts<K: AsRef<str>>(
        &self,
        shard: usize,
        counts: impl IntoIterator<Item = (K, u64)>,
    ) {
        let rows: String =
            counts.into_iter().map(|(key, count)| format!("{},{count}\n", key.as_ref())).collect();
        self.put(shard, "--format csv -f key --weight n", format!("key,n\n{rows}"));
    }

    pub fn stop_shard(&mut self, at: usize) {
        self.shards[at].process.signal("TERM");
        eventually(|| self.shards[at].process.has_ended());
    }

    /// Kills the shard if it runs, and starts it again at the same address.
    pub fn restart_shard(&mut self, at: usize) {
        self.shards[at].process.kill();
        let args = format!("shard --data {at} {}", self.shard_flags);
        self.shards[at] = self.sandbox.server_at(&args, &self.shards[at].address());
    }

    pub fn restart_coordinator(&mut self) {
        self.coordinator.process.kill();
        self.coordinator =
            self.sandbox.server_at(&coordinator_of(&self.shards), &self.coordinator.address());
    }
}

pub fn coordinator_of<'a>(shards: impl IntoIterator<Item = &'a Server>) -> String {
    shards
        .into_iter()
        .fold("coordinator".into(), |args, shard| format!("{args} --shard {}", shard.url))
}

/// The keys and counts of an answer in JSON.
pub fn buckets(answer: &Value) -> Vec<(&str, u64)> {
    let buckets = answer["buckets"].as_array().unwrap().iter();
    buckets.map(|it| (it["key"].as_str().unwrap(), it["doc_count"].as_u64().unwrap())).collect()
}

pub fn true_top(truth: &Truth, k: usize) -> Vec<(&str, u64)> {
    let mut ranked: Vec<_> = truth.iter().map(|(key, &count)| (key.as_str(), count)).collect();
    ranked.sort_by_key(|&(key, count)| (std::cmp::Reverse(count), key));
    ranked.truncate(k);
    ranked
}

pub fn tally<K: Into<String>>(keys: impl IntoIterator<Item = K>) -> Truth {
    let mut truth = Truth::new();
    keys.into_iter().for_each(|key| *truth.entry(key.into()).or_default() += 1);
    truth
}

/// Lines of a skewed distribution with a long tail.
pub fn zipf_lines(seed: u64, lines: usize, keys: u32) -> String {
    let (mut random, zipf) =
        (StdRng::seed_from_u64(seed), rand_distr::Zipf::new(keys.into(), 0.9).unwrap());
    (0..lines)
        .map(|_| format!("/some/long/path/to/page/{}\n", f64::round(zipf.sample(&mut random))))
        .collect()
}

/// Waits for something that must come about; the limit only keeps a failure from hanging.
#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came about");
        std::thread::sleep(Duration::from_millis(30));
    }
}

pub fn test_data(name: &str) -> String {
    let folder = std::env::var("SHARDTOP_TEST_DATA")
        .expect("SHARDTOP_TEST_DATA names the folder of real inputs");
    Path::new(&folder).join(name).canonicalize().unwrap().display().to_string().replace(' ', "␣")
}
