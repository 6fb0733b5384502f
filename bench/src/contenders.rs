//! The servers that the benchmark compares. To add one, add a row to [`all`].

use anyhow::{Context, Result};

use crate::workloads::Service::{
    self, App, Axum, BulkEcho, Chat, Echo, FileReads, Files, Http, Http2, Http2App, Http2Tls,
    HttpBytes, HttpClose, Https, Middleware, Postgres, Proxy, Resp, Spin, Udp, WebSocket,
};

const HAPROXY_CONFIG: &str = include_str!("../peers/haproxy.cfg");
const NGINX_CONFIG: &str = include_str!("../peers/nginx.conf");
const NGINX_TLS: &str = "ssl_certificate {keys}/cert.pem; ssl_certificate_key {keys}/key.pem; \
    ssl_protocols TLSv1.3; listen {addr} ssl";

/// A way to start a server.
#[derive(Clone)]
pub struct Contender {
    pub name: String,
    pub role: Role,
    /// Words apart by spaces. [`Server::start`](crate::server::Server::start) fills in the names in braces.
    pub command: String,
    /// The text of the file that `{config}` names, filled in likewise.
    pub config: String,
}

/// What a contender's figures are used for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Floor,
    Ours,
    Peer,
}

/// Every contender but the floor, with what it serves.
#[rustfmt::skip]
pub fn all() -> Vec<(&'static [Service], Contender)> {
    let ours = |name, command| Contender::new(name, Role::Ours, &format!("{{ours}}/{command} --listen {{addr}} --workers 1"));
    let two_workers = |name, rebalance| Contender::new(name, Role::Ours, &format!("{{ours}}/http-server --listen {{addr}} --workers 2 --rebalance {rebalance}"));
    let peer = |name, command| Contender::new(name, Role::Peer, command);
    let nginx = |config| Contender { config, ..peer("nginx", "/usr/sbin/nginx -e stderr -c {config}") };
    let haproxy = |name, config| Contender { config, ..peer(name, "/usr/sbin/haproxy -db -f {config}") };
    vec![
        (&[BulkEcho], peer("tokio", "{peers}/tokio-echo {addr} 65536")),
        (&[Echo, BulkEcho], ours("anser", "echo-server")),
        (&[Echo, BulkEcho], ours("anser-async", "echo-server-async")),
        (&[Echo, BulkEcho], ours("anser-fiber", "echo-server-fiber")),
        (&[Echo, BulkEcho], ours("anser-epoll", "echo-server --driver epoll")),
        (&[Echo], ours("anser-batching", "echo-server --batching")),
        (&[Echo], peer("tokio", "{peers}/tokio-echo {addr}")),
        (&[Echo], peer("monoio", "{peers}/monoio-echo {addr}")),
        (&[Echo], peer("compio", "{peers}/compio-echo {addr} {connections}")),
        (&[Echo], peer("ringline", "{peers}/ringline-echo {addr}")),

        (&[Http, HttpBytes, HttpClose], ours("anser", "http-server")),
        (&[Http, HttpBytes, HttpClose], ours("anser-epoll", "http-server --driver epoll")),
        (&[Http], ours("anser-batching", "http-server --batching")),
        (&[Http, HttpClose], peer("hyper", "{peers}/hyper-http {addr}")),
        (&[HttpBytes], peer("hyper", "{peers}/hyper-http {addr} bulk")),
        // It ignores `Connection: close`.
        (&[Http], peer("may_minihttp", "{peers}/may-http {addr}")),
        (&[Http, HttpClose], peer("libh2o", "{peers}/h2o-http {port}")),
        (&[Http, HttpClose], nginx(NGINX_CONFIG.to_owned())),

        (&[Spin], two_workers("anser-off", "off")),
        (&[Spin], two_workers("anser", "on")),
        (&[Spin], peer("hyper", "{peers}/hyper-spin {addr}")),
        (&[Spin], peer("hyper-stealing", "{peers}/hyper-spin {addr} stealing")),

        (&[App, Middleware], ours("anser", "http-app")),
        (&[App, Middleware], peer("hyper", "{peers}/hyper-app {addr}")),
        (&[App], peer("may_minihttp", "{peers}/may-app {addr}")),
        (&[App, Middleware], peer("axum", "{peers}/axum-app {addr}")),
        (&[Axum], ours("anser", "axum-server")),
        (&[Axum], ours("anser-epoll", "axum-server --driver epoll")),
        (&[Axum], peer("tokio", "{peers}/axum-app {addr} example")),
        (&[Files], nginx(NGINX_CONFIG.to_owned())),
        (&[Files], Contender { name: "nginx-sendfile".to_owned(), ..nginx(NGINX_CONFIG.replace("sendfile off", "sendfile on")) }),
        (&[Files], ours("anser", "http-server --root {scratch}")),

        (&[Http2, Http2App], peer("libh2o", "{peers}/h2o-http {port}")),
        (&[Http2, Http2App], ours("anser", "http-server")),
        (&[Http2, Http2App], peer("hyper", "{peers}/hyper-http2 {addr}")),
        (&[Http2], nginx(NGINX_CONFIG.replace("listen {addr}", "listen {addr} http2"))),
        (&[Http2Tls], peer("libh2o", "{peers}/h2o-http {port} {keys}/cert.pem {keys}/key.pem")),
        (&[Http2Tls], ours("anser", "http-server --tls-cert {keys}/cert.pem --tls-key {keys}/key.pem")),
        (&[Http2Tls], peer("hyper", "{peers}/hyper-http2 {addr} {keys}")),

        (&[Proxy], ours("anser", "proxy-server --upstream {upstream}")),
        (&[Proxy], ours("anser-epoll", "proxy-server --upstream {upstream} --driver epoll")),
        (&[Proxy], haproxy("haproxy", HAPROXY_CONFIG.to_owned())),
        (&[Proxy], haproxy("haproxy-splice", format!("{HAPROXY_CONFIG}    option splice-request\n    option splice-response\n"))),

        (&[Udp], ours("anser", "echo-server-udp")),
        (&[Udp], ours("anser-epoll", "echo-server-udp --driver epoll")),
        (&[Udp], peer("tokio", "{peers}/tokio-io {addr}")),
        (&[Udp], peer("compio", "{peers}/compio-io {addr}")),
        (&[FileReads], ours("anser", "file-reads {bench}")),
        (&[FileReads], peer("tokio", "{peers}/tokio-io {addr} {bench}")),
        (&[FileReads], peer("compio", "{peers}/compio-io {addr} {bench}")),

        (&[Https], ours("anser", "http-server --tls-cert {keys}/cert.pem --tls-key {keys}/key.pem")),
        (&[Https], peer("hyper", "{peers}/hyper-https {addr} {keys}")),
        (&[Https], nginx(NGINX_CONFIG.replace("listen {addr}", NGINX_TLS))),

        (&[Postgres], peer("tokio", "{peers}/hyper-postgres {addr}")),
        (&[Postgres], ours("anser", "postgres-server")),
        (&[Postgres], ours("anser-via-tokio", "postgres-server --via-tokio")),

        (&[Chat], peer("axum", "{peers}/axum-chat {addr}")),
        (&[WebSocket, Chat], ours("anser", "http-server")),
        (&[WebSocket], peer("fastwebsockets", "{peers}/fastwebsockets-echo {addr}")),

        (&[Resp], ours("anser", "kv-server")),
        (&[Resp], ours("anser-epoll", "kv-server --driver epoll")),
        (&[Resp], Contender { config: "save \"\"".to_owned(), ..peer("redis", "redis-server {config} --bind 127.0.0.1 --port {port} --dir {scratch}") }),
    ]
}

impl Contender {
    fn new(name: &str, role: Role, command: &str) -> Self {
        Self { name: name.to_owned(), role, command: command.to_owned(), config: String::new() }
    }

    /// The floor for one of its [protocols](crate::floor::Protocol).
    pub fn floor(protocol: &str) -> Self {
        Self::new("floor", Role::Floor, &format!("{{bench}} floor {protocol} --listen {{addr}}"))
    }

    /// What stands behind a proxy.
    pub fn upstream() -> Self {
        Self::new("upstream", Role::Ours, "{ours}/echo-server --listen {addr} --workers 1")
    }

    /// Reads `NAME=COMMAND`.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, command) = text.split_once('=').context("expected NAME=COMMAND")?;
        Ok(Self::new(name, Role::Ours, command))
    }
}
