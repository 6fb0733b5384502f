//! The tokio runtime around the loops, and connections behind tokio's traits.

use std::io::{self, ErrorKind, IoSlice, Write};
use std::net::{Shutdown, TcpListener};
use std::sync::mpsc;
use std::thread;

use anser::tokio::TokioStream;
use anser::{Conn, Driver, Server, block_on, block_on_driver, net, time};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Builder;

use crate::support::*;

on_both_drivers!(
    copy_between_halves_echoes_to_a_slow_reader,
    vectored_write_keeps_its_order,
    stream_on_another_thread_fails_and_its_drop_closes,
    drain_keeps_the_runtime_and_its_end_drops_spawned_tasks,
);

fn copy_between_halves_echoes_to_a_slow_reader(driver: Driver) {
    let handler = async |conn: Conn| {
        let (mut reader, mut writer) = tokio::io::split(TokioStream::from(conn));
        tokio::io::copy(&mut reader, &mut writer).await?;
        writer.shutdown().await
    };
    let server = server(driver).serve(handler).start().unwrap();
    let client = connect(server.local_addr());
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..16).for_each(|n| (&client).write_all(noise(n, 1 << 20)).unwrap());
            client.shutdown(Shutdown::Write).unwrap();
        });
        thread::sleep(millis(100));
        (0..16).for_each(|n| expect(&client, noise(n, 1 << 20)));
        assert_eq!(read_to_end(&client), b"");
    });
}

fn vectored_write_keeps_its_order(driver: Driver) {
    let pieces = [0, 5, 60_000, 60_000, 0, 900_000, 1].map(|size| noise(size, size));
    let handler = move |conn: Conn| async move {
        let (mut stream, mut slices) = (TokioStream::from(conn), pieces.map(IoSlice::new));
        let mut slices = &mut slices[..];
        while !slices.is_empty() {
            let count = stream.write_vectored(slices).await?;
            IoSlice::advance_slices(&mut slices, count);
        }
        io::Result::Ok(())
    };
    let server = server(driver).serve(handler).start().unwrap();
    assert!(read_to_end(&connect(server.local_addr())) == pieces.concat());
}

fn stream_on_another_thread_fails_and_its_drop_closes(driver: Driver) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let peer = thread::spawn(move || read_to_end(&listener.accept().unwrap().0));
    let test = async move {
        let mut stream = TokioStream::from(net::connect(address).await.unwrap());
        stream.write_all(b"from home").await.unwrap();
        // This leaves a receive waiting on the loop.
        assert!(time::timeout(millis(5), stream.read_u8()).await.is_err());
        let conn = stream.conn();
        let abroad = tokio::spawn(async move {
            [stream.read_u8().await.unwrap_err(), stream.write_u8(0).await.unwrap_err()]
        });
        let kinds = abroad.await.unwrap().map(|error| error.kind());
        assert_eq!(kinds, [ErrorKind::Unsupported, ErrorKind::NotConnected]);
        time::timeout(PATIENCE, conn.closed()).await.flatten().unwrap();
    };
    block_on_driver(driver, test).unwrap();
    assert_eq!(peer.join().unwrap(), b"from home");
}

fn drain_keeps_the_runtime_and_its_end_drops_spawned_tasks(driver: Driver) {
    let (alive, liveness) = mpsc::channel::<()>();
    let handler = async |conn: Conn, alive| {
        tokio::spawn(async move { (alive, std::future::pending::<()>().await) });
        conn.write("ready");
        anser::until_drain().await.unwrap();
        tokio::time::sleep(millis(20)).await;
        conn.write("slept");
    };
    let server = server(driver).serve(move |conn| handler(conn, alive.clone())).start().unwrap();
    let client = connect(server.local_addr());
    expect(&client, b"ready");
    server.drain();
    assert_eq!(read_to_end(&client), b"slept");
    server.join().unwrap();
    assert_eq!(liveness.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

fn thread_that_runs_tokio_tasks(server: Server) -> Vec<u8> {
    let handler = async |conn: Conn| {
        let name = tokio::spawn(async { thread::current().name().unwrap().to_owned() });
        conn.write(name.await.unwrap());
    };
    let server = server.serve(handler).start().unwrap();
    read_to_end(&connect(server.local_addr()))
}

#[test]
fn server_uses_a_chosen_or_surrounding_runtime_unless_it_would_hang() {
    let ask = || thread_that_runs_tokio_tasks(server(Driver::Auto));
    let mine = Builder::new_multi_thread().worker_threads(1).thread_name("mine").build().unwrap();
    let chosen = server(Driver::Auto).tokio(mine.handle().clone());
    assert_eq!(thread_that_runs_tokio_tasks(chosen), b"mine");
    assert_eq!(mine.block_on(async { ask() }), b"mine");
    let blocked = Builder::new_current_thread().build().unwrap();
    assert_eq!(blocked.block_on(async { ask() }), b"tokio-for-anser");
}

#[test]
fn socket_that_block_on_returns_goes_on_working() {
    let server = server(Driver::Auto).serve(echo).start().unwrap();
    let connecting = tokio::net::TcpStream::connect(server.local_addr());
    let mut socket = block_on(connecting).unwrap().unwrap();
    let echoed = block_on(async move { socket.write_u8(7).await.and(socket.read_u8().await) });
    assert_eq!(echoed.unwrap().unwrap(), 7);
}

#[test]
fn block_on_inside_a_runtime_outlasts_tokios_budget() {
    let spend = async {
        for _ in 0..1000 {
            tokio::task::coop::consume_budget().await;
        }
    };
    let runtime = Builder::new_current_thread().build().unwrap();
    runtime.block_on(async { block_on(time::timeout(PATIENCE, spend)) }).unwrap().unwrap();
}
