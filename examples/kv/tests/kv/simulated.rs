//! Under the simulator, which cuts requests anywhere and picks the count of workers.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use anser::net::{self, Stream};
use anser::sim::{self, Faults, Simulation};
use anser::{Conn, Server, task, time};

use crate::{bulk, request};

fn simulate(seeds: u64, test: impl AsyncFn() -> io::Result<()> + Send + Sync + 'static) {
    Simulation::new().seeds(seeds).without(Faults::RESETS).run(async move || {
        sim::start(kv_server::mount(Server::bind("127.0.0.1:6379"))).await?;
        test().await
    });
}

async fn connect() -> io::Result<Stream> {
    net::connect(std::net::SocketAddr::from(([127, 0, 0, 1], 6379))).await
}

async fn exchange(conn: Conn, requests: &str, expected: &str) -> io::Result<()> {
    let mut rest = requests.as_bytes();
    while let Some(piece) = rest.split_off(..sim::random(1..=200).min(rest.len()))
        && !piece.is_empty()
    {
        conn.write(piece);
        conn.flush().await?;
    }
    while conn.input().len() < expected.len() && conn.recv().await? > 0 {}
    assert_eq!(String::from_utf8_lossy(&conn.take_input()), expected, "for {requests:?}");
    Ok(())
}

/// A random command on the keys of one client, and the reply that `model` gives.
fn random_command(client: usize, model: &mut HashMap<String, u64>) -> (Vec<String>, String) {
    let keys =
        Vec::from_iter((0..sim::random(1..5)).map(|_| format!("{client}:{}", sim::random(..8))));
    let get = |key| model.get(key).map_or("$-1\r\n".into(), |value| bulk(&value.to_string()));
    let (key, value) = (keys[0].clone(), sim::random(..1000) as u64);
    let (name, arguments, reply) = match sim::random(..6) {
        0 => ("GET", vec![key], get(&keys[0])),
        1 => (
            "MGET",
            keys.clone(),
            format!("*{}\r\n{}", keys.len(), String::from_iter(keys.iter().map(get))),
        ),
        2 => {
            model.insert(key.clone(), value);
            ("set", vec![key, value.to_string()], "+OK\r\n".into())
        }
        3 => {
            let count = model.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
            ("Incr", vec![key], format!(":{count}\r\n"))
        }
        4 => {
            let deleted = keys.iter().filter_map(|key| model.remove(key)).count();
            ("DEL", keys, format!(":{deleted}\r\n"))
        }
        _ => ("PING", vec![], "+PONG\r\n".into()),
    };
    ([vec![name.into()], arguments].concat(), reply)
}

#[test]
fn random_pipelines_get_the_replies_of_a_single_map() {
    async fn client(index: usize) -> io::Result<()> {
        let (conn, mut model) = (connect().await?, HashMap::new());
        for _ in 0..5 {
            let (mut requests, mut expected) = (String::new(), String::new());
            for _ in 0..sim::random(1..40) {
                let (words, reply) = random_command(index, &mut model);
                requests += &match sim::random(..2) {
                    0 => request(&Vec::from_iter(words.iter().map(String::as_str))),
                    _ => words.join(" ") + "\r\n",
                };
                expected += &reply;
            }
            exchange(*conn, &requests, &expected).await?;
        }
        Ok(())
    }
    simulate(12, async || {
        for client in [0, 1, 2].map(|index| task::spawn(client(index))) {
            client.await??;
        }
        Ok(())
    });
}

#[test]
fn keys_expire_unless_they_are_set_again() {
    simulate(10, async || {
        let conn = connect().await?;
        let setting = "SET a 1 EX 100\nSET b 1 ex 100\nSET c 1 PX 100000\nSET b 2\nINCR c\nGET a\n";
        exchange(*conn, setting, "+OK\r\n+OK\r\n+OK\r\n+OK\r\n:2\r\n$1\r\n1\r\n").await?;
        time::sleep(Duration::from_secs(100)).await?;
        exchange(
            *conn,
            "MGET a b c\nDEL a\nINCR c\n",
            "*3\r\n$-1\r\n$1\r\n2\r\n$-1\r\n:0\r\n:1\r\n",
        )
        .await
    });
}

#[test]
fn odd_requests_get_their_replies_and_the_connection_goes_on() {
    const NO_INTEGER: &str = "-ERR value is not an integer or out of range\r\n";
    const CASES: &[(&str, &str)] = &[
        ("\r\n*0\r\n*-1\r\n  ping  \n", "+PONG\r\n"),
        (
            "PING \"a b\\n\\x41\\\"\"\nPING 'it\\'s'\nPING \"\"\n",
            "$6\r\na b\nA\"\r\n$4\r\nit's\r\n$0\r\n\r\n",
        ),
        ("*3\r\n$3\r\nSET\r\n$0\r\n\r\n$2\r\n\r\n\r\nGET ''\n", "+OK\r\n$2\r\n\r\n\r\n"),
        ("*1\r\n$6\r\nx\r\n+OK\r\n", "-ERR unknown command 'x\\r\\n+OK'\r\n"),
        ("MGETS a\n", "-ERR unknown command 'MGETS'\r\n"),
        ("GET a b\n", "-ERR wrong number of arguments for 'get' command\r\n"),
        ("DEL\n", "-ERR wrong number of arguments for 'del' command\r\n"),
        ("SET a 1 EX\nGET a\n", "-ERR syntax error\r\n$-1\r\n"),
        ("SET a 1 EX soon\n", NO_INTEGER),
        ("SET a 1 EX 0\n", "-ERR invalid expire time in 'set' command\r\n"),
        ("SET a 1 EX 9223372036854775807\n", "-ERR invalid expire time in 'set' command\r\n"),
        ("SET a 01\n", "+OK\r\n"),
        ("INCR a\n", NO_INTEGER),
        ("SET a -9223372036854775808\nINCR a\n", "+OK\r\n:-9223372036854775807\r\n"),
        (
            "SET a 9223372036854775807\nINCR a\n",
            "+OK\r\n-ERR increment or decrement would overflow\r\n",
        ),
    ];
    simulate(10, async || {
        let conn = connect().await?;
        for (requests, expected) in CASES {
            exchange(*conn, requests, expected).await?;
        }
        Ok(())
    });
}

#[test]
fn broken_request_is_refused_after_the_replies_before_it() {
    simulate(2, async || {
        for (broken, problem) in [
            ("*x\r\n", "invalid multibulk length"),
            ("*1\n", "invalid multibulk length"),
            ("*2000000\r\n", "invalid multibulk length"),
            ("*1\r\n\n", "expected '$'"),
            ("*1\r\n$-1\r\n", "invalid bulk length"),
            ("*1\r\n$1111111111111111111111111", "invalid bulk length"),
            ("*1\r\n$9223372036854775807\r\n", "the request is larger than 64 MiB"),
            ("*1\r\n$1\r\nab\r\n", "a string is longer than announced"),
            ("GET \"a\n", "unbalanced quotes in request"),
            ("GET \"a\"b\n", "unbalanced quotes in request"),
            ("POST / HTTP/1.1\r\n\r\nSET a 1\r\n", "this is no HTTP server"),
            (&"a".repeat(64 << 10), "too big inline request"),
        ] {
            let conn = connect().await?;
            conn.write(format!("MGET a b\n{broken}"));
            let expected = format!("*2\r\n$-1\r\n$-1\r\n-ERR Protocol error: {problem}\r\n");
            exchange(*conn, "", &expected).await?;
            assert_eq!(conn.recv().await?, 0);
        }
        Ok(())
    });
}
