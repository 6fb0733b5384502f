//! A server's process, and what it holds.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::exchange::NOISE;

pub struct Server {
    pub address: SocketAddr,
    /// Trusts the server's certificate, if it has one.
    pub tls: Option<TlsConnector>,
    process: Process,
    directory: TempDir,
}

struct Process(Child);

#[derive(Clone, Copy)]
pub struct Usage {
    /// Resident, and not from a file.
    pub memory_kib: u64,
    pub descriptors: usize,
    /// Counted apart, since a ring can hold a socket that has no descriptor.
    pub sockets: usize,
}

impl Server {
    pub fn start(program: &Path, flags: &[String], secure: bool) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let at = |name| directory.path().join(name);
        fs::write(at("noise"), &*NOISE)?;
        let mut command = Command::new(fs::canonicalize(program)?);
        command.current_dir(&directory).args(flags);
        command.args(["--listen", "127.0.0.1:0", "--workers", "2", "--root", "."]);
        let tls = secure.then(|| certify(&at("tls.pem"))).transpose()?;
        if secure {
            command.args(["--tls-cert", "tls.pem", "--tls-key", "tls.pem"]);
        }
        command.stdout(Stdio::piped()).stderr(fs::File::create(at("errors"))?);
        let mut process = Process(command.spawn()?);

        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().context("no output")?).read_line(&mut line)?;
        let address = line.strip_prefix("listening on ").and_then(|rest| rest.split(' ').next());
        let address = address.with_context(|| fs::read_to_string(at("errors")).unwrap_or_default());
        print!("{line}");
        Ok(Self { address: address?.parse()?, tls, process, directory })
    }

    pub fn usage(&self) -> Result<Usage> {
        let process = Path::new("/proc").join(self.process.0.id().to_string());
        let status = fs::read_to_string(process.join("status"))?;
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        let memory = memory.context("the server has ended")?.trim_end_matches("kB").trim();
        let port = format!(":{:04X}", self.address.port());
        // A socket that is closed, and only the kernel finishes, has no inode.
        let is_held = |row: &&str| {
            let columns: Vec<_> = row.split_whitespace().collect();
            columns[1].ends_with(&port) && columns[9] != "0"
        };
        Ok(Usage {
            memory_kib: memory.parse()?,
            descriptors: fs::read_dir(process.join("fd"))?.count(),
            sockets: fs::read_to_string(process.join("net/tcp"))?.lines().filter(is_held).count(),
        })
    }

    pub fn report(&self, when: &str) -> Result<Usage> {
        self.usage().inspect(|usage| println!("{self}: {usage} {when}"))
    }

    /// Drains it, and checks that nothing in it has panicked.
    pub fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM)?;
        let status = self.process.0.wait()?;
        let errors = fs::read_to_string(self.directory.path().join("errors"))?;
        ensure!(status.success() && !errors.contains("panicked"), "{self}: {status}\n{errors}");
        Ok(())
    }
}

/// Writes a certificate and its key to `path`.
#[expect(deprecated, reason = "only for its lack of post-quantum key exchange")]
fn certify(path: &Path) -> Result<TlsConnector> {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    fs::write(path, identity.cert.pem() + &identity.signing_key.serialize_pem())?;
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone())?;
    let config = ClientConfig::builder_with_provider(ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    Ok(Arc::new(config.with_no_client_auth()).into())
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both do nothing if it has been waited for.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.tls.is_some() { "TLS" } else { "cleartext" })
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { memory_kib, descriptors, sockets } = self;
        write!(f, "{memory_kib} KiB, {descriptors} descriptors and {sockets} sockets")
    }
}
