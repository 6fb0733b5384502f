//! Serves an unchanged axum application on Anser.

mod app;

use std::net::SocketAddr;

use anser::Server;
use anser_http::{Handler, Router};

/// Makes `server` serve the application.
pub fn serve(server: Server) -> Server {
    let app = app::app().into_make_service_with_connect_info::<SocketAddr>();
    server.serve(Router::new().fallback(Handler::tower_with_peer(app)))
}
