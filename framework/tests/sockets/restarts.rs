//! A program that hands its listeners to an heir, and takes them from systemd.
//!
//! The program is the running test again. It is deployed as `current/server`, where `current`
//! links to a release, and it takes its settings from a file beside it.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Lines, PipeReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};
use std::{env, fs, thread};

use anser::net::{self, Datagram};
use anser::{Conn, Driver, Local, Server, time, worker};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::*;

on_both_drivers!(
    heirs_serve_every_listener_with_more_or_fewer_workers,
    heir_has_no_pinning_and_no_stray_descriptor,
    server_outlives_heirs_that_fail_and_leaves_no_zombie,
    heir_that_is_never_ready_is_killed_in_time,
    starting_heir_takes_no_client_and_ends_with_the_server,
    admin_address_stays_ready_in_a_restart_and_fails_in_a_drain,
    activated_socket_is_served_and_systemd_follows_the_main_process,
);

const DEPLOYED: &str = "ANSER_TEST_DEPLOYED";

/// Runs the program, if this process is it.
fn be_the_program(driver: Driver) {
    let Some(root) = env::var_os(DEPLOYED).map(PathBuf::from) else { return };
    let watched = root.clone();
    thread::spawn(move || {
        while watched.exists() {
            thread::sleep(millis(100));
        }
        process::exit(4);
    });
    let settings = fs::read_to_string("settings").unwrap();
    let has = |word| settings.split(' ').any(|it| it == word);
    let (fails, hangs) = (has("fails"), has("hangs"));
    let construct = move |_| async move {
        if hangs {
            println!("hanging in {}", process::id());
            time::sleep(PATIENCE * 10).await?;
        }
        if fails { Err(io::Error::other("no database")) } else { Ok(()) }
    };
    // Says who it is, and then stays for as long as the client does.
    let greet = async |conn: Conn| {
        conn.write(format!("{} {}\n", process::id(), worker().index));
        conn.closed().await
    };
    let answer = |socket: net::UdpSocket, it: Datagram| {
        socket.send_to(process::id().to_string().into_bytes(), it.peer)
    };
    // As a C library might open it.
    let _stray = rustix::io::dup(fs::File::open("settings").unwrap()).unwrap();
    let outcome = Server::bind("127.0.0.1:0")
        .listen("127.0.0.1:0")
        .listen(format!("unix:{}", root.join("socket").display()))
        .serve(greet)
        .listen("127.0.0.1:0")
        .serve_udp(answer)
        .admin("127.0.0.1:0")
        .state(Local::new(), construct)
        .driver(driver)
        .workers(settings[..1].parse().unwrap())
        .pin(true)
        .drain_timeout(PATIENCE * 10)
        .socket_activation(true)
        .restartable()
        .restart_timeout(if has("impatient") { millis(500) } else { PATIENCE })
        .run();
    process::exit(outcome.inspect_err(|error| println!("error: {error}")).map_or(3, |()| 0));
}

/// The program and its heirs, which all end with this.
struct Deployment {
    root: TempDir,
    first: Child,
    output: Lines<BufReader<PipeReader>>,
    /// Absent if the program is not under systemd.
    notifications: Option<UnixDatagram>,
    /// The process that serves.
    main: u32,
    /// Two for TCP, the Unix socket, one for UDP, and the admin address.
    addresses: Vec<String>,
}

impl Deployment {
    fn start(driver: Driver, settings: &str) -> Self {
        Self::start_with(driver, settings, "cd current && exec ./server \"$@\"", Stdio::null())
    }

    fn start_with(driver: Driver, settings: &str, script: &str, stdin: Stdio) -> Self {
        be_the_program(driver);
        let root = tempfile::tempdir().unwrap();
        release(&root, settings);
        let notifications = UnixDatagram::bind(root.path().join("notify")).unwrap();
        notifications.set_read_timeout(Some(PATIENCE)).unwrap();
        let notifications = settings.contains("systemd").then_some(notifications);
        let (output, writer) = io::pipe().unwrap();
        let first = Command::new("sh")
            .args(["-c", script, "sh", thread::current().name().unwrap(), "--exact", "--nocapture"])
            .current_dir(&root)
            .env(DEPLOYED, root.path())
            .env_remove("NOTIFY_SOCKET")
            .envs(notifications.as_ref().map(|_| ("NOTIFY_SOCKET", root.path().join("notify"))))
            .stdin(stdin)
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let (main, output) = (first.id(), BufReader::new(output).lines());
        let mut this = Self { root, first, output, notifications, main, addresses: Vec::new() };
        this.addresses = this.announced();
        this.expect_notification("READY=1\n");
        this
    }

    /// Skips to the line with `marker`, and returns what follows that.
    #[track_caller]
    fn after(&mut self, marker: &str) -> String {
        let mut lines = self.output.by_ref().map(Result::unwrap).inspect(|it| println!("{it}"));
        let line = lines.find(|it| it.contains(marker) || it.contains("restart failed")).unwrap();
        line.split_once(marker).expect(&line).1.to_owned()
    }

