//! A contender's running process: starting it, reading its CPU time and memory, and ending it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use core_affinity::CoreId;
use tempfile::TempDir;

use crate::contenders::Contender;
use crate::generator::dial_udp;
use crate::os;

const START_TIME_MAX: Duration = Duration::from_secs(20);
/// Long enough for a server to finish its last turn and sleep, which makes its CPU clock exact.
const SETTLING_TIME: Duration = Duration::from_millis(5);

/// Where servers are found and where they run.
#[derive(Clone)]
pub struct Site {
    /// The directory of Anser's example servers.
    pub ours: PathBuf,
    /// The directory of the peers.
    pub peers: PathBuf,
    pub cores: Vec<CoreId>,
}

/// A server that accepts connections until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    /// A directory for the server's and its clients' files.
    pub scratch: TempDir,
    /// Whether it was given a certificate, and so speaks TLS.
    pub secure: bool,
    child: Child,
    /// The echo server behind a proxy. It shares the core, but its CPU time is not counted.
    _upstream: Option<Box<Server>>,
}

impl Server {
    /// Starts `contender` on a free loopback port, and waits until it accepts. It may be told
    /// how many `connections` to expect.
    pub fn start(contender: &Contender, site: &Site, connections: u32) -> Result<Self> {
        let is_proxy =
            [&contender.command, &contender.config].iter().any(|it| it.contains("{upstream}"));
        let upstream = is_proxy.then(|| Self::start(&Contender::upstream(), site, connections));
        let upstream = upstream.transpose()?.map(Box::new);
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let scratch = TempDir::new()?;
        let config = scratch.path().join("config");
        let values = [
            ("{addr}", address.to_string()),
            ("{upstream}", upstream.as_ref().map(|it| it.address.to_string()).unwrap_or_default()),
            ("{port}", address.port().to_string()),
            ("{connections}", connections.to_string()),
            ("{bench}", std::env::current_exe()?.display().to_string()),
            ("{ours}", site.ours.display().to_string()),
            ("{peers}", site.peers.display().to_string()),
            ("{scratch}", scratch.path().display().to_string()),
            ("{keys}", scratch.path().display().to_string()),
            ("{config}", config.display().to_string()),
        ];
        let fill = |text: &str| {
            values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
        };
        let secure = contender.command.contains("{keys}") || contender.config.contains("{keys}");
        if secure {
            crate::tls::write_certificate(scratch.path())?;
        }
        fs::write(config, fill(&contender.config))?;

        let mut words = contender.command.split_whitespace().map(fill);
        let program = words.next().context("the command is empty")?;
        let log = File::create(scratch.path().join("log"))?;
        let child = os::confine(&mut Command::new(&program), site.cores.clone())
            .args(words)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {program}"))?;

        let mut server = Self { address, scratch, secure, child, _upstream: upstream };
        let started = Instant::now();
        while TcpStream::connect(address).is_err() && echo_datagram(address).is_err() {
            server.check_alive()?;
            ensure!(started.elapsed() < START_TIME_MAX, "{program} does not listen on {address}");
            sleep(Duration::from_millis(2));
        }
        Ok(server)
    }

    /// Fails with what the server printed if it has exited.
    pub fn check_alive(&mut self) -> Result<()> {
        if let Some(status) = self.child.try_wait()? {
            let log = fs::read_to_string(self.scratch.path().join("log"))?;
            bail!("the server ended with {status}: {}", log.trim());
        }
        Ok(())
    }

    /// The user and kernel time of all its threads and processes. Call it while there is no load.
    pub fn cpu_time(&self) -> Result<Duration> {
        sleep(SETTLING_TIME);
        self.cpu_time_under_load()
    }

    /// The same at once, which may be a tick of the scheduler behind.
    pub fn cpu_time_under_load(&self) -> Result<Duration> {
        family(self.child.id()).into_iter().map(|pid| Ok(os::cpu_time(pid)?)).sum()
    }

    /// The resident bytes of all its processes.
    pub fn memory(&self) -> Result<u64> {
        let resident = |pid| {
            // Unlike the counters in `status`, this walks the page tables and is exact.
            let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
            let line = rollup
                .lines()
                .find_map(|line| line.strip_prefix("Rss:"))
                .context("smaps_rollup has no Rss")?;
            Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
        };
        family(self.child.id()).into_iter().map(resident).sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Once the child is reaped, its id may belong to someone else.
        if let Ok(None) = self.child.try_wait() {
            family(self.child.id()).into_iter().for_each(os::kill);
            let _ = self.child.wait();
        }
    }
}

fn echo_datagram(server: SocketAddr) -> Result<usize> {
    let socket = dial_udp(server)?;
    socket.set_read_timeout(Some(Duration::from_millis(100)))?;
    socket.send(b"?")?;
    Ok(socket.recv(&mut [0])?)
}

/// A process and its descendants.
fn family(pid: u32) -> Vec<u32> {
    let mut pids = vec![pid];
    for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        pids.extend(children.split_whitespace().flat_map(str::parse).flat_map(family));
    }
    pids
}
