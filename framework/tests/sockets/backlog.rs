//! Clients that have connected, and wait to be accepted.

use std::fs::File;
use std::io::Write;
use std::net::TcpStream;
use std::thread;

use anser::Driver;
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::support::*;

on_both_drivers!(
    clients_past_the_connection_limit_wait_their_turn,
    clients_wait_while_no_descriptor_is_free,
    drain_serves_the_backlog,
);

fn clients_past_the_connection_limit_wait_their_turn(driver: Driver) {
    alone(|| {
        let server = server(driver).workers(3).max_connections(4).serve(echo).start().unwrap();
        let admitted: Vec<_> = (0..4).map(|_| connect(server.local_addr())).collect();
        admitted.iter().for_each(|client| round_trip(client, b"in"));
        let waiting: Vec<_> = (0..20).map(|_| connect(server.local_addr())).collect();
        waiting.iter().for_each(|mut client| client.write_all(b"patient").unwrap());
        assert_does_not_spin();
        assert!(waiting[..3].iter().all(is_silent));
        drop(admitted.into_iter().next());
        thread::scope(|scope| {
            for client in waiting {
                scope.spawn(move || expect(&client, b"patient"));
            }
        });
    });
}

fn clients_wait_while_no_descriptor_is_free(driver: Driver) {
    alone(|| {
        setrlimit(Resource::Nofile, Rlimit { current: Some(100), maximum: Some(100) }).unwrap();
        let server = server(driver).serve(echo).start().unwrap();
        let established = connect(server.local_addr());
        round_trip(&established, b"before");
        let unconnected =
            || socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None);
        let sockets: Vec<_> = (0..10).map(|_| unconnected().unwrap()).collect();
        let hoard: Vec<File> = std::iter::from_fn(|| File::open("/").ok()).collect();
        let clients: Vec<TcpStream> = sockets
            .into_iter()
            .map(|socket| {
                socket.connect(&server.local_addr().into()).unwrap();
                socket.send(b"patient").unwrap();
                socket.into()
            })
            .collect();
        assert_does_not_spin();
        assert!(is_silent(&clients[9]));
        round_trip(&established, b"during");
        drop(hoard);
        clients.iter().for_each(|client| expect(client, b"patient"));
    });
}

fn drain_serves_the_backlog(driver: Driver) {
    let server = server(driver).max_connections(1).serve(echo).start().unwrap();
    let clients: Vec<_> = (0..4).map(|_| connect(server.local_addr())).collect();
    clients.iter().for_each(|mut client| client.write_all(b"queued").unwrap());
    server.drain();
    clients.into_iter().for_each(|client| expect(&client, b"queued"));
    server.join().unwrap();
}
