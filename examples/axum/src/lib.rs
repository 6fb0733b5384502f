//! Serves an unchanged axum application on Anser.

mod app;

use std::net::SocketAddr;
use std::sync::LazyLock;

use anser::{Local, Server};
use anser_http::{Handler, Router};
use tokio::runtime::{Builder, Runtime};

/// Runs the timers of axum and tower-http, and the tasks that they spawn.
static TOKIO: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("tokio cannot start its thread")
});

/// Makes `server` serve the application.
pub fn serve(server: Server) -> Server {
    let app = app::app().into_make_service_with_connect_info::<SocketAddr>();
    // Started here, its thread does not inherit a worker's pinning.
    let tokio = LazyLock::force(&TOKIO);
    server
        .state(Local::new(), move |_| async move { Ok(tokio.enter()) })
        .serve(Router::new().fallback(Handler::tower_with_peer(app)))
}
