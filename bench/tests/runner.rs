//! Runs the benchmark small, so that the runner, the generator and the floor keep working together.

#[path = "../src/skip.rs"]
mod skip;

use std::process::Command;

/// Whether the run succeeded, and its standard output.
fn bench(workloads: &str, added: &[&str]) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_bench"))
        .args(workloads.split(' '))
        .args(["--contenders", "floor", "--rounds", "1", "--seconds", "0.02"])
        .args(added.iter().flat_map(|contender| ["--add", contender]))
        .output()
        .unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

/// The CPU per request in each of a contender's rows.
fn costs(tables: &str, name: &str) -> Vec<f64> {
    let rows =
        tables.lines().map(|line| line.split('|').map(str::trim).skip(1).collect::<Vec<_>>());
    rows.filter(|cells| cells.first() == Some(&name))
        .map(|cells| cells[1].parse().unwrap())
        .collect()
}

#[test]
fn floor_passes_the_generators_checks_and_is_charged_cpu_time() {
    if skip::lacks_uring() {
        return;
    }
    let (succeeded, tables) =
        bench("echo echo-half http http-pipelined app-json app-post ws ws-16k", &[]);
    assert!(succeeded, "{tables}");
    let costs = costs(&tables, "floor");
    assert!(costs.len() == 8 && costs.iter().all(|&cost| cost > 0.0), "{tables}");
}

#[test]
fn contenders_that_answer_wrongly_or_exit_are_reported_and_the_rest_are_measured() {
    if skip::lacks_uring() {
        return;
    }
    let added = ["wrong={bench} floor echo --listen {addr}", "gone=false"];
    let (succeeded, tables) = bench("http", &added);
    assert!(!succeeded);
    assert!(tables.contains("wrong failed: the server's response is malformed"), "{tables}");
    assert!(tables.contains("gone failed: the server ended with exit status: 1"), "{tables}");
    assert_eq!(costs(&tables, "floor").len(), 1);
}
