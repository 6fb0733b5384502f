//! Times a debug rebuild of a crate that holds one long body, with and without `#[coro]`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

const WAITS: usize = 50;
const ROUNDS: usize = 3;

pub fn report() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    // A fixed place keeps the dependencies built from one run to the next.
    let package = root.join("target/patrol-compile");
    fs::create_dir_all(&package)?;
    fs::copy(root.join("Cargo.lock"), package.join("Cargo.lock"))?;
    let manifest = r#"
        package = { name = "long", edition = "2024" }
        lib.path = "lib.rs"
        dependencies.anser-coro.path = "../../framework/coro"
        [workspace]
    "#;
    fs::write(package.join("Cargo.toml"), manifest)?;

    println!("\n| Body with {WAITS} waits | Debug build, seconds |\n|---|---:|");
    for (kind, attribute, driver) in [
        ("coro", "#[anser_coro::coro(yield = ())]", "long(1).count();"),
        ("async", "", "let _ = std::pin::pin!(long(1)).poll(cx);"),
    ] {
        let mut best = Duration::MAX;
        for _ in 0..ROUNDS {
            fs::write(package.join("lib.rs"), source(attribute, driver))?;
            best = best.min(build(&package)?);
        }
        println!("| {kind} | {:.2} |", best.as_secs_f64());
    }
    Ok(())
}

/// Each wait leaves a local in scope, which is the macro's costliest case.
fn source(attribute: &str, driver: &str) -> String {
    let waits: String = (0..WAITS)
        .map(|n| format!("let n{n} = child(total).await; if n{n} > {n} {{ total += n{n}; }}\n"))
        .collect();
    format!(
        "{attribute} async fn child(n: u32) -> u32 {{ n + 1 }}
         {attribute} async fn long(mut total: u32) {{ {waits} std::hint::black_box(total); }}
         pub fn drive(cx: &mut std::task::Context) {{ {driver} }}"
    )
}

fn build(package: &Path) -> Result<Duration> {
    let start = Instant::now();
    let output = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--target-dir", "target"])
        .env("CARGO_INCREMENTAL", "0")
        .current_dir(package)
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(start.elapsed())
}
