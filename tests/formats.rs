//! Files as people have them.

use std::io::Write;

use rand::prelude::*;
use serde_json::json;

use crate::harness::*;

/// The output for one file, with spaces for tabs and bars for line ends.
fn ask(name: &str, content: impl AsRef<[u8]>, args: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    let outcome = sandbox.run(&format!("{args} {name}"));
    Outcome { stdout: outcome.stdout.trim_end().replace('\t', " ").replace('\n', "|"), ..outcome }
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "when,city,sales\n2024-03-01T10:00:00Z,Zürich,1200\n2024-03-02T10:00:00Z,Oslo,7\n2024-03-25T10:00:00Z,Zürich,30\n2024-04-14T10:00:00Z,Oslo,1\n";
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    let times = |spell: [&str; 4]| {
        let dates = ["03-01", "03-02", "03-25", "04-14"].into_iter().zip(spell);
        dates.fold(clean.to_owned(), |text, (date, spelling)| {
            text.replace(&format!("2024-{date}T10:00:00Z"), spelling)
        })
    };
    let variants: Vec<Vec<u8>> = vec![
        clean.into(),
        format!("\u{feff}{clean}").into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        clean.trim_end().into(),
        clean.replace('\n', "\n\n,,\n").into(),
        clean.replace(',', "\t").into(),
        clean.replace(',', ", ").into(),
        clean.replace(',', ";").replace("1200", "1.200,00").replace(";7", ";7,0").into(),
        format!("sep=;\n{}", clean.replace(',', ";")).into(),
        format!("Sales, by city\ncity\n\n{clean}").into(),
        clean.replace("when,city,sales", "\"When\", CITY ,\" Sales\"").into(),
        clean.replace("Oslo,7\n", "Oslo,7,,\nwhen,city,sales\n").into(),
        times(["2024-03-01 10:00:00", "2024-03-02", "25/Mar/2024:10:00:00 +0000", "1713088800"])
            .into(),
        times(["1709287200000", "02.03.2024", "3/25/2024 10:00 AM", "2024/04/14"]).into(),
        [gzip(&clean.as_bytes()[..50]), gzip(&clean.as_bytes()[50..])].concat(),
        zstd::encode_all(clean.as_bytes(), 1).unwrap(),
    ];
    for variant in variants {
        let answer = ask(
            "in.csv",
            &variant,
            "top -f city --weight sales --time when --from 2024-03-01 --to 2024-04-01",
        );
        assert_eq!(answer.ok(), "1230 Zürich|7 Oslo", "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn what_is_ambiguous_or_unreadable_names_the_line_and_the_way_out() {
    let by_time = "top -f k --time v --from 2020-01-01";
    for (name, content, args, causes) in [
        ("a.csv", &b"k,v\na,03/04/2020\n"[..], by_time, &["a.csv, line 2", "--date-order"][..]),
        ("a.csv", b"k,v\na,\"1,234\"\n", "top -f k --weight v", &["line 2", "--decimal"]),
        (
            "a.csv",
            b"k,v\na,1\n\"b\nc\",2\nd,3,4\n",
            "top -f k",
            &["line 5", "3 cells", "--skip-bad"],
        ),
        (
            "a.csv",
            b"k,v\n\"a,1\nb,\"2\"\n",
            "top -f k",
            &["line 2", "closing quote", "--no-quotes"],
        ),
        ("a.csv", b"k,v\nOslo,1\n", "top -f Oslo", &["no field \"Oslo\"", "\"k\", \"v\""]),
        ("a.csv", b"k,v\na,1\nTotal,1\n\n", "top -f k", &["line 3", "--keep-totals"]),
        ("a.csv", b"k,k\na,b\n", "top -f k", &["both called"]),
        ("a.csv", b"k,v\na,1\n", "top -f k --last 1h", &["--time"]),
        ("a.txt", b"a\nZ\xfcrich\n", "top", &["a.txt, line 2", "--encoding"]),
        ("a.txt", b"\xff\xfea\0\n\0\0\xd8b\0", "top", &["line 2", "--encoding"]),
        ("a.txt", b"a\n", "top -f k", &["--format"]),
        ("a.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b", "top", &["cannot read a.gz"]),
        ("a.jsonl", b"{\"k\":1}\n{\"k\":2,\"v\":\n", "top -f k", &["line 2", "JSON"]),
        (
            "a.jsonl",
            b"{\"a\":{\"b\":1},\"c\":[2]}\n",
            "top -f a.x",
            &["no field \"a.x\"", "\"a.b\", \"c\""],
        ),
        ("a.log", b"something else\n", "top -f path", &["line 1", "log format"]),
        ("a.log", b"something else\n", "top -f page", &["no field \"page\"", "\"referrer\""]),
    ] {
        ask(name, content, args).fails(2, causes);
    }
    assert_eq!(
        ask("a.csv", "k,v\na,03/04/2020\n", &format!("{by_time} --to 2020-04-01 --date-order mdy"))
            .ok(),
        "1 a"
    );
    assert_eq!(ask("a.txt", b"Z\xfcrich\n", "top --encoding windows-1252").ok(), "1 Zürich");
}

#[test]
fn bad_records_can_be_skipped_and_missing_ones_are_counted() {
    let outcome = ask(
        "a.csv",
        b"k,n\na,1\nb,x\n\xff,1\n,5\nc,\nd\na,2\n",
        "top -f k --weight n --skip-bad --json",
    );
    assert!(outcome.stderr.contains("skipped 2 bad records, such as a.csv, line 3"), "{outcome:?}");
    let answer = outcome.json();
    assert_eq!((buckets(&answer), &answer["missing"]), (vec![("a", 3)], &json!(3)));
}

#[test]
fn json_paths_reach_into_objects_and_arrays() {
    let lines = r#"{"user": {"name": "a\u00e9", "tags": ["x", "y"]}, "items": [{"id": 1}, {"id": 2.50}], "n": 5}
        {"user.name": "aé", "user": {"tags": ["x", null]}, "items": [], "n": 50}
        {"user": null, "items": {"id": true}}"#;
    assert_eq!(ask("a.jsonl", lines, "top -f user.name").ok(), "2 aé");
    assert_eq!(ask("a.jsonl", lines, "top -f user.tags --weight n").ok(), "55 x|5 y");
    assert_eq!(ask("a.jsonl", lines, "top -f items.id").ok(), "1 1|1 2.50|1 true");
    assert_eq!(
        ask("a.jsonl", lines, "top -f user.tags --where n<10 --where user.name~é").ok(),
        "1 x|1 y"
    );
    let compound = ask("a.jsonl", lines, "top -f user.name -f user.tags --json").json();
    assert_eq!(
        (&compound["buckets"][0]["key_parts"], &compound["missing"]),
        (&json!(["aé", "x"]), &json!(1))
    );
}

#[test]
fn an_access_log_keeps_the_other_fields_of_a_malformed_request() {
    let log = concat!(
        "::1 - jo e [01/Jan/2024:00:00:00 +0100] \"GET /a?q=\\\"x\\\" HTTP/1.1\" 200 10 \"-\" \"A \\x22B\\x22\"\n",
        "10.0.0.1 - - [01/Jan/2024:00:00:00 +0000] \"POST /a HTTP/1.0\" 404 -\n",
        "site:80 10.0.0.1 - - [01/Jan/2024:00:00:01 +0000] \"\\x16\\x03\" 400 5 \"http://r/\" \"cut sho\n",
    );
    for (args, expected) in [
        ("-f client", "2 10.0.0.1|1 ::1"),
        ("-f user", "1 jo e"),
        ("-f url", "1 /a|1 /a?q=\"x\""),
        ("-f path", "2 /a"),
        ("-f method -f status", "1 GET 200|1 POST 404"),
        ("-f status --weight bytes", "10 200|5 400"),
        ("-f status --where time>2024-01-01T01:00 --tz +01:00", "1 400"),
        ("-f referrer", "1 http://r/"),
        ("-f agent", "1 A \"B\"|1 cut sho"),
        ("-f status --from 2024-01-01 --to 2024-01-01T00:00:01", "1 404"),
        ("--regex (GET|POST)␣ --where status>=400", "1 POST"),
    ] {
        assert_eq!(ask("access.log.1", log, &format!("top {args}")).ok(), expected, "{args}");
    }
}

#[test]
fn words_are_found_in_any_script() {
    for (text, expected) in [
        ("Don't stop—DON’T! 3.14", "2 don't|1 3.14|1 stop"),
        ("Cafe\u{301} CAFÉ\u{a0}«café»", "3 café"),
        ("我们喜欢北京。北京", "2 北京|1 喜欢|1 我们"),
        ("東京の天気、東京", "2 東京|1 の|1 天気"),
        ("ภาษาไทยภาษา", "2 ภาษา|1 ไทย"),
    ] {
        assert_eq!(ask("a.txt", text, "top --words").ok(), expected);
        assert_eq!(
            ask("a.jsonl", json!({"t": text}).to_string(), "top --words -f t").ok(),
            expected
        );
    }
}

#[test]
fn a_phrase_crosses_no_record_and_no_sentence() {
    let text = "War and peace. War and\npeace, war";
    assert_eq!(ask("a.txt", text, "top --ngrams 2").ok(), "2 war and|1 and peace|1 peace war");
    assert_eq!(
        ask("a.txt", text, "top --ngrams 1..3 --stop-words en").ok(),
        "1 3 war|1 2 peace|2 1 peace war|3 1 war and peace"
    );
    let sandbox = Sandbox::new();
    sandbox.write("stop.txt", "\u{feff}# mine\r\nWAR\r\nand\r\n");
    assert_eq!(sandbox.pipe("top --words --stop-words stop.txt", text).ok(), "2\tpeace\n");
}

#[test]
fn wherever_threads_cut_a_file_the_counts_are_the_same() {
    let sandbox = Sandbox::new();
    for seed in 0..6 {
        let mut random = StdRng::seed_from_u64(seed);
        let pieces = ["a", "é", "\n", "\r\n", "\"", ",", "\n\"x\",y\n", "\",\""];
        let mut cell = |most: usize| -> String {
            let length = if random.random_bool(0.0002) { most } else { random.random_range(1..4) };
            (0..length).map(|_| *pieces.choose(&mut random).unwrap()).collect::<String>() + "."
        };
        let rows: Vec<[String; 2]> = (0..60_000).map(|_| [cell(100_000), cell(4)]).collect();
        let mut writer = csv::Writer::from_path(sandbox.path("in.csv")).unwrap();
        writer
            .write_record(["other", "key"])
            .and_then(|()| rows.iter().try_for_each(|row| writer.write_record(row)))
            .unwrap();
        drop(writer);
        let answer = sandbox.run("top -k 5000 -f key --json in.csv").json();
        assert_eq!(
            buckets(&answer),
            true_top(&tally(rows.iter().map(|row| &row[1])), 5000),
            "seed {seed}"
        );
    }
}
