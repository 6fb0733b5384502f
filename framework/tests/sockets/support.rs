//! What the socket tests share.

use std::alloc::System;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use anser::{Conn, Driver, Server};
use rustix::process::{Pid, Signal};
use rustix::time::{ClockId, clock_gettime};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
pub static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Long enough for an emulated machine under load.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const CROWD_SIZE: usize = 300;
/// What one round trip allocates outside the loop.
pub const ALLOCATIONS: usize = 0;

/// Makes each function of a driver a test on io_uring and a test on epoll.
macro_rules! on_both_drivers {
    ($($name:ident),+ $(,)?) => {
        mod uring {
            $(#[test]
            fn $name() {
                if crate::support::has_uring() {
                    super::$name(anser::Driver::Uring);
                }
            })+
        }

        mod epoll {
            $(#[test]
            fn $name() {
                super::$name(anser::Driver::Epoll);
            })+
        }
    };
}

/// Whether io_uring works here. If not, this says that the test is skipped, or fails it in CI.
pub fn has_uring() -> bool {
    // Not on this thread, whose next blocking call the ring's teardown would interrupt.
    let probe = thread::spawn(|| anser::block_on_driver(Driver::Uring, async {}));
    let Err(cause) = probe.join().unwrap() else { return true };
    assert!(env::var_os("CI").is_none(), "CI may not skip tests: {cause}");
    #[expect(clippy::explicit_write, reason = "the harness would hide `eprintln!`")]
    writeln!(io::stderr(), "skipped {}: {cause}", test_name()).unwrap();
    false
}

fn test_name() -> String {
    thread::current().name().expect("the harness names a test's thread").to_owned()
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// One worker on a free port, still without a handler.
pub fn server(driver: Driver) -> Server {
    Server::bind("127.0.0.1:0").driver(driver).workers(1).pin(false)
}

pub fn another_port(server: Server) -> Server {
    server.listen("127.0.0.1:0")
}

pub async fn echo(conn: Conn) -> io::Result<()> {
    while conn.recv().at_rest().await? > 0 {
        conn.write(conn.take_input());
        conn.flush().await?;
    }
    Ok(())
}

/// Runs `test` on a loop on this thread.
pub fn run(driver: Driver, test: impl Future<Output = io::Result<()>> + 'static) {
    anser::block_on_driver(driver, test).unwrap().unwrap();
}

pub fn connect(address: SocketAddr) -> TcpStream {
    try_connect(address).unwrap()
}

pub fn try_connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    Ok(stream)
}

pub fn reset(stream: TcpStream) {
    socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
}

#[track_caller]
pub fn expect(mut stream: impl Read, expected: &[u8]) {
    let mut received = vec![0; expected.len()];
    stream.read_exact(&mut received).unwrap();
    assert!(received == expected, "received {}", received[..expected.len().min(80)].escape_ascii());
}

#[track_caller]
pub fn round_trip(mut stream: impl Read + Write, message: &[u8]) {
    stream.write_all(message).unwrap();
    expect(stream, message);
}

#[track_caller]
pub fn read_to_end(mut stream: impl Read) -> Vec<u8> {
    let mut received = Vec::new();
    stream.read_to_end(&mut received).unwrap();
    received
}

/// Whether nothing arrives for a while.
pub fn is_silent(stream: &TcpStream) -> bool {
    stream.set_read_timeout(Some(millis(200))).unwrap();
    let silent =
        stream.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    silent
}

/// `len` bytes of noise, at most 1 MiB, that differ with `seed`.
pub fn noise(seed: usize, len: usize) -> &'static [u8] {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut bytes = vec![0; 2 << 20];
        fastrand::Rng::with_seed(7).fill(&mut bytes);
        bytes
    });
    &NOISE[seed * 7919 % (1 << 20)..][..len]
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        thread::sleep(millis(5));
    }
}

/// Checks that this process comes to use next to no CPU.
#[track_caller]
pub fn assert_does_not_spin() {
    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    eventually("the process stops using CPU", || {
        let before = cpu();
        thread::sleep(millis(400));
        cpu() - before < millis(15)
    });
}

pub fn open_descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

pub fn heap_size() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated.saturating_sub(stats.bytes_deallocated)
}

const IN_CHILD: &str = "ANSER_TEST_CHILD";

/// The running test again, alone in a process of its own.
pub struct Twin {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Twin {
    /// Starts the twin; in the twin itself, this gives `None`.
    pub fn start() -> Option<Self> {
        if env::var_os(IN_CHILD).is_some() {
            return None;
        }
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([&test_name(), "--exact", "--nocapture"]).env(IN_CHILD, "1");
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Some(Self { output: BufReader::new(child.stdout.take().unwrap()), child })
    }

    /// Waits for a `listening on` line, and returns its address and the rest.
    pub fn listening(&mut self) -> (SocketAddr, String) {
        let mut lines = (&mut self.output).lines().map(Result::unwrap);
        let line = lines.find_map(|line| Some(line.split_once("listening on ")?.1.to_owned()));
        let (address, rest) = line.as_ref().expect("it listens").split_once(' ').unwrap();
        (address.parse().unwrap(), rest.to_owned())
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_code(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }

    /// Waits for the twin to pass, and returns its standard error.
    #[track_caller]
    pub fn finish(mut self) -> String {
        let (mut stdout, mut stderr) = (String::new(), String::new());
        self.child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        self.output.read_to_string(&mut stdout).unwrap();
        let passed = self.child.wait().unwrap().success() && stdout.contains(" 1 passed");
        assert!(passed, "{stdout}{stderr}");
        stderr
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        // Both do nothing if it has been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs `test` in a process of its own, where it can measure and limit the whole.
#[track_caller]
pub fn alone(test: impl FnOnce()) {
    match Twin::start() {
        Some(twin) => drop(twin.finish()),
        None => test(),
    }
}
