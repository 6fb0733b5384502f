//! Other people's load generators: how to call each, and how to read what it prints.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::exchange::BROWSER_FIELDS;
use crate::generator::Traffic;
use crate::report::Sample;
use crate::server::Server;
use crate::tls;

/// redis-benchmark runs for a count and not for a time. It does about this many writes a second.
const REDIS_WRITES_PER_SECOND: f64 = 80_000.0;

/// Long enough for all of h2load's connections to have shaken hands.
const H2LOAD_WARM_UP: Duration = Duration::from_millis(200);

const BROWSER: Tool = Tool::Wrk { fields: BROWSER_FIELDS, depth: 1 };

/// A load generator with its settings. Each runs on one thread.
#[derive(Clone, Copy)]
pub enum Tool {
    /// `depth` pipelined requests for `/`, with `Host` and `fields`.
    Wrk { fields: &'static [&'static str], depth: u32 },
    /// Requests for a file of `size` bytes in the server's scratch directory.
    WrkFile { size: usize },
    /// Requests for `/bytes/1048576`, which a server may take from `file.txt`.
    WrkMebibyte,
    /// Requests for `/bytes/{size}`.
    WrkBytes { size: usize },
    /// Our own client, for echoes too large for the generator.
    BulkEcho { size: usize },
    /// Our own client, with a full TLS handshake for each request.
    Handshakes,
    /// `streams` requests at a time on each connection.
    H2load { streams: u32, asking: Asking },
    /// SET and then as many GET, pipelined `depth` deep.
    RedisBenchmark { depth: u32 },
}

/// What h2load asks for.
#[derive(Clone, Copy)]
pub enum Asking {
    Hello,
    /// A thousand paths under `/users` in turn, with a browser's fields.
    Users,
    /// A response of 1 MiB.
    Download,
    /// A request of 1 MiB.
    Upload,
}

impl Tool {
    /// Loads `server` for about `duration`, and fails if any request does.
    pub fn run(self, server: &Server, connections: u32, duration: Duration) -> Result<Sample> {
        self.run_on("/", server, connections, duration)
    }

    fn run_on(self, path: &str, server: &Server, count: u32, duration: Duration) -> Result<Sample> {
        let scheme = if server.secure { "https" } else { "http" };
        let url = format!("{scheme}://{}{path}", server.address);
        let connections = format!("-c{count}");
        match self {
            Self::Wrk { fields, depth } => {
                let script = server.scratch.path().join("wrk.lua");
                fs::write(&script, include_str!("wrk.lua"))?;
                let mut wrk = command("wrk", duration);
                wrk.args(["-t1", &connections, &format!("-d{}", duration.as_secs_f64().ceil())]);
                wrk.args(fields.iter().flat_map(|field| ["-H", field]));
                wrk.arg("-s").arg(script).args([&url, "--", &depth.to_string()]);
                let mut sample = timed(server, || read_wrk(&output(&mut wrk)?))?;
                // wrk's correction for coordinated omission garbles the percentiles of a pipeline.
                if depth > 1 {
                    sample.traffic.latency = [None; 3];
                }
                Ok(sample)
            }
            Self::WrkFile { size } => {
                fs::write(server.scratch.path().join("file.txt"), vec![b'x'; size])?;
                BROWSER.run_on("/static/file.txt", server, count, duration)
            }
            Self::WrkMebibyte => {
                fs::write(server.scratch.path().join("file.txt"), vec![b'x'; 1 << 20])?;
                Self::WrkBytes { size: 1 << 20 }.run(server, count, duration)
            }
            Self::WrkBytes { size } => {
                BROWSER.run_on(&format!("/bytes/{size}"), server, count, duration)
            }
            Self::BulkEcho { size } => {
                timed(server, || crate::bulk::echo(server.address, count, size, duration))
            }
            Self::Handshakes => timed(server, || tls::handshakes(server, duration)),
            Self::H2load { streams, asking } => {
                let mut h2load = command("h2load", duration);
                h2load.args([connections, format!("-m{streams}")]);
                asking.add_arguments(&mut h2load, &url, server)?;
                run_h2load(h2load, server, duration)
            }
            Self::RedisBenchmark { depth } => {
                let each = (duration.as_secs_f64() * REDIS_WRITES_PER_SECOND / 2.0).ceil() as u64
                    * u64::from(depth);
                let mut redis = command("redis-benchmark", duration);
                let (host, port) = (server.address.ip(), server.address.port());
                let connections = &connections[2..];
                redis.args(
                    format!(
                        "-h {host} -p {port} -c {connections} -n {each} -P {depth} -t set,get --csv"
                    )
                    .split(' '),
                );
                timed(server, || {
                    let start = Instant::now();
                    let latency = read_redis_benchmark(&output(&mut redis)?)?;
                    Ok(Traffic { requests: 2 * each, elapsed: start.elapsed(), latency })
                })
            }
        }
    }
}

impl Asking {
    fn add_arguments(self, h2load: &mut Command, url: &str, server: &Server) -> Result<()> {
        match self {
            Self::Hello => h2load.arg(url),
            Self::Users => h2load
                .args(BROWSER_FIELDS.iter().flat_map(|field| ["-H", field]))
                .args((1..=1000).map(|user| format!("{url}users/{}", user * 7919))),
            Self::Download => h2load.arg(format!("{url}bytes/{}", 1 << 20)),
            Self::Upload => {
                let upload = server.scratch.path().join("upload");
                fs::write(&upload, vec![b'x'; 1 << 20])?;
                h2load.arg("-d").arg(upload).arg(url)
            }
        };
        Ok(())
    }
}

