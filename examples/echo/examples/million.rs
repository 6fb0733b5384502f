//! The client behind `scripts/million`: `million SERVER COUNT` starts an echo server, holds
//! `COUNT` connections to it, has each exchange a message, and reports what that cost.

use std::error::Error;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Linux is slow to find a free port once half of them lead to one address.
const CONNECTIONS_PER_ADDRESS: usize = 10_000;
/// So many connections go to one address in a row, and so many messages are under way at once.
const BATCH_SIZE: usize = 200;
const PROBE_COUNT: u32 = 5000;
/// What the server's process may hold, for each connection of a million.
const BYTES_MAX: usize = 160;

fn main() -> Result<()> {
    let [_, program, count] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: million SERVER COUNT".into());
    };
    let count: usize = count.parse()?;
    let (server, addresses) = Server::start(program, count.div_ceil(CONNECTIONS_PER_ADDRESS))?;
    let probe = TcpStream::connect(addresses.first().ok_or("COUNT must be at least 1")?)?;
    let cost_alone = server.cpu_per_echo(&probe)?;
    let kernel_before = kernel_memory()?;

    let (mut streams, started) = (Vec::with_capacity(count), Instant::now());
    let batches = addresses.iter().cycle().flat_map(|address| [address; BATCH_SIZE]);
    for address in batches.take(count) {
        streams.push(TcpStream::connect(address)?);
        server.show_progress("connected", streams.len(), count, started)?;
    }
    let started = Instant::now();
    for (batch, first) in streams.chunks(BATCH_SIZE).zip((0..).step_by(BATCH_SIZE)) {
        batch.iter().zip(first..).try_for_each(|(stream, number)| send(stream, number))?;
        for (stream, number) in batch.iter().zip(first..) {
            expect(stream, number)?;
            server.show_progress("echoed", number + 1, count, started)?;
        }
    }

    // The server trims its pools after a quiet second or two.
    thread::sleep(Duration::from_secs(3));
    let (memory, kernel) = (server.memory()?, kernel_memory()?.saturating_sub(kernel_before));
    let cost_in_crowd = server.cpu_per_echo(&probe)?;
    println!("{count} connections are open, and each has had its message echoed");
    println!("the server's process: {}", describe(memory, count));
    println!("the kernel, for both ends: {}", describe(kernel, count));
    println!("server CPU for one echo: {cost_alone:.1?} alone, {cost_in_crowd:.1?} beside them");
    if memory > BYTES_MAX * count.max(1_000_000) {
        return Err(format!("that is over {BYTES_MAX} bytes for each connection").into());
    }
    Ok(())
}

/// An echo server, which is killed when this is dropped.
struct Server(Child);

impl Server {
    fn start(program: &str, address_count: usize) -> Result<(Self, Vec<SocketAddr>)> {
        let hosts =
            (0..address_count).map(|index| format!("127.0.{}.{}", index / 250, index % 250 + 1));
        let flags = hosts.map(|host| format!("--listen={host}:0"));
        let mut server = Self(Command::new(program).args(flags).stdout(Stdio::piped()).spawn()?);
        let mut lines = BufReader::new(server.0.stdout.as_mut().expect("it is piped")).lines();
        let mut addresses = Vec::new();
        while addresses.len() < address_count {
            let line = lines.next().ok_or("the server did not start")??;
            addresses.extend(line.split([' ', ',']).flat_map(str::parse::<SocketAddr>));
        }
        Ok((server, addresses))
    }

    fn show_progress(&self, what: &str, done: usize, count: usize, since: Instant) -> Result<()> {
        if done.is_multiple_of(count.div_ceil(50)) || done == count {
            let (seconds, megabytes) = (since.elapsed().as_secs(), self.memory()? / 1_000_000);
            println!("{done:>9} {what} after {seconds} s; the server holds {megabytes} MB");
        }
        Ok(())
    }

    fn memory(&self) -> Result<usize> {
        bytes_in(&format!("/proc/{}/smaps_rollup", self.0.id()), "Rss:")
    }

    /// Each echo takes a turn of the loop, so this grows if a turn looks at idle connections.
    fn cpu_per_echo(&self, stream: &TcpStream) -> Result<Duration> {
        let before = self.cpu_time()?;
        for number in 0..PROBE_COUNT as usize {
            send(stream, number)?;
            expect(stream, number)?;
        }
        Ok((self.cpu_time()? - before) / PROBE_COUNT)
    }

    fn cpu_time(&self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for thread in fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            let figures = fs::read_to_string(thread?.path().join("schedstat"))?;
            total += Duration::from_nanos(figures.split(' ').next().unwrap_or_default().parse()?);
        }
        Ok(total)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn send(mut stream: &TcpStream, number: usize) -> Result<()> {
    Ok(stream.write_all(&number.to_le_bytes())?)
}

fn expect(mut stream: &TcpStream, number: usize) -> Result<()> {
    let mut echo = [0; _];
    stream.read_exact(&mut echo)?;
    (usize::from_le_bytes(echo) == number).then_some(()).ok_or("the echo is wrong".into())
}

/// Sockets, their files and io_uring's requests all lie in the kernel's slabs.
fn kernel_memory() -> Result<usize> {
    bytes_in("/proc/meminfo", "Slab:")
}

fn bytes_in(path: &str, label: &str) -> Result<usize> {
    let text = fs::read_to_string(path)?;
    let figure = text.lines().find_map(|line| line.strip_prefix(label)).ok_or(label)?;
    Ok(figure.trim_end_matches("kB").trim().parse::<usize>()? * 1024)
}

fn describe(bytes: usize, count: usize) -> String {
    format!("{:.1} MB, or {} bytes for each", bytes as f64 / 1e6, bytes / count)
}
