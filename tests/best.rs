//! The best records by a score.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn ties_go_the_same_way_however_the_records_are_split() {
    let (mut cluster, mut random) = (Cluster::new(3), StdRng::seed_from_u64(1));
    let row = |id: u32| (random.random_range(-5..5), format!("r{:04}", id % 2500), id % 2);
    let mut rows: Vec<(i32, String, u32)> = (0..3000).map(row).collect();
    let csv = |rows: &[(i32, String, u32)]| {
        rows.iter().fold("id,n,host\n".to_owned(), |text, (n, id, host)| {
            text + &format!("{id},{n},{host}\n")
        })
    };
    rows.chunks(1000).enumerate().for_each(|(shard, part)| {
        cluster.put(shard, "--format csv --records --label host", csv(part))
    });
    cluster.sandbox.write("in.csv", csv(&rows));
    cluster.stop_shard(0);
    (0..2).for_each(|shard| cluster.restart_shard(shard));
    rows.retain(|row| row.2 == 1);
    for (flag, sign) in [("", -1), ("--lowest", 1)] {
        rows.sort_by_key(|(n, id, _)| (sign * n, id.clone()));
        let hit = |(n, id, _): &(i32, String, u32)| json!({"score": f64::from(*n), "record": {"id": id, "n": n.to_string(), "host": "1"}});
        for subject in ["-s s", "in.csv"] {
            let answer = cluster
                .run(&format!("best --score n {flag} -k 200 --where host=1 --json {subject}"))
                .json();
            assert_eq!(answer["hits"], Value::from_iter(rows[..200].iter().map(hit)));
        }
    }
    cluster.run("best -s s --score m").fails(2, &["no field \"m\"", "\"host\""]);
    cluster.run("top -s s").fails(2, &["holds records"]);
    cluster.run("ingest -s s in.csv").fails(2, &["--records"]);
}

#[test]
fn scores_and_places_that_make_no_sense_are_named() {
    let cluster = Cluster::new(1);
    for (stream, (row, flags, cause)) in [
        ("NaN,0,0", "--score n", "\"NaN\" is not a finite number"),
        ("high,0,0", "--score n", "\"high\" is not a finite number"),
        ("1,91,0", "--near 0,0", "no place on Earth"),
    ]
    .into_iter()
    .enumerate()
    {
        cluster
            .sandbox
            .write("in.csv", format!("n;Lat;LNG\n2,5;0;1\n;;\n;5;\n{}\n", row.replace(',', ";")));
        cluster.run(&format!("ingest -s {stream} --records in.csv")).ok();
        for subject in ["in.csv".into(), format!("-s {stream}")] {
            cluster.run(&format!("best {flags} {subject}")).fails(2, &[cause]);
            let skipping = cluster.run(&format!("best {flags} {subject} --skip-bad"));
            assert!(
                skipping.stderr.contains("1 record had no score")
                    && skipping.stderr.contains("skipped 1"),
                "{skipping:?}"
            );
            assert!(skipping.ok().starts_with(if stream < 2 { "2.5\t{" } else { "111.2\t{" }));
        }
    }
    cluster.run("best --near -95,0 in.csv").fails(2, &["no place on Earth"]);
}
