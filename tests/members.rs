//! Shards that are down, doubled, left out, emptied or added.

use serde_json::json;

use crate::harness::*;

fn filled() -> Cluster {
    let cluster = Cluster::new(3);
    cluster.put_counts(0, [("A", 100)]);
    cluster.put_counts(1, [("B", 5)]);
    cluster.put_counts(2, [("B", 2)]);
    cluster
}

#[test]
fn a_shard_that_is_down_fails_the_query_by_name_unless_a_partial_answer_will_do() {
    for signal in ["KILL", "STOP"] {
        let cluster = filled();
        cluster.shards[0].process.signal(signal);
        cluster.run("top -s s --timeout 2s").fails(1, &[&cluster.shards[0].url]);
        let partial = cluster
            .run("top -s s --allow-partial --json --timeout 3s")
            .fails(3, &["partial", &cluster.shards[0].url]);
        let answer: serde_json::Value = serde_json::from_str(&partial.stdout).unwrap();
        let bucket = json!({"key": "B", "doc_count": 7, "doc_count_error_upper_bound": null, "upper_bound": null, "certain": false});
        assert_eq!(
            (&answer["buckets"], &answer["exact"], &answer["omitted_upper_bound"]),
            (&json!([bucket]), &json!(false), &json!(null))
        );
        assert_eq!(answer["shards"]["failed"][0]["shard"], cluster.shards[0].url);
    }
}

#[test]
fn new_batches_go_to_the_shards_that_are_up() {
    let mut cluster = filled();
    cluster.shards[0].process.kill();
    cluster.restart_coordinator();
    cluster.sandbox.write("in.csv", "key,n\nB,1\n");
    (0..4).for_each(|_| _ = cluster.run("ingest -s s -f key --weight n in.csv").ok());
    cluster.run("ingest -s s -f key --weight n --job j in.csv").fails(1, &[&cluster.shards[0].url]);
    cluster.run("stream delete s").fails(1, &["needs every shard"]);
    assert!(cluster.run("status").fails(1, &[]).stdout.contains("down"));
    cluster.restart_shard(0);
    assert_eq!(cluster.run("top -s s").ok(), "100\tA\n11\tB\n");
}

#[test]
fn a_list_of_shards_that_would_give_wrong_counts_is_refused() {
    let (cluster, stranger) = (filled(), Cluster::new(1));
    let [a, b, c] = &cluster.shards[..] else { panic!() };
    for (args, cause) in [
        (format!("{} --shard {}", coordinator_of([a, b, c]), a.address()), "same shard"),
        (coordinator_of([b, c]), &*format!("joined as {}, is missing", a.url)),
        (coordinator_of([a, b, c, &stranger.shards[0]]), "different clusters"),
    ] {
        let coordinator = cluster.sandbox.server(&args);
        for question in ["top -s s", "top -s s --allow-partial", "status"] {
            cluster
                .sandbox
                .run(&format!("{question} --server {}", coordinator.url))
                .fails(1, &[cause]);
        }
    }
    cluster.sandbox.run(&format!("top -s s --server {}", b.url)).fails(1, &["only a part"]);
}

#[test]
fn a_shard_that_comes_back_empty_is_refused_until_the_loss_is_accepted() {
    let mut cluster = filled();
    cluster.run("top -s s").ok();
    let id = cluster.run("status --json").json()["shards"][0]["id"].as_str().unwrap().to_owned();
    cluster.shards[0].process.kill();
    std::fs::rename(cluster.sandbox.path("0"), cluster.sandbox.path("old")).unwrap();
    cluster.restart_shard(0);
    cluster.run("top -s s").fails(1, &[&cluster.shards[0].url, &format!("forget-shard {id}")]);
    cluster.run(&format!("forget-shard {id}")).ok();
    assert_eq!(cluster.run("top -s s").ok(), "7\tB\n");

    cluster.shards.push(cluster.sandbox.server("shard --data old"));
    cluster.restart_coordinator();
    cluster.run("top -s s").fails(1, &["given up as lost"]);
}

#[test]
fn a_new_shard_is_given_the_settings_and_an_old_coordinator_stops_answering() {
    let mut cluster = filled();
    cluster.run("stream update s --retention 30d").ok();
    cluster.shards.push(cluster.sandbox.server("shard --data 3"));
    let grown = cluster.sandbox.server(&coordinator_of(&cluster.shards));
    let run = |args: &str| cluster.sandbox.run(&format!("{args} --server {}", grown.url));
    run("status").ok();
    cluster.put_counts(3, [("B", 100)]);
    assert_eq!(run("top -s s").ok(), "107\tB\n100\tA\n");
    cluster.run("top -s s").fails(1, &[&cluster.shards[3].url, "is missing"]);
}
