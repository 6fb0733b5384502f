//! The application on axum and tokio, or `examples/axum`'s when the second argument is `example`.

#[path = "../../../../examples/axum/src/app.rs"]
mod example;

use std::io;
use std::net::SocketAddr;

use axum::body::Bytes;
use axum::extract::{Path, Request};
use axum::http::header::{USER_AGENT, X_FRAME_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use peers::BODY;
use peers::app::{self, Route};

fn main() -> io::Result<()> {
    let listener = peers::listener()?;
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        if std::env::args().nth(2).as_deref() == Some("example") {
            let app = example::app().into_make_service_with_connect_info::<SocketAddr>();
            return axum::serve(listener, app).await;
        }
        axum::serve(listener, router().with_state(()).into_make_service()).await
    })
}

fn router() -> Router {
    app::routes().fold(Router::new(), |router, (pattern, route)| {
        let handler = match route {
            Route::Json => get(async || Json(app::MESSAGE)),
            Route::Upload => post(async |_: Bytes| BODY),
            Route::Layered => get(async || BODY).layer(from_fn(stamp)).layer(from_fn(guard)),
            Route::Thing => get(async || BODY),
            Route::Part => get(async |Path((id, part)): Path<(u64, u64)>| {
                (part < id).then_some(BODY).ok_or(StatusCode::NOT_FOUND)
            }),
        };
        router.route(&pattern, handler)
    })
}

async fn guard(request: Request, next: Next) -> Result<Response, StatusCode> {
    request.headers().get(USER_AGENT).ok_or(StatusCode::FORBIDDEN)?;
    Ok(next.run(request).await)
}

async fn stamp(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    response.headers_mut().insert(X_FRAME_OPTIONS, const { HeaderValue::from_static("DENY") });
    response
}