/// Charges the server for all of `load`, its connecting included.
fn timed(server: &Server, load: impl FnOnce() -> Result<Traffic>) -> Result<Sample> {
    let cpu_before = server.cpu_time()?;
    Ok(Sample { traffic: load()?, server_cpu: server.cpu_time()? - cpu_before })
}

/// Charges the server only for the time in which h2load counts, whose start and end it prints.
fn run_h2load(mut h2load: Command, server: &Server, duration: Duration) -> Result<Sample> {
    h2load.arg(format!("--warm-up-time={}ms", H2LOAD_WARM_UP.as_millis()));
    h2load.arg(format!("-D{}ms", duration.as_millis()));
    let mut child = h2load.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (mut printed, mut cpu_times) = (String::new(), Vec::new());
    for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
        let line = line?;
        if line.starts_with("Main benchmark duration is") {
            cpu_times.push(server.cpu_time_under_load()?);
        }
        printed.extend([&line, "\n"]);
    }
    succeeded(child.wait_with_output()?)?;
    let requests = read_h2load(&printed)?;
    let [start, end] = cpu_times[..] else { bail!("cannot read h2load's output: {printed}") };
    let traffic = Traffic { requests, elapsed: duration, latency: [None; 3] };
    Ok(Sample { traffic, server_cpu: end - start })
}

/// The tools can wait for ever on a server that has stopped answering, so they get a deadline.
fn command(program: &str, duration: Duration) -> Command {
    let mut command = Command::new("timeout");
    let seconds_max = 10 * duration.as_secs().max(1);
    command.args(["--foreground", "--verbose", &seconds_max.to_string(), program]);
    command
}

fn output(command: &mut Command) -> Result<String> {
    succeeded(command.output().context("cannot start timeout")?)
}

fn succeeded(output: Output) -> Result<String> {
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "the load ended with {}: {}", output.status, complaint.trim());
    Ok(String::from_utf8(output.stdout)?)
}

/// The whole numbers on the line that starts with `label`.
fn numbers_after(label: &str, output: &str) -> Vec<u64> {
    let line = output.lines().find_map(|line| line.strip_prefix(label)).unwrap_or_default();
    line.split(' ').flat_map(str::parse).collect()
}

fn read_wrk(output: &str) -> Result<Traffic> {
    let [errors, requests, elapsed, p50, p99, p999] = numbers_after("result", output)[..] else {
        bail!("cannot read wrk's output: {output}");
    };
    ensure!(errors == 0, "wrk saw {errors} errors in {requests} requests");
    let latency = [p50, p99, p999].map(|micros| Some(Duration::from_micros(micros)));
    Ok(Traffic { requests, elapsed: Duration::from_micros(elapsed), latency })
}

fn read_h2load(output: &str) -> Result<u64> {
    let [_total, _started, _done, succeeded, failed, ..] = numbers_after("requests:", output)[..]
    else {
        bail!("cannot read h2load's output: {output}");
    };
    ensure!(succeeded > 0, "h2load got no answer");
    ensure!(failed == 0, "h2load saw {failed} requests fail");
    Ok(succeeded)
}

/// The worse of SET's and GET's p50 and p99. There is no p99.9.
fn read_redis_benchmark(output: &str) -> Result<[Option<Duration>; 3]> {
    let mut worst = [None; 3];
    for test in ["\"SET\"", "\"GET\""] {
        let line = output.lines().find_map(|line| line.strip_prefix(test)).unwrap_or_default();
        let numbers: Vec<f64> = line.split('"').flat_map(str::parse).collect();
        let [_rate, _mean, _min, p50, _p95, p99, _max] = numbers[..] else {
            bail!("cannot read redis-benchmark's output: {output}");
        };
        for (worst, millis) in worst.iter_mut().zip([p50, p99]) {
            *worst = Some(Duration::from_secs_f64(millis / 1e3)).max(*worst);
        }
    }
    Ok(worst)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrk_result_is_read_and_any_error_fails_it() {
        let traffic = read_wrk("Requests/sec: 5\nresult 0 1000 500000 10 20 30\n").unwrap();
        assert_eq!(traffic.requests_per_second(), 2000.0);
        assert_eq!(traffic.latency[2], Some(Duration::from_micros(30)));
        assert!(read_wrk("result 1 1000 500000 10 20 30\n").is_err());
    }

    #[test]
    fn h2load_successes_are_counted_and_any_failure_fails_it() {
        let line =
            "requests: 90 total, 99 started, 90 done, 90 succeeded, 0 failed, 0 errored, 0 timeout";
        assert_eq!(read_h2load(line).unwrap(), 90);
        assert!(read_h2load(&line.replace("0 failed", "2 failed")).is_err());
    }

    #[test]
    fn redis_latency_is_the_worse_of_set_and_get() {
        let csv = r#""SET","9.5","1","1","250","1","500","1"
"GET","9.5","1","1","125","1","1000","1""#;
        let expected = [Some(Duration::from_millis(250)), Some(Duration::from_secs(1)), None];
        assert_eq!(read_redis_benchmark(csv).unwrap(), expected);
    }
}
