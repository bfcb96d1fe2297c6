//! The JSON API gives what gRPC gives.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::*;

/// HTTP/1.0 by hand, so that a test can send any header.
pub struct Http(String);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Http {
    pub fn to(server: &Server) -> Self {
        Self(server.address())
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "")
    }

    pub fn send(&self, method: &str, path: &str, headers: &[&str], body: &str) -> Reply {
        let own_host =
            (!headers.iter().any(|it| it.starts_with("Host"))).then(|| format!("Host: {}", self.0));
        let headers: String =
            own_host.as_deref().iter().chain(headers).map(|it| format!("{it}\r\n")).collect();
        let mut socket = TcpStream::connect(&self.0).unwrap();
        let request = format!(
            "{method} {path} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }
}

#[test]
fn every_question_has_the_answer_of_the_command_line() {
    let cluster = Cluster::new(2);
    let http = Http::to(&cluster.coordinator);
    let events = r#"{"key": "a", "weight": 30, "time": "2024-01-02", "labels": {"host": "x", "status": 200}}
        {"key": "b", "time": 1704067200}
        {"key": "b", "weight": 9.0, "time": "2024-01-01"}"#;
    assert_eq!(
        http.send("POST", "/v1/streams/s/events", &[], events).json(),
        json!({"weight": 40, "duplicate": false, "expired": 0})
    );
    http.send("POST", "/v1/streams/t/events", &[], "\u{feff}a\r\n\r\nc\r\na").json();
    cluster.sandbox.write("in.csv", "n,id\n1,x\n2,y\n");
    cluster.run("ingest -s r --records in.csv").ok();
    for (path, args) in [
        (
            "streams/s/top?k=1&with_distinct&where=status%3E%3D200",
            "top -s s -k 1 --with-distinct --where status>=200",
        ),
        ("streams/s/top?by=host&one_round=true", "top -s s --by host --one-round"),
        ("streams/t/count?key=a&key=c", "count -s t --key a --key c"),
        ("streams/s/count?keys=a&step=1d", "count -s s --key a --step 1d"),
        ("streams/t/contains?key=b", "contains -s t --key b"),
        ("streams/t/distinct", "distinct -s t"),
        (
            "streams/s/trending?from=2024-01-02&to=2024-01-03",
            "trending -s s --from 2024-01-02 --to 2024-01-03",
        ),
        ("streams/r/best?score=n&lowest=1", "best -s r --score n --lowest"),
        ("streams/t/export", "export -s t"),
        ("compare?a.stream=s&b.stream=t", "compare -s s -s t"),
        ("streams", "stream list"),
    ] {
        assert_eq!(
            http.get(&format!("/v1/{path}")).body,
            cluster.run(&format!("{args} --json")).ok(),
            "{path}"
        );
    }
    assert_eq!(cluster.run("top -s t").ok(), "2\ta\n1\tc\n");
    assert_eq!(http.send("PUT", "/v1/streams/u?retention=7d", &[], "").json()["retention"], "7d");
    assert_eq!(
        http.send("PATCH", "/v1/streams/u?keep_minutes=1h", &[], "").json()["retention"],
        "7d"
    );
    assert_eq!(http.send("DELETE", "/v1/streams/u", &[], "").json()["existed"], true);
    assert!(
        http.get("/metrics")
            .body
            .contains(&format!("shardtop_shard_up{{shard=\"{}\"}} 1", cluster.shards[0].url))
    );
    let schemas = &http.get("/openapi.json").json()["components"]["schemas"];
    assert_eq!(
        schemas["TopBucket"]["properties"]["certain"]["description"],
        "Whether the key is proven to be among the top k."
    );
}

#[test]
fn errors_have_the_cause_that_grpc_gives_and_the_fitting_status() {
    let mut cluster = Cluster::new(2);
    let http = Http::to(&cluster.coordinator);
    http.send("POST", "/v1/streams/s/events", &[], "a").json();
    for (body, status, cause) in [
        (
            "{\"key\": \"a\"}\n{\"key\": \"b\", \"weight\": -1}",
            400,
            "event 2: the weight \\\"-1\\\" is negative",
        ),
        ("{\"key\": \"a\", \"wieght\": 2}", 400, "unknown field `wieght`"),
        ("{\"key\": \"a\", \"weight\": 9223372036854775807}\n{\"key\": \"a\"}", 422, "2^63"),
        (&format!("a\n{}", "x".repeat(70_000)), 400, "line 2"),
    ] {
        let reply = http.send("POST", "/v1/streams/s/events", &[], body);
        assert!(reply.status == status && reply.body.contains(cause), "{reply:?}");
    }
    assert!(http.get("/v1/streams/s/top?size=3").body.contains("no parameter \\\"size\\\""));
    assert_eq!(
        (http.get("/v1/streams/s/top").json()["total"].clone(), http.get("/nothing").status),
        (json!(1), 404)
    );
    let same_cause = |cluster: &Cluster, path: &str, args: &str, status| {
        let reply = http.get(&format!("/v1/streams/{path}"));
        let cause = serde_json::from_str::<Value>(&reply.body).unwrap()["error"]
            .as_str()
            .unwrap()
            .to_owned();
        assert_eq!(
            (reply.status, format!("shardtop: error: {cause}\n")),
            (status, cluster.run(args).stderr)
        );
    };
    same_cause(&cluster, "s/top?k=0", "top -s s -k 0", 400);
    same_cause(&cluster, "..%2Fx/top", "top -s ../x", 400);
    same_cause(&cluster, "none/top", "top -s none", 404);
    cluster.shards[0].process.kill();
    http.get("/v1/status");
    same_cause(&cluster, "s/top", "top -s s", 503);
}

#[test]
fn a_retry_with_an_idempotency_key_counts_once_through_any_coordinator() {
    let cluster = Cluster::new(3);
    let other = cluster.sandbox.server(&coordinator_of(cluster.shards.iter().rev()));
    let lines = zipf_lines(1, 50_000, 10_000_000);
    for key in ["Idempotency-Key: one", "Idempotency-Key: two"] {
        for (server, is_repeat) in [(&cluster.coordinator, false), (&other, true)] {
            assert_eq!(
                Http::to(server).send("POST", "/v1/streams/s/events", &[key], &lines).json()["duplicate"],
                is_repeat
            );
        }
        assert_eq!(
            Http::to(&other).send("POST", "/v1/streams/s/events", &[key], "other").status,
            409
        );
    }
    assert_eq!(cluster.run("export -s s").counts(), tally(lines.lines().chain(lines.lines())));
}
