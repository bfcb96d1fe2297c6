//! Keys stay text wherever they go.

use std::io::Read;
use std::process::Command;

use serde_json::json;

use crate::harness::*;

const HOSTILE: [&str; 8] =
    ["\x1b[2J", "<script>", "=1+1", "@cmd", "a\tb", "a\nb", "a\0\\b", "\u{9b}\u{202e}"];

fn hostile_file() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", HOSTILE.map(|key| json!({"k": key}).to_string()).join("\n"));
    sandbox
}

/// What the command shows on a terminal, which `script` provides.
pub fn on_terminal(sandbox: &Sandbox, args: &str) -> String {
    let mut script = Command::new("script");
    script
        .args(["-qec", &format!("{BINARY} {args}"), "/dev/null"])
        .current_dir(sandbox.path(""))
        .env("NO_COLOR", "1");
    String::from_utf8(script.output().unwrap().stdout).unwrap().replace("\r\n", "\n")
}

#[test]
fn controls_are_escaped_in_a_pipe_and_json_keeps_the_keys() {
    let sandbox = hostile_file();
    let expected = [
        "\\x1b[2J",
        "<script>",
        "=1+1",
        "@cmd",
        "a\\x00\\\\b",
        "a\\tb",
        "a\\nb",
        "\\u{9b}\\u{202e}",
    ];
    assert_eq!(
        sandbox.run("top -f k in.jsonl").ok(),
        expected.map(|key| format!("1\t{key}\n")).concat()
    );
    let text = sandbox.run("top -f k in.jsonl --json").ok();
    assert!(text.trim_end().chars().all(|it| it.is_ascii() && !it.is_control()));
    assert_eq!(buckets(&serde_json::from_str(&text).unwrap()), true_top(&tally(HOSTILE), 10));
}

#[test]
fn a_csv_cell_cannot_run_as_a_formula() {
    let sandbox = hostile_file();
    for command in ["top", "export"] {
        let csv = sandbox.run(&format!("{command} -f k in.jsonl --csv")).ok();
        assert!(
            csv.starts_with("doc_count,key\n")
                && csv.contains("\n1,'=1+1\n1,'@cmd\n")
                && csv.contains("\"a\nb\""),
            "{csv}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_bars_the_verdict_and_no_controls() {
    let sandbox = hostile_file();
    for flags in ["", "--csv"] {
        let shown = on_terminal(&sandbox, &format!("top -f k in.jsonl {flags}"));
        assert!(
            shown.contains("\\x1b[2J") && shown.chars().all(|it| it == '\n' || !it.is_control()),
            "{shown:?}"
        );
    }
    sandbox.write(
        "in.csv",
        "t,k\n2024-01-01 00:00,a\n2024-01-01 23:00,a\n2024-01-01 23:30,a\n2024-01-01 12:00,b\n",
    );
    let shown = on_terminal(&sandbox, "top -f k --time t --from 2024-01-01 --to 2024-01-02 in.csv");
    let row = format!("    3  75.0%  {}  ▄{}█  a\n", "█".repeat(20), " ".repeat(22));
    assert!(shown.contains(&row) && shown.contains("exact · total 4"), "{shown}");
}

#[test]
fn a_reader_that_leaves_early_ends_the_command_quietly() {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", zipf_lines(1, 100_000, 1_000_000));
    for args in ["top -k 50000 in.txt", "export in.txt"] {
        let mut child = sandbox.command(args).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let outcome = Outcome::of(child);
        assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
    }
}

#[test]
fn help_has_examples_and_completions_have_the_flags() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run("top --help").ok().contains("Examples:"));
    assert!(sandbox.run("completions bash").ok().contains("--one-round"));
}
