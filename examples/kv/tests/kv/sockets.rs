//! On real sockets, with three workers.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Duration;

use anser::{Driver, Server, ServerHandle};

use crate::{bulk, request};

fn servers() -> [ServerHandle; 2] {
    let server = |driver| Server::bind("127.0.0.1:0").workers(3).pin(false).driver(driver);
    [Driver::Auto, Driver::Epoll].map(|driver| kv_server::mount(server(driver)).start().unwrap())
}

/// Writes all of `requests` before it reads anything.
fn converse(server: &ServerHandle, requests: &str) -> String {
    let (mut client, mut replies) =
        (TcpStream::connect(server.local_addr()).unwrap(), String::new());
    client.set_write_timeout(Some(Duration::from_secs(60))).unwrap();
    client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    client.write_all(requests.as_bytes()).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    client.read_to_string(&mut replies).unwrap();
    replies
}

#[test]
fn client_may_write_far_more_than_the_sockets_hold_before_it_reads() {
    let (mut requests, mut expected) = (String::new(), String::new());
    for n in 0..2000 {
        let (key, value) = ((n % 50).to_string(), format!("{n:04}").repeat(2500));
        requests += &(request(&["SET", &key, &value]) + &request(&["GET", &key]));
        expected += &format!("+OK\r\n{}", bulk(&value));
    }
    servers().iter().for_each(|server| assert!(converse(server, &requests) == expected));
}

#[test]
fn value_of_many_megabytes_comes_back_whole() {
    let value = "0123456789".repeat(1 << 20);
    for server in servers() {
        let replies = converse(&server, &(request(&["SET", "big", &value]) + "GET big\n"));
        assert!(replies == format!("+OK\r\n{}", bulk(&value)));
    }
}

#[test]
fn increments_from_many_connections_all_count() {
    for server in servers() {
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| converse(&server, &"INCR a\nINCR b\nINCR c\n".repeat(1000)));
            }
        });
        assert_eq!(converse(&server, "MGET a b c\n"), format!("*3\r\n{}", bulk("8000").repeat(3)));
    }
}
