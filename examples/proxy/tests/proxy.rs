//! The program, between a client and a backend.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_proxy-server"))
}

#[test]
fn client_on_a_unix_socket_is_answered_after_its_half_close() {
    let (directory, backend) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0"));
    let (path, backend) = (directory.path().join("socket"), backend.unwrap());
    let listen = format!("unix:{}", path.display());
    let upstream = format!("localhost:{}", backend.local_addr().unwrap().port());
    let mut command = program();
    command.args(["--listen", &listen, "--upstream", &upstream]).stdout(Stdio::piped());
    let mut proxy = Running(command.spawn().unwrap());
    let announcement = BufReader::new(proxy.0.stdout.take().unwrap()).lines().next();
    assert!(announcement.unwrap().unwrap().starts_with(&format!("listening on {listen} (")));

    let (mut client, mut text) = (UnixStream::connect(&path).unwrap(), String::new());
    client.write_all(b"question").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    let (mut upstream, _) = backend.accept().unwrap();
    upstream.read_to_string(&mut text).unwrap();
    upstream.write_all(b", answer").unwrap();
    drop(upstream);
    client.read_to_string(&mut text).unwrap();
    assert_eq!(text, "question, answer");
}

#[test]
fn upstream_without_a_port_is_refused_at_the_start() {
    let output = program().args(["--upstream", "localhost"]).output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("expected HOST:PORT"));
}
