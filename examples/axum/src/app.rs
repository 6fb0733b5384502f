//! An ordinary axum application, which knows nothing of Anser.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::body::Body;
use axum::extract::multipart::MultipartError;
use axum::extract::{ConnectInfo, Multipart, Path, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::stream;
use serde::Serialize;
use tower_http::timeout::TimeoutLayer;

/// The application's routes.
pub fn app() -> Router {
    let timeout = Duration::from_millis(500);
    let timeout = TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, timeout);
    Router::new()
        .route("/json", get(async || Json(Message { message: "Hello, World!" })))
        .route("/sort", post(sort))
        .route("/echo", post(async |body: Body| body))
        .route("/upload", post(upload))
        .route("/peer", get(async |peer: ConnectInfo<SocketAddr>| peer.to_string()))
        .route("/events", get(events))
        .route("/ws", get(websocket))
        .route("/sleep/{ms}", get(sleep).layer(timeout))
}

#[derive(Serialize)]
struct Message {
    message: &'static str,
}

async fn sort(Json(mut numbers): Json<Vec<i64>>) -> Json<Vec<i64>> {
    numbers.sort_unstable();
    Json(numbers)
}

/// The size of each part.
async fn upload(mut parts: Multipart) -> Result<Json<Vec<usize>>, MultipartError> {
    let mut sizes = Vec::new();
    while let Some(part) = parts.next_field().await? {
        sizes.push(part.bytes().await?.len());
    }
    Ok(Json(sizes))
}

async fn events() -> impl IntoResponse {
    Sse::new(stream::unfold(0_u64, async |count| {
        tokio::time::sleep(Duration::from_millis(100)).await;
        Some((Ok::<_, Infallible>(Event::default().data(count.to_string())), count + 1))
    }))
}

async fn websocket(upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async |mut socket| {
        while let Some(Ok(message)) = socket.recv().await {
            if socket.send(message).await.is_err() {
                break;
            }
        }
    })
}

async fn sleep(Path(millis): Path<u32>) -> &'static str {
    tokio::time::sleep(Duration::from_millis(millis.into())).await;
    "slept"
}
