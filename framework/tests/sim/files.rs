//! Files in memory, which the seed makes warm or cold.

use std::io::{self, ErrorKind};

use anser::fs::{self, Dir, FileKind};
use anser::sim::{self, Simulation};
use anser::{Conn, coro, net, time};

use crate::support::{assert_done_or_reset, crowd, message, moment, read_to_end, reliable, server};

#[coro]
async fn download(conn: Conn) -> io::Result<()> {
    let file = fs::open("/srv/file").await?;
    let len = file.metadata()?.len;
    conn.write("<");
    file.send(conn, 0..len / 3).await?;
    conn.write(file.read_at(len / 3, 1).await?);
    file.send(conn, len / 3 + 1..len).await?;
    conn.write(">");
    Ok(())
}

async fn downloads() -> io::Result<Vec<io::Result<()>>> {
    let contents = message(20);
    let expected = [b"<", &contents[..], b">"].concat();
    fs::write("/srv/file", contents).await?;
    let server = sim::start(server().serve_movable(download)).await?;
    let client = |address| {
        let expected = expected.clone();
        async move {
            assert!(read_to_end(*net::connect(address).await?).await? == expected);
            Ok(())
        }
    };
    Ok(crowd(&server, client).await)
}

#[test]
fn file_arrives_whole_between_other_output() {
    reliable(60).run(async || downloads().await?.into_iter().collect());
    Simulation::new().seeds(40).run(async || {
        downloads().await?.into_iter().for_each(assert_done_or_reset);
        Ok(())
    });
}

#[test]
fn send_that_is_given_up_leaves_the_connection_usable() {
    async fn hasty(conn: Conn) -> io::Result<()> {
        let file = fs::open("file").await?;
        _ = time::timeout(moment(), file.send(conn, 0..300_000)).await;
        time::sleep(std::time::Duration::from_secs(100)).await?;
        conn.write("!");
        Ok(())
    }

    reliable(60).run(async || {
        let contents = sim::random_bytes(300_000);
        fs::write("file", contents.clone()).await?;
        let server = sim::start(server().serve(hasty)).await?;
        let received = read_to_end(*net::connect(server.local_addr()).await?).await?;
        assert!(contents.starts_with(received.strip_suffix(b"!").expect("the last write")));
        Ok(())
    });
}

#[test]
fn paths_resolve_as_on_linux_and_opens_that_are_given_up_leak_nothing() {
    reliable(30).run(async || {
        fs::write("/srv/www/page", "page").await?;
        fs::write("/srv/secret", "secret").await?;
        _ = time::timeout(moment(), fs::create("/srv/racing")).await;
        let dir = Dir::new("/srv/www")?;
        assert_eq!(dir.open("./page").await?.read_at(1, 9).await?, "age");
        assert_eq!(fs::metadata("/srv").await?.kind, FileKind::Directory);
        for (path, kind) in [
            ("../secret", ErrorKind::CrossesDevices),
            ("/srv/secret", ErrorKind::CrossesDevices),
            ("missing", ErrorKind::NotFound),
            ("page/below", ErrorKind::NotADirectory),
        ] {
            assert_eq!(dir.open(path).await.unwrap_err().kind(), kind, "{path}");
        }
        Ok(())
    });
}
