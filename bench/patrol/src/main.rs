//! Prints the instructions a resume and the frame size of each kind of guard,
//! then the time to compile a body with 50 waits. Needs valgrind.
//!
//! `patrol KIND TICKS` runs one kind, which suits a profiler.

mod compile;
mod guards;

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::guards::{GUARDS, Outcome, by_async, by_hand, by_macro};

type Run = fn(u32) -> Outcome;

const KINDS: [(&str, Run); 3] =
    [("hand-written", by_hand::run), ("coro", by_macro::run), ("async", by_async::run)];
const TICKS: u32 = 200;

fn main() -> Result<()> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => report(),
        [kind, ticks] if let Some((_, run)) = KINDS.iter().find(|(name, _)| name == kind) => {
            println!("{:?}", run(ticks.parse().context("TICKS is a count")?));
            Ok(())
        }
        _ => bail!("usage: patrol [hand-written|coro|async TICKS]"),
    }
}

fn report() -> Result<()> {
    ensure!(!cfg!(debug_assertions), "measure a release build: add `--release`");
    println!("| Guard | Instructions a resume | Frame, bytes |\n|---|---:|---:|");
    for (kind, run) in KINDS {
        // A run of no ticks costs the same to set up.
        let resuming = instructions(kind, TICKS)? - instructions(kind, 0)?;
        let each = resuming as f64 / (GUARDS as f64 * f64::from(TICKS));
        println!("| {kind} | {each:.1} | {} |", run(0).frame_size);
    }
    compile::report()
}

fn instructions(kind: &str, ticks: u32) -> Result<u64> {
    let profile = tempfile::NamedTempFile::new()?;
    let output = Command::new("valgrind")
        .arg("--tool=callgrind")
        .arg(format!("--callgrind-out-file={}", profile.path().display()))
        .arg(env::current_exe()?)
        .args([kind, &ticks.to_string()])
        .output()
        .context("cannot run valgrind; is it installed?")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let profile = fs::read_to_string(profile.path())?;
    let total = profile.lines().find_map(|line| line.strip_prefix("summary: "));
    Ok(total.context("callgrind wrote no summary")?.trim().parse()?)
}