    fn announced(&mut self) -> Vec<String> {
        let markers = ["listening on "; 4].into_iter().chain(["admin on "]);
        markers.map(|it| self.after(it).split(' ').next().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn expect_notification(&self, start: &str) {
        let Some(notifications) = &self.notifications else { return };
        let mut message = [0; 1024];
        let size = notifications.recv(&mut message).unwrap();
        assert!(message.starts_with(start.as_bytes()), "{}", message[..size].escape_ascii());
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.main as i32).unwrap(), signal).unwrap();
    }

    fn ask_for_restart(&self) {
        self.signal(Signal::USR2);
        self.expect_notification("RELOADING=1\nMONOTONIC_USEC=");
    }

    /// Returns the predecessor.
    fn restart(&mut self, settings: &str) -> u32 {
        release(&self.root, settings);
        self.ask_for_restart();
        assert_eq!(self.announced(), self.addresses);
        let heir = self.after("handed over to process ").parse().unwrap();
        self.expect_notification(&format!("MAINPID={heir}\nREADY=1\nSTATUS=\n"));
        if self.notifications.is_some() {
            // Or systemd would not wait for it to drain.
            assert_eq!(children(self.main), 0);
        }
        std::mem::replace(&mut self.main, heir)
    }

    /// Returns the reason that it gives.
    fn fail_to_restart(&mut self) -> String {
        let reason = self.after("the restart failed: ");
        self.expect_notification(&format!("READY=1\nSTATUS=the restart failed: {reason}\n"));
        assert_eq!(children(self.main), 0);
        reason
    }

    fn address(&self, index: usize) -> SocketAddr {
        self.addresses[index].parse().unwrap()
    }

    fn socket_file(&self) -> PathBuf {
        self.root.path().join("socket")
    }

    /// Calls often enough to reach every socket of each address, and returns the workers heard.
    fn assert_main_serves_all(&self) -> BTreeSet<String> {
        let main = self.main.to_string();
        let mut workers = BTreeSet::new();
        for _ in 0..40 {
            let unix = greeting(UnixStream::connect(self.socket_file()).unwrap());
            let [first, second] = [0, 1].map(|index| greeting(connect(self.address(index))));
            for (process, worker) in [first, second, unix] {
                assert_eq!(process, main);
                workers.insert(worker);
            }
            let (udp, mut answer) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 16]);
            udp.set_read_timeout(Some(PATIENCE)).unwrap();
            udp.send_to(b"who", self.address(3)).unwrap();
            let size = udp.recv(&mut answer).unwrap();
            assert_eq!(answer[..size], *main.as_bytes());
        }
        workers
    }

    fn readiness(&self) -> String {
        let mut probe = connect(self.address(4));
        probe.write_all(b"GET /readyz HTTP/1.1\r\n\r\n").unwrap();
        String::from_utf8_lossy(&read_to_end(probe)[9..12]).into_owned()
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        // Heirs end once the directory has gone.
        let _ = self.first.kill();
        let _ = self.first.wait();
    }
}

/// Points `current` at a new release, and removes the one before.
fn release(root: &TempDir, settings: &str) {
    let (current, next) = (root.path().join("current"), root.path().join("next"));
    let (old, new) = (fs::read_link(&current), tempfile::tempdir_in(root).unwrap().keep());
    symlink(env::current_exe().unwrap(), new.join("server")).unwrap();
    fs::write(new.join("settings"), settings).unwrap();
    symlink(new, &next).unwrap();
    fs::rename(next, current).unwrap();
    old.into_iter().for_each(|old| fs::remove_dir_all(old).unwrap());
}

/// The process and the worker that accepted.
fn greeting(stream: impl io::Read) -> (String, String) {
    let line = BufReader::new(stream).lines().next().unwrap().unwrap();
    line.split_once(' ').map(|(process, worker)| (process.into(), worker.into())).unwrap()
}

fn status(process: impl std::fmt::Display, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(field))?.trim().to_owned())
}

/// Zombies included.
fn children(parent: u32) -> usize {
    let all = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
    all.filter(|it| status(it.display(), "PPid:") == Some(parent.to_string())).count()
}

#[track_caller]
fn await_end(process: u32) {
    // The first thread can be a zombie while others still hold the descriptors.
    let is_zombie = |state: String| {
        state.starts_with('Z') && status(process, "Threads:").is_none_or(|count| count == "1")
    };
    eventually("the process ends", || status(process, "State:").is_none_or(is_zombie));
}

