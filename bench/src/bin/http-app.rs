//! The application that the `app-` workloads call, on Anser. `bench/peers` has its equals.

use std::process::ExitCode;

use anser_http::{Next, Request, Response, Result, Router, StatusCode};
use clap::Parser;
use serde::Serialize;

const GREETING: &str = "Hello, World!";

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: anser::cli::Flags,
}

#[derive(Serialize)]
struct Message {
    message: &'static str,
}

fn main() -> ExitCode {
    let layered = Router::new().get_async("/", async |_| GREETING).layer(guard).layer(stamp);
    let mut router = Router::new()
        .get("/json", |_| Response::json(&Message { message: GREETING }))
        .post_async("/upload", async |request| request.bytes().await.map(|_| GREETING))
        .nest("/layered", layered);
    for kind in 0..100 {
        router = router
            .get(&format!("/api/v1/things{kind}/{{id}}"), |_| GREETING)
            .get(&format!("/api/v1/things{kind}/{{id}}/parts/{{part}}"), part);
    }
    anser::cli::run(Args::parse().server.into_server("127.0.0.1:8080").serve(router))
}

fn part(request: &mut Request) -> Result<Option<&'static str>> {
    let (id, part): (u64, u64) = (request.param("id")?, request.param("part")?);
    Ok((part < id).then_some(GREETING))
}

async fn guard(request: &mut Request, next: Next<'_>) -> Result<Response, StatusCode> {
    request.header("user-agent").ok_or(StatusCode::FORBIDDEN)?;
    Ok(next.run(request).await)
}

async fn stamp(request: &mut Request, next: Next<'_>) -> Response {
    next.run(request).await.with_header("x-frame-options", "DENY")
}
