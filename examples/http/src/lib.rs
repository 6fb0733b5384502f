//! The routes of `http-server`, a small httpbin.

mod websocket;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::{Duration, Instant};

use anser::{Buffer, time};
use anser_http::{Body, Error, Request, Response, Result, Router, ServerEvent, StatusCode};
use serde::Serialize;

const GREETING: &str = "Hello, World!";

/// Every route but the static files.
pub fn router() -> Router {
    Router::new()
        .get("/", |_| GREETING)
        .post_async("/", greet_after_body)
        .get("/json", |_| Response::json(&Message { message: GREETING }))
        .get("/users/{id}", user)
        .post_async("/sum", sum)
        .any("/echo", Request::take_body)
        .get("/headers", headers)
        .get("/bytes/{n}", bytes)
        .get("/stream/{n}", stream)
        .any("/status/{code}", status)
        .get_async("/sleep/{ms}", sleep)
        .get("/spin/{us}", spin)
        .get("/panic", |_| -> Response { panic!("asked to panic") })
        .get("/events", events)
        .get("/ws", websocket::echo_route)
        .get("/chat", websocket::chat_route())
}

#[derive(Serialize)]
struct Message {
    message: &'static str,
}

async fn greet_after_body(request: &mut Request) -> Result<&'static str> {
    request.bytes().await?;
    Ok(GREETING)
}

fn user(request: &mut Request) -> Result<Response> {
    #[derive(Serialize)]
    struct User<'a> {
        id: &'a str,
    }
    let id = &request.param_str("id")?;
    Ok(Response::json(&User { id }))
}

async fn sum(request: &mut Request) -> Result<Response> {
    #[derive(Serialize)]
    struct Sum {
        /// Wide enough that no body can overflow it.
        sum: i128,
    }
    let numbers: Vec<i64> = request.json().await?;
    let sum = numbers.into_iter().map(i128::from).sum();
    Ok(Response::json(&Sum { sum }))
}

fn headers(request: &mut Request) -> Response {
    let mut fields = BTreeMap::new();
    for (name, value) in request.headers() {
        let (name, value) = (name.to_lowercase(), String::from_utf8_lossy(value));
        let separator = if name == "cookie" { "; " } else { ", " };
        fields
            .entry(name)
            .and_modify(|all: &mut String| all.extend([separator, &value]))
            .or_insert_with(|| value.to_string());
    }
    Response::json(&fields)
}

fn bytes(request: &mut Request) -> Result<Body> {
    /// A whole number of periods, so that one copy continues another.
    static PATTERN: [u8; 251 * 512] = {
        let (mut pattern, mut index) = ([0; _], 0);
        while index < pattern.len() {
            pattern[index] = (index % 251) as u8;
            index += 1;
        }
        pattern
    };
    let size: usize = request.param("n")?;
    if let Some(whole) = PATTERN.get(..size) {
        return Ok(whole.into());
    }
    let body = Body::stream(async move |out| {
        for _ in 0..size / PATTERN.len() {
            out.send(&PATTERN[..]).await;
        }
        out.send(&PATTERN[..size % PATTERN.len()]).await;
        Ok(())
    });
    Ok(body.with_length(size as u64))
}

fn stream(request: &mut Request) -> Result<Response> {
    let count: u64 = request.param("n")?;
    Ok(Response::text(Body::stream(async move |out| {
        for number in 0..count {
            let mut line = Buffer::new();
            writeln!(line, "{number}")?;
            out.send(line).await;
        }
        Ok(())
    })))
}

fn status(request: &mut Request) -> Result<StatusCode> {
    match request.param("code")? {
        code @ 200..600 => Ok(StatusCode::from_u16(code)?),
        _ => Err(Error::bad_request("the status must be from 200 to 599")),
    }
}

async fn sleep(request: &mut Request) -> Result<&'static str> {
    let millis: u32 = request.param("ms")?;
    time::sleep(Duration::from_millis(millis.into())).await?;
    Ok("slept")
}

fn spin(request: &mut Request) -> Result<String> {
    let (start, duration) = (Instant::now(), Duration::from_micros(request.param("us")?));
    if duration > Duration::from_secs(10) {
        return Err(Error::bad_request("a spin lasts at most 10 seconds"));
    }
    while start.elapsed() < duration {}
    Ok(anser::worker().index.to_string())
}

fn events(_: &mut Request) -> Response {
    Response::events(async |events| {
        for count in 0_u64.. {
            let count = count.to_string();
            events.send(ServerEvent::new(&count).with_id(&count)).await;
            time::sleep(Duration::from_secs(1)).await?;
        }
        Ok(())
    })
}
