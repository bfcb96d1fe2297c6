//! Tokens, TLS, and pages from other origins.

use shardtop_proto::transport::{Credentials, remote};
use tonic::Code;
use tower::ServiceExt;

use crate::harness::*;
use crate::http::Http;

const TLS: &str = "--tls-cert keys/cert.pem --tls-key keys/key.pem";
const TOKENS: &str = "--read-token reader-secret --write-token writer-secret";

#[test]
fn listening_beyond_loopback_needs_a_token() {
    let sandbox = Sandbox::new();
    for command in ["serve", "shard --data d", "coordinator --shard 127.0.0.1:1"] {
        sandbox
            .run(&format!("{command} --listen 0.0.0.0:0"))
            .fails(2, &["--write-token", "--allow-anonymous"]);
    }
    sandbox.run("serve --read-token same --write-token same").fails(2, &["the same"]);
    sandbox.write("empty", "\n");
    sandbox.run("serve --write-token-file empty").fails(2, &["not empty"]);
    assert!(!sandbox.path("shardtop-data").exists());
}

/// Every call that the `.proto` files have is tried, so that a new one cannot be forgotten.
#[tokio::test]
async fn no_call_works_without_a_token_and_a_read_token_changes_nothing() {
    const WRITES: [&str; 9] = [
        "Write",
        "Prepare",
        "CreateStream",
        "UpdateStream",
        "DeleteStream",
        "ForgetShard",
        "Backup",
        "Apply",
        "Outcome",
    ];
    let sandbox = Sandbox::new();
    let shard = sandbox.server(&format!("shard --data d {TOKENS}"));
    let coordinator = sandbox.server(&format!("{} {TOKENS}", coordinator_of([&shard])));
    let methods: Vec<_> = shardtop_proto::descriptor_pool()
        .services()
        .flat_map(|it| Vec::from_iter(it.methods()))
        .collect();
    assert!(methods.len() > 20);
    for (server, method) in [&shard, &coordinator]
        .into_iter()
        .flat_map(|server| methods.iter().map(move |it| (server, it)))
    {
        for token in [
            None,
            Some("wrong"),
            Some("writer-secre"),
            Some("reader-secret"),
            Some("writer-secret"),
        ] {
            let transport = remote(
                &server.url,
                &Credentials { token: token.map(String::from), authority: None },
            )
            .unwrap();
            let call = axum::http::Request::post(format!(
                "/{}/{}",
                method.parent_service().full_name(),
                method.name()
            ));
            let empty_message = tonic::body::Body::new(axum::body::Body::from(vec![0; 5]));
            let response = transport.oneshot(
                call.header("content-type", "application/grpc").body(empty_message).unwrap(),
            );
            let code = tonic::Status::from_header_map(response.await.unwrap().headers())
                .map_or(Code::Ok, |it| it.code());
            let refusal = match token {
                Some("writer-secret") => None,
                Some("reader-secret") => {
                    WRITES.contains(&method.name()).then_some(Code::PermissionDenied)
                }
                _ => Some(Code::Unauthenticated),
            };
            assert_eq!(
                Some(code)
                    .filter(|it| matches!(it, Code::Unauthenticated | Code::PermissionDenied)),
                refusal,
                "{method:?} {token:?}"
            );
        }
    }
    for http in [&shard, &coordinator].map(Http::to) {
        for path in
            ["/metrics", "/v1/status", "/v1/streams", "/v1/streams/s/top", "/v1/streams/s/export"]
        {
            assert_eq!(http.get(path).status, 401, "{path}");
        }
        for (method, path) in [
            ("POST", "/v1/streams/s/events"),
            ("PUT", "/v1/streams/s"),
            ("DELETE", "/v1/streams/s"),
        ] {
            assert_eq!(
                http.send(method, path, &["Authorization: Bearer reader-secret"], "").status,
                403
            );
        }
        assert_eq!(
            http.send("GET", "/v1/streams", &["Authorization: bearer reader-secret"], "").json()["streams"],
            serde_json::json!([])
        );
    }
}

#[test]
fn a_cluster_works_over_tls_and_logs_one_trace_id_and_no_token() {
    let sandbox = Sandbox::new();
    sandbox.run("secrets keys").ok();
    sandbox.run("secrets other").ok();
    let start = |args: &str| {
        let mut command =
            sandbox.command(&format!("{args} --log-json {TOKENS} --listen 127.0.0.1:0"));
        command.env("SHARDTOP_LOG", "trace");
        Server::start(command)
    };
    let shard = start(&format!("shard --data d {TLS}"));
    let secure = start(&format!("coordinator --shard {} --tls-ca keys/cert.pem {TLS}", shard.url));
    let run = |args: &str| sandbox.pipe(&format!("{args} --server {}", secure.url), "a\n");
    run("ingest -s s --tls-ca keys/cert.pem --token writer-secret").ok();
    assert_eq!(run("top -s s --tls-ca keys/cert.pem --token reader-secret").ok(), "1\ta\n");
    run("top -s s --tls-ca keys/cert.pem").fails(1, &["token is missing"]);
    run("top -s s --tls-ca other/cert.pem --token reader-secret").fails(1, &["certificate"]);

    let plain = start(&format!("coordinator --shard {} --tls-ca keys/cert.pem", shard.url));
    let headers = ["Authorization: Bearer reader-secret", "X-Trace-Id: follow-me"];
    assert!(
        Http::to(&plain)
            .send("GET", "/v1/streams/s/top", &headers, "")
            .head
            .contains("x-trace-id: follow-me")
    );
    for log in [&shard, &plain, &secure].map(Server::log) {
        assert!(!log.contains("-secret"));
    }
    for server in [&shard, &plain] {
        let has_the_id = |line: &str| {
            serde_json::from_str::<serde_json::Value>(line)
                .is_ok_and(|it| it["trace_id"] == "follow-me")
        };
        assert!(server.log().lines().any(has_the_id));
    }
}

#[test]
fn a_page_from_another_origin_can_neither_read_nor_write() {
    let sandbox = Sandbox::new();
    let server = sandbox.server("serve --allow-host top.test");
    let (http, own) = (Http::to(&server), format!("Origin: {}", server.url));
    for (headers, status) in [
        (&[own.as_str()][..], 200),
        (&["Host: localhost:1"], 200),
        (&["Host: top.test", "Origin: https://top.test"], 200),
        (&["Origin: http://other.test"], 403),
        (&["Origin: null"], 403),
        (&["Sec-Fetch-Site: cross-site"], 403),
        (&["Host: rebound.test"], 403),
        (&["Host: rebound.test", "Origin: http://rebound.test"], 403),
    ] {
        assert_eq!(
            http.send("POST", "/v1/streams/s/events", headers, "a").status,
            status,
            "{headers:?}"
        );
        assert_eq!(
            http.send("GET", "/v1/streams/s/top", headers, "").status,
            status,
            "{headers:?}"
        );
    }
    let as_grpc =
        ["Host: rebound.test", "Origin: http://rebound.test", "Content-Type: application/grpc"];
    assert!(
        http.send("POST", "/shardtop.v1.ShardTop/ListStreams", &as_grpc, "\0\0\0\0\0")
            .head
            .contains("grpc-status: 7")
    );
    assert_eq!(http.get("/v1/streams/s/top").json()["total"], 3);
    assert!(http.get("/").head.contains("default-src 'none'"));
}
