//! Workers, draining and stopping.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;

use anser::{Conn, Driver, Local, task, time, worker};

use super::support::*;

on_both_drivers!(
    every_worker_serves_with_its_own_state,
    drain_finishes_work_and_ends_idle_connections,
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
    let server = another_port(server).serve(echo).start().unwrap();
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
    let server = another_port(server(driver).serve(handler)).serve(eager).start().unwrap();
    let bystander = connect(server.local_addr());
    round_trip(&bystander, b"before");

    let mut victim = connect(server.local_addr());
    victim.write_all(b"body").unwrap();
    assert_eq!(victim.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    let refused = try_connect(server.local_addrs()[1]).and_then(|mut it| it.read(&mut [0]));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::ConnectionReset);
    round_trip(&connect(server.local_addr()), b"child");
    round_trip(&connect(server.local_addr()), b"drop");
    round_trip(&bystander, b"after");
}
