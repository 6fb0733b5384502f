//! Starting, draining and stopping.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;

use anser::{Conn, Driver, Local, Server, task, time, worker};

use crate::support::*;

on_both_drivers!(
    every_worker_serves_with_its_own_state,
    each_address_gets_its_own_handler,
    dual_stack_listener_reports_ipv4_peers_as_such,
    busy_port_is_refused_unless_both_share_it,
    each_failure_to_start_names_its_remedy,
    failing_constructor_fails_the_start,
    drain_finishes_work_and_ends_idle_connections,
    drain_serves_the_backlog,
    drain_ends_by_its_deadline_and_then_runs_the_hooks,
    stop_drops_handlers_and_resets_unfinished_output,
    answer_cut_short_by_the_drain_does_not_look_whole,
    panics_end_only_their_own_connection,
);

fn every_worker_serves_with_its_own_state(driver: Driver) {
    let name = Local::<String>::new();
    let server = server(driver)
        .workers(3)
        .state(name, async |worker| {
            time::sleep(millis(20)).await?;
            Ok(format!("{} of {}", worker.index, worker.count))
        })
        .serve(move |conn: Conn| async move { name.with(|name| conn.write(&*name)) })
        .start()
        .unwrap();
    let names = (0..100).map(|_| String::from_utf8(read_to_end(&connect(server.local_addr()))));
    let names: BTreeSet<_> = names.map(Result::unwrap).collect();
    assert_eq!(Vec::from_iter(names), ["0 of 3", "1 of 3", "2 of 3"]);
    assert_eq!((server.workers(), server.driver()), (3, driver));
}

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

fn drain_finishes_work_and_ends_idle_connections(driver: Driver) {
    let (report, reports) = mpsc::channel();
    let handler = async |conn: Conn, report: mpsc::Sender<_>| {
        task::spawn_background(time::sleep(PATIENCE * 10));
        conn.write("hello");
        conn.recv().at_rest().await?;
        conn.write("busy");
        anser::until_drain().await?;
        conn.recv().await?;
        task::spawn(async move { time::sleep(millis(400)).await.map(|()| report.send("audited")) });
        conn.write(conn.take_input());
        io::Result::Ok(())
    };
    let server = server(driver).workers(2).drain_timeout(PATIENCE * 10);
    let server = server.serve(move |conn| handler(conn, report.clone())).start().unwrap();
    let [idle, mut busy] = [(); 2].map(|()| connect(server.local_addr()));
    busy.write_all(b"half").unwrap();
    expect(&busy, b"hellobusy");
    server.drain();
    assert_eq!(read_to_end(&idle), b"hello");
    eventually("the port closes", || TcpStream::connect(server.local_addr()).is_err());
    busy.write_all(b" and half").unwrap();
    assert_eq!(read_to_end(&busy), b"half and half");
    server.join().unwrap();
    assert_eq!(reports.try_recv(), Ok("audited"));
}

fn drain_serves_the_backlog(driver: Driver) {
    let server = server(driver).max_connections(1).serve(echo).start().unwrap();
    let clients: Vec<_> = (0..4).map(|_| connect(server.local_addr())).collect();
    clients.iter().for_each(|mut client| client.write_all(b"queued").unwrap());
    server.drain();
    clients.into_iter().for_each(|client| expect(&client, b"queued"));
    server.join().unwrap();
}

struct ReportDrop(mpsc::Sender<&'static str>);

impl Drop for ReportDrop {
    fn drop(&mut self) {
        self.0.send("dropped").unwrap();
    }
}

async fn endless(conn: Conn, _guard: ReportDrop) -> io::Result<()> {
    (0..32).for_each(|n| conn.write(noise(n, 1 << 20)));
    time::sleep(PATIENCE * 10).await
}

fn drain_ends_by_its_deadline_and_then_runs_the_hooks(driver: Driver) {
    let (report, reports) = mpsc::channel();
    let (hook_report, state) = (report.clone(), Local::<mpsc::Sender<&str>>::new());
    let server = server(driver)
        .drain_timeout(millis(100))
        .state(state, move |_| std::future::ready(Ok(hook_report.clone())))
        .on_stop(move |_| async move {
            time::sleep(millis(10)).await?;
            state.with(|report| report.send("hook")).unwrap();
            Err(io::Error::other("disk full"))
        })
        .serve(move |conn| endless(conn, ReportDrop(report.clone())))
        .start()
        .unwrap();
    let client = connect(server.local_addr());
    expect(&client, noise(0, 10));
    server.drain();
    assert_eq!(
        server.join().unwrap_err().to_string(),
        "worker 0 could not stop cleanly: disk full"
    );
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), ["dropped", "hook"]);
}

fn stop_drops_handlers_and_resets_unfinished_output(driver: Driver) {
    let (report, reports) = mpsc::channel();
    let server = server(driver).serve(move |conn| endless(conn, ReportDrop(report.clone())));
    let server = server.listen("127.0.0.1:0").serve(echo).start().unwrap();
    let [mut cut_off, idle] = [0, 1].map(|index| connect(server.local_addrs()[index]));
    expect(&cut_off, noise(0, 10));
    round_trip(&idle, b"x");
    server.stop();
    server.join().unwrap();
    assert_eq!(reports.try_recv(), Ok("dropped"));
    assert_eq!(read_to_end(&idle), b"");
    assert_eq!(
        cut_off.read_to_end(&mut Vec::new()).unwrap_err().kind(),
        ErrorKind::ConnectionReset
    );
}

fn answer_cut_short_by_the_drain_does_not_look_whole(driver: Driver) {
    let handler = async |conn: Conn| {
        conn.write("first half");
        time::sleep(PATIENCE * 10).await
    };
    let server = server(driver).drain_timeout(millis(10)).serve(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    expect(&client, b"first half");
    server.drain();
    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

fn panics_end_only_their_own_connection(driver: Driver) {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }

    let handler = async |conn: Conn| {
        conn.recv().await?;
        match &*conn.input() {
            b"body" => panic!("in a handler on worker {}", worker().index),
            b"child" => assert!(task::spawn(async { panic!("in a child") }).await.is_err()),
            b"drop" => {
                let bomb = Bomb;
                task::spawn(async move { drop(bomb) }).abort();
            }
            _ => {}
        }
        conn.write(conn.take_input());
        echo(conn).await
    };
    let eager = |_: Conn| -> std::future::Ready<()> { panic!("before there is a task") };
    let server = server(driver).serve(handler).listen("127.0.0.1:0").serve(eager).start().unwrap();
    let bystander = connect(server.local_addr());
    round_trip(&bystander, b"before");

    let mut victim = connect(server.local_addr());
    victim.write_all(b"body").unwrap();
    assert_eq!(victim.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    let refused = TcpStream::connect(server.local_addrs()[1]).and_then(|mut it| it.read(&mut [0]));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::ConnectionReset);
    round_trip(&connect(server.local_addr()), b"child");
    round_trip(&connect(server.local_addr()), b"drop");
    round_trip(&bystander, b"after");
}
