//! Binding addresses, and failing to start.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};

use anser::{Conn, Driver, Local, Server};

use crate::support::*;

on_both_drivers!(
    each_address_gets_its_own_handler,
    dual_stack_listener_reports_ipv4_peers_as_such,
    busy_port_is_refused_unless_both_share_it,
    each_failure_to_start_names_its_remedy,
    failing_constructor_fails_the_start,
);

fn each_address_gets_its_own_handler(driver: Driver) {
    let says = |word: &'static str| move |conn: Conn| async move { conn.write(word) };
    let server = server(driver).workers(2).listen("[::1]:0").serve(says("first"));
    let server = server.listen(("127.0.0.1", 0)).serve(says("second")).start().unwrap();
    let answers = server.local_addrs().iter().map(|&address| read_to_end(&connect(address)));
    assert_eq!(answers.collect::<Vec<_>>(), [&b"first"[..], b"first", b"second"]);
}

fn dual_stack_listener_reports_ipv4_peers_as_such(driver: Driver) {
    let handler = async |conn: Conn| conn.write(conn.peer_addr().unwrap().ip().to_string());
    let server =
        Server::bind("[::ffff:127.0.0.1]:0").driver(driver).serve(handler).start().unwrap();
    let client = connect(SocketAddr::from(([127, 0, 0, 1], server.local_addr().port())));
    assert_eq!(read_to_end(&client), b"127.0.0.1");
}

fn busy_port_is_refused_unless_both_share_it(driver: Driver) {
    let on = |address, share| Server::bind(address).driver(driver).share_port(share).serve(echo);
    let first = server(driver).workers(2).share_port(true).serve(echo).start().unwrap();
    let address = first.local_addr();
    let error = on(address, false).start().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(error.to_string().contains(&format!("{address}: address in use")), "{error}");
    let _second = on(address, true).start().unwrap();
    drop(first);
    round_trip(&connect(address), b"the second serves");

    let exclusive = server(driver).workers(2).serve(echo).start().unwrap();
    assert_eq!(on(exclusive.local_addr(), false).start().unwrap_err().kind(), ErrorKind::AddrInUse);
}

fn each_failure_to_start_names_its_remedy(driver: Driver) {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (server, remedy) in [
        (Server::bind("7000").serve(echo), "give HOST:PORT"),
        (Server::bind(taken.local_addr().unwrap()).serve(echo), "choose another port"),
        (Server::bind("192.0.2.1:7000").serve(echo), "use one of its own"),
        (Server::new(), "call `listen`"),
        (server(driver), "call `serve`"),
        (server(driver).serve(echo).serve(echo), "call `listen` before"),
        (server(driver).workers(0).serve(echo), "at least 1"),
        (server(driver).workers(usize::MAX).serve(echo), "fewer workers"),
    ] {
        let error = server.start().unwrap_err().to_string();
        assert!(error.contains(remedy), "{error}");
    }
}

fn failing_constructor_fails_the_start(driver: Driver) {
    let server = server(driver).workers(3).state(Local::new(), async |worker| match worker.index {
        1 => Err(io::Error::new(ErrorKind::NotFound, "no database")),
        _ => Ok(()),
    });
    let error = server.serve(echo).start().unwrap_err();
    assert_eq!(error.to_string(), "worker 1 could not set up its state: no database");
    assert_eq!(error.kind(), ErrorKind::NotFound);
}
