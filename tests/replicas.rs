//! Replicated clusters, with three real `nats-server` processes.

use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::harness::*;
use crate::http::Http;

const PARTITIONS: [&str; 2] = ["a", "b"];

struct Replicated {
    coordinators: Vec<Server>,
    /// Two for each partition.
    replicas: Vec<Server>,
    brokers: Vec<Process>,
    /// For clients, and for each other.
    broker_addresses: Vec<[SocketAddr; 2]>,
    sandbox: Sandbox,
}

impl Replicated {
    fn new(coordinator_flags: &str) -> Self {
        let free = |_| TcpListener::bind(free_address()).unwrap().local_addr().unwrap();
        let broker_addresses = (0..3).map(|_| [0; 2].map(free)).collect();
        let (coordinators, replicas, brokers) = Default::default();
        let mut cluster =
            Self { coordinators, replicas, brokers, broker_addresses, sandbox: Sandbox::new() };
        cluster.brokers = (0..3).map(|at| cluster.start_broker(at)).collect();
        cluster.replicas = (0..4).map(|at| cluster.start_replica(at, &free_address())).collect();
        let twins = PARTITIONS.iter().zip(cluster.replicas.chunks(2));
        let shards: String = twins
            .map(|(name, it)| format!(" --shard {name}={}+{}", it[0].url, it[1].url))
            .collect();
        let args = format!("coordinator {} {shards} {coordinator_flags}", cluster.nats());
        cluster.coordinators = (0..2).map(|_| cluster.sandbox.server(&args)).collect();
        eventually(|| cluster.run("stream create s").status == Some(0));
        cluster
    }

    fn start_broker(&self, at: usize) -> Process {
        let routes: Vec<_> =
            self.broker_addresses.iter().map(|it| format!("nats://{}", it[1])).collect();
        let [clients, peers] = self.broker_addresses[at];
        let args = format!(
            "-js -sd nats{at} -n n{at} -a {} -p {} --cluster_name c --cluster nats://{peers} --routes {}",
            clients.ip(),
            clients.port(),
            routes.join(",")
        );
        let mut command = Command::new("nats-server");
        command.args(args.split(' ')).current_dir(self.sandbox.path("")).stderr(Stdio::null());
        Process(Some(command.spawn().expect("nats-server is installed")))
    }

    fn nats(&self) -> String {
        self.broker_addresses.iter().map(|it| format!(" --nats nats://{}", it[0])).collect()
    }

    fn start_replica(&self, at: usize, address: &str) -> Server {
        self.sandbox.server_at(
            &format!("shard --data {at} --partition {} {}", PARTITIONS[at / 2], self.nats()),
            address,
        )
    }

    fn restart_replica(&mut self, at: usize) {
        self.replicas[at].process.kill();
        self.replicas[at] = self.start_replica(at, &self.replicas[at].address());
    }

    fn wipe_replica(&mut self, at: usize) {
        self.replicas[at].process.kill();
        std::fs::remove_dir_all(self.sandbox.path(&at.to_string())).unwrap();
    }

    fn with_server(&self, args: &str) -> String {
        format!("{args} --server {},{}", self.coordinators[0].url, self.coordinators[1].url)
    }

    fn run(&self, args: &str) -> Outcome {
        self.sandbox.run(&self.with_server(args))
    }

    fn replica_status(&self, at: usize) -> Value {
        Http::to(&self.coordinators[1]).get("/v1/status").json()["shards"][at].clone()
    }
}

