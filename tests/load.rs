//! Load, overload and the demo.

use crate::harness::*;
use crate::http::Http;

#[test]
fn the_excess_is_refused_and_nothing_acknowledged_is_lost() {
    let sandbox = Sandbox::new();
    let server = sandbox.server("serve --shards 2 --max-calls 1");
    let load = sandbox.spawn(&format!(
        "load -s s --duration 3s --rate 2000000 --batch 100 --clients 128 --json --server {}",
        server.url
    ));
    // While the server stands still, more calls pile up than it lets wait.
    eventually(|| Http::to(&server).get("/metrics").body.contains("Write"));
    server.process.signal("STOP");
    std::thread::sleep(std::time::Duration::from_millis(1200));
    server.process.signal("CONT");
    let report = load.finish().json();
    assert!(report["wrong"] == 0 && report["writes"]["refused"].as_u64() > Some(0), "{report}");
    let total =
        sandbox.run(&format!("top -s s --json --server {}", server.url)).json()["total"].as_u64();
    assert_eq!(total, report["writes"]["answered"].as_u64().map(|writes| writes * 100));
}

#[test]
fn load_fails_if_someone_else_changes_its_counts() {
    let cluster = Cluster::new(1);
    let load = cluster.spawn("load -s s --duration 2s");
    eventually(|| !cluster.run("top -s s").stdout.is_empty());
    cluster.put(0, "", "0\n");
    load.finish().fails(1, &["wrong"]);
}

#[test]
fn the_demo_has_a_rising_topic_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("demo --listen 127.0.0.1:0");
    command.env("TMPDIR", sandbox.path(""));
    let demo = Server::start(command);
    assert!(demo.log().contains(&format!("{}/?stream=searches", demo.url)));
    assert_eq!(
        buckets(&Http::to(&demo).get("/v1/streams/searches/trending?last=1h").json())[0].0,
        "solar eclipse"
    );
    demo.process.signal("INT");
    demo.process.finish().ok();
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 0);
}
