//! The program, restarted again and again while clients keep it busy.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::client::{Client, PATIENCE, get};

/// The first process, whose group has its heirs too.
struct Lineage(Child);

impl Drop for Lineage {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// Ends the clients however the test does.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Never tries again, and reconnects only when an answer says so.
fn keep_asking(address: SocketAddr, request: &str, done: &AtomicBool, answers: &AtomicUsize) {
    let mut kept = None;
    while !done.load(Ordering::Relaxed) {
        let client = kept.get_or_insert_with(|| {
            let stream = TcpStream::connect(address).unwrap();
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            Client(BufReader::new(stream))
        });
        client.send(request);
        let reply = client.reply();
        assert_eq!(reply.status, 200);
        answers.fetch_add(1, Ordering::Relaxed);
        if reply.header("connection") == Some("close") {
            assert_eq!(client.rest(), b"");
            kept = None;
        }
    }
}

#[test]
fn ten_restarts_under_load_fail_no_request() {
    // On the same file system as the program, for hard links.
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = directory.path().join("server");
    let install = || fs::hard_link(env!("CARGO_BIN_EXE_http-server"), &path).unwrap();
    install();
    let mut command = Command::new(&path);
    command.arg0("another name").args(["--listen", "127.0.0.1:0", "--workers", "2"]);
    let mut lineage = Lineage(command.process_group(0).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(lineage.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.next().unwrap().split(' ').nth(2).unwrap().parse().unwrap();

    let requests = [get("/"), get("/sleep/3"), "GET / HTTP/1.1~Host: a~Connection: close~~".into()];
    let (done, answers) = (&AtomicBool::new(false), [(); 6].map(|()| AtomicUsize::new(0)));
    thread::scope(|scope| {
        let _done = SetOnDrop(done);
        let clients: Vec<_> = (requests.iter().cycle().zip(&answers))
            .map(|(request, count)| scope.spawn(move || keep_asking(address, request, done, count)))
            .collect();
        let mut main = Pid::from_child(&lineage.0);
        for _ in 0..10 {
            fs::remove_file(&path).unwrap();
            install();
            kill_process(main, Signal::USR2).unwrap();
            let heir =
                lines.find_map(|line| line.strip_prefix("handed over to process ")?.parse().ok());
            main = heir.and_then(Pid::from_raw).unwrap();
            for (client, count) in clients.iter().zip(&answers) {
                let wanted = count.load(Ordering::Relaxed) + 5;
                while count.load(Ordering::Relaxed) < wanted {
                    assert!(!client.is_finished(), "a request failed");
                    thread::sleep(Duration::from_millis(1));
                }
            }
        }
    });
}