#[test]
#[ignore = "needs nats-server"]
fn writes_and_exact_queries_outlast_a_broker_a_replica_and_a_coordinator() {
    for broker in 0..3 {
        let mut cluster = Replicated::new("");
        let load = cluster
            .sandbox
            .spawn(&cluster.with_server("load -s s --duration 4s --rate 50000 --json"));
        eventually(|| !cluster.run("top -s s").stdout.is_empty());
        let killed = std::time::Instant::now();
        cluster.brokers[broker].kill();
        cluster.replicas[broker].process.kill();
        cluster.coordinators[0].process.kill();
        eventually(|| cluster.run("top -s s --json").stdout.contains("\"exact\":true"));
        let questions_paused = killed.elapsed();
        let report = load.finish().json();
        println!(
            "broker {broker}: questions paused for {questions_paused:.1?}, the slowest write took {} ms",
            report["writes"]["max_ms"]
        );
        assert!(
            report["wrong"] == 0 && report["writes"]["answered"].as_u64() > Some(20),
            "{report}"
        );
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_wiped_replica_comes_back_the_same_and_refusals_reach_the_writer() {
    let mut cluster = Replicated::new("");
    // Batches of several messages each.
    let lines = zipf_lines(1, 400_000, 10_000_000);
    let truth = tally(lines.lines());
    cluster.sandbox.write("in.txt", &lines);
    cluster.run("ingest -s gone in.txt").ok();
    cluster.run("stream delete gone").ok();
    (0..2).for_each(|_| _ = cluster.run("ingest -s s --job j in.txt").ok());
    cluster.run("ingest -s s --words in.txt").fails(2, &["cannot take `--words`"]);
    let future = Http::to(&cluster.coordinators[0]).send(
        "POST",
        "/v1/streams/s/events",
        &[],
        r#"{"key": "a", "time": "2999-01-01"}"#,
    );
    assert!(future.status == 400 && future.body.contains("future"), "{future:?}");
    cluster
        .sandbox
        .run(&format!("ingest -s s in.txt --server {}", cluster.replicas[0].url))
        .fails(1, &["replica"]);

    for at in [0, 2] {
        cluster.wipe_replica(at);
        cluster.restart_replica(at);
        assert!(cluster.run("export -s s").counts() == truth);
        cluster.replicas[at + 1].process.kill();
        // Until it has caught up it may fail, but it must not be wrong.
        eventually(|| {
            Some(cluster.run("export -s s")).filter(|it| it.status == Some(0)).is_some_and(|it| {
                assert!(it.counts() == truth);
                true
            })
        });
        assert_eq!(cluster.replica_status(at)["lag"], 0);
    }
    cluster.run("top -s gone").fails(2, &["no stream"]);
    assert!(
        Http::to(&cluster.coordinators[0])
            .get("/metrics")
            .body
            .contains("shardtop_shard_lag_messages{")
    );
    cluster.sandbox.run("shard --data 1 --listen 127.0.0.1:0").fails(2, &["--partition a"]);
}

#[test]
#[ignore = "needs nats-server"]
fn the_log_is_trimmed_only_behind_every_replica_and_a_backup_bridges_the_gap() {
    let mut cluster = Replicated::new("--nats-keep 1MiB");
    cluster.replicas[0].process.kill();
    // Some thousands of messages in each partition.
    let load = "load -s s --rate 0 --batch 300 --clients 16 --query-rate 0 --duration 2s --json";
    let mut writes = 0;
    for stream in 0.. {
        writes += cluster.run(&load.replace("-s s", &format!("-s s{stream}"))).json()["writes"]["answered"].as_u64().unwrap();
        if writes > 5000 {
            break;
        }
    }
    std::thread::sleep(Duration::from_secs(3));
    cluster.restart_replica(0);
    eventually(|| cluster.replica_status(0)["total"] == cluster.replica_status(1)["total"]);

    std::thread::sleep(Duration::from_secs(5));
    cluster.wipe_replica(0);
    cluster.restart_replica(0);
    eventually(|| {
        cluster.replica_status(0)["error"]
            .as_str()
            .is_some_and(|it| it.contains("shardtop restore"))
    });
    cluster.wipe_replica(0);
    cluster.sandbox.run(&format!("backup copy --server {}", cluster.replicas[1].url)).ok();
    cluster.sandbox.run("restore copy --data 0").ok();
    let late = |key| {
        Http::to(&cluster.coordinators[0]).send("POST", "/v1/streams/s0/events", &[], key).json()
    };
    ["late", "later"].into_iter().for_each(|key| _ = late(key));
    let before = cluster.run("export -s s0").ok();
    cluster.restart_replica(0);
    cluster.replicas[1].process.kill();
    eventually(|| cluster.run("export -s s0").stdout == before);
}
