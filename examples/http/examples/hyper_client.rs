//! Checks the `http-server` at the address given with hyper's client, on one connection.

use std::error::Error;

use http_body_util::BodyExt;
use hyper::Request;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).ok_or("give the server's address")?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_io().build()?.block_on(check(&address))
}

async fn check(address: &str) -> Result<(), Box<dyn Error>> {
    let socket = TokioIo::new(TcpStream::connect(address).await?);
    let (mut client, connection) = hyper::client::conn::http1::handshake(socket).await?;
    tokio::spawn(connection);
    let large = "x".repeat(5_000_000);
    for (method, target, body, status, answer) in [
        ("GET", "/", "", 200, "Hello, World!"),
        ("HEAD", "/stream/9", "", 200, ""),
        ("POST", "/sum", "[1,2]", 200, r#"{"sum":3}"#),
        ("PUT", "/echo", &large, 200, &large),
        ("POST", "/status/304", "unread", 304, ""),
        ("GET", "/stream/2", "", 200, "0\n1\n"),
    ] {
        let request = Request::builder().method(method).uri(target);
        let request = request.header("host", address).body(body.to_owned())?;
        client.ready().await?;
        let response = client.send_request(request).await?;
        assert_eq!(response.status(), status, "{method} {target}");
        let received = response.collect().await?.to_bytes();
        assert!(received == answer, "{method} {target}");
    }
    println!("done");
    Ok(())
}