fn heirs_serve_every_listener_with_more_or_fewer_workers(driver: Driver) {
    let mut deployment = Deployment::start(driver, "3");
    for workers in [1, 2, 4, 3] {
        let predecessor = deployment.restart(&workers.to_string());
        await_end(predecessor);
        let heard = deployment.assert_main_serves_all();
        // Those that share a socket race for its clients.
        assert!(heard.len() == workers || workers > 3, "{heard:?}");
    }
    deployment.signal(Signal::TERM);
    await_end(deployment.main);
    assert!(!deployment.socket_file().exists());
}

fn heir_has_no_pinning_and_no_stray_descriptor(driver: Driver) {
    let mut deployment = Deployment::start(driver, "2");
    let descriptors = |process| fs::read_dir(format!("/proc/{process}/fd")).unwrap().count();
    // The first may have been given some by whatever runs the tests.
    await_end(deployment.restart("2"));
    // A worker opens a file for a moment to read its load.
    let counts = (0..5).map(|_| (thread::sleep(millis(20)), descriptors(deployment.main)).1);
    let before = counts.min().unwrap();
    let client = connect(deployment.address(0));
    greeting(&client);
    deployment.restart("2");
    eventually("it has no more", || descriptors(deployment.main) <= before);
    let cpus = "Cpus_allowed_list:";
    assert_eq!(status(deployment.main, cpus).unwrap(), status("thread-self", cpus).unwrap());
}

fn server_outlives_heirs_that_fail_and_leaves_no_zombie(driver: Driver) {
    for (settings, if_missing) in [("2", "(os error 2)"), ("2 systemd", "exit status: 127")] {
        let mut deployment = Deployment::start(driver, settings);
        release(&deployment.root, "3 fails");
        deployment.ask_for_restart();
        assert!(deployment.after("error: ").ends_with("no database"));
        assert!(deployment.fail_to_restart().ends_with("server ended with exit status: 3"));

        fs::remove_file(deployment.root.path().join("current/server")).unwrap();
        deployment.ask_for_restart();
        assert!(deployment.fail_to_restart().ends_with(if_missing));

        deployment.assert_main_serves_all();
        await_end(deployment.restart("2"));
        deployment.assert_main_serves_all();
    }
}

fn heir_that_is_never_ready_is_killed_in_time(driver: Driver) {
    let mut deployment = Deployment::start(driver, "1 impatient");
    release(&deployment.root, "3 hangs");
    deployment.ask_for_restart();
    assert!(deployment.fail_to_restart().ends_with("was not ready in 500ms"));
}

fn starting_heir_takes_no_client_and_ends_with_the_server(driver: Driver) {
    for settings in ["1", "1 systemd"] {
        let mut deployment = Deployment::start(driver, settings);
        release(&deployment.root, "3 hangs");
        deployment.ask_for_restart();
        let heir = deployment.after("hanging in ").parse().unwrap();
        deployment.assert_main_serves_all();
        deployment.signal(Signal::TERM);
        assert_eq!(deployment.after("the restart failed: "), "the server was told to end");
        deployment.expect_notification("STOPPING=1\n");
        [heir, deployment.main].into_iter().for_each(await_end);
    }
}

fn admin_address_stays_ready_in_a_restart_and_fails_in_a_drain(driver: Driver) {
    let mut deployment = Deployment::start(driver, "2 systemd");
    let with_the_first = connect(deployment.address(0));
    greeting(&with_the_first);
    let predecessor = deployment.restart("2");
    (0..20).for_each(|_| assert_eq!(deployment.readiness(), "200"));

    let with_the_heir = std::iter::repeat_with(|| connect(deployment.address(0)))
        .find(|client| greeting(client).0 == deployment.main.to_string());
    deployment.signal(Signal::TERM);
    deployment.expect_notification("STOPPING=1\n");
    eventually("only the heir answers", || (0..20).all(|_| deployment.readiness() == "503"));
    // Neither keeps a listener open that it does not accept on.
    eventually("clients are refused", || {
        UnixStream::connect(deployment.socket_file())
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    });
    assert!(is_silent(&with_the_first));
    drop((with_the_first, with_the_heir));
    [predecessor, deployment.main].into_iter().for_each(await_end);
}

fn activated_socket_is_served_and_systemd_follows_the_main_process(driver: Driver) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let early = TcpStream::connect(address).unwrap();
    // By a bare name, which is found through a relative entry of the path.
    let script = "cd current && LISTEN_PID=$$ LISTEN_FDS=1 PATH=. exec server \"$@\" 3<&0 0<&1";
    let mut deployment =
        Deployment::start_with(driver, "2 systemd", script, OwnedFd::from(listener).into());
    assert_eq!(deployment.address(0), address);
    assert_eq!(greeting(early).0, deployment.main.to_string());

    await_end(deployment.restart("3"));
    deployment.assert_main_serves_all();
    // Nothing came between, as it would if the predecessor had said that it was stopping.
    await_end(deployment.restart("1"));
    deployment.signal(Signal::TERM);
    deployment.expect_notification("STOPPING=1\n");
}
