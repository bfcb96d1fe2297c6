//! `fixtures/format-1` is a shard that was killed, with every kind of stored state. It is never
//! written again: every later version must open it, and find these counts.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_folder_of_format_1_opens_whole() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&format!(
            "restore {}/tests/fixtures/format-1 --data d",
            env!("CARGO_MANIFEST_DIR").replace(' ', "␣")
        ))
        .ok();
    let server = sandbox.server("shard --data d");
    let run = |args: &str| sandbox.pipe(&format!("{args} --server {}", server.url), "a\nb\na\n");

    // A section with a head, several spans and sketches, and a key that is still in the log.
    assert_eq!(run("top -s large -k 2").ok(), "3\t7\n2\t8\n");
    assert_eq!(run("count -s large --key 139999 --key 140001").ok(), "1\t139999\n0\t140001\n");
    assert_eq!(run("export -s large").counts().len(), 140_000);
    let in_memory = |args: &str| {
        sandbox
            .pipe(
                args,
                (1..=140_000).chain([7, 7, 8]).map(|key| format!("{key}\n")).collect::<String>(),
            )
            .ok()
    };
    assert_eq!(run("distinct -s large").ok(), in_memory("distinct"));
    assert!(
        run("count -s large --key 7 --approx --json").json()["buckets"][0]["upper_bound"].as_u64()
            >= Some(3)
    );

    // Six label sets, by the minute, with their sums over labels and over time.
    assert_eq!(run("top -s timed").ok(), "216\tk\n");
    assert_eq!(
        run("top -s timed --where host=3 --from 2024-01-02T00:01 --to 2024-01-04").ok(),
        "11\tk\n"
    );
    assert_eq!(run("top -s timed --json").json()["missing"], 1);
    assert_eq!(run("top -s compound --json").json()["buckets"][0]["key_parts"], json!(["k", "1"]));

    assert_eq!(run("best -s records --score n -k 1").ok(), "2\t{\"n\":2}\n");
    let bounded = run("top -s bounded -k 1 --json").json();
    assert_eq!(
        (buckets(&bounded), &bounded["total"], &bounded["omitted_upper_bound"]),
        (vec![("hot", 49)], &json!(150), &json!(1))
    );
    assert!(run("ingest -s jobs --job done").ok().starts_with("added 0"));
    assert_eq!(run("top -s jobs").ok(), "2\ta\n1\tb\n");
    assert_eq!(run("stream list --json").json()["streams"][2]["retention"], "36500d");
    run("top -s deleted").fails(2, &["no stream"]);
}
