//! Calls sqlx, redis and reqwest as on tokio, and hyper's client on the worker's own socket.

use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;

use anser::tokio::TokioStream;
use anser::{Local, net, task};
use anser_http::{Result, Router};
use clap::Parser;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use redis::AsyncTypedCommands;
use redis::aio::MultiplexedConnection;
use sqlx::PgPool;

/// Calls a backend at each of /sqlx, /redis, /reqwest and /hyper.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: anser::cli::Flags,
    /// A database that trusts the user `postgres`
    #[arg(long, value_name = "ADDR", env = "POSTGRES_ADDR")]
    postgres: SocketAddr,
    /// A Redis server
    #[arg(long, value_name = "ADDR", env = "REDIS_ADDR")]
    redis: SocketAddr,
    /// An HTTP server
    #[arg(long, value_name = "ADDR")]
    upstream: SocketAddr,
}

struct Backends {
    pool: PgPool,
    redis: MultiplexedConnection,
    http: reqwest::Client,
    upstream: SocketAddr,
}

impl Backends {
    async fn open(
        postgres: SocketAddr,
        redis: SocketAddr,
        upstream: SocketAddr,
    ) -> io::Result<Self> {
        let pool = PgPool::connect(&format!("postgres://postgres@{postgres}")).await;
        let redis = redis::Client::open(format!("redis://{redis}")).map_err(io::Error::other)?;
        Ok(Self {
            pool: pool.map_err(io::Error::other)?,
            redis: redis.get_multiplexed_async_connection().await.map_err(io::Error::other)?,
            http: reqwest::Client::builder().no_proxy().build().map_err(io::Error::other)?,
            upstream,
        })
    }

    async fn multiply(&self) -> Result<String> {
        let mut transaction = self.pool.begin().await?;
        let query = sqlx::query_scalar("SELECT $1 * 7").bind(6);
        let product: i32 = query.fetch_one(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(product.to_string())
    }

    async fn count(&self) -> Result<String> {
        Ok(self.redis.clone().incr("visits", 1).await?.to_string())
    }

    async fn fetch_with_reqwest(&self) -> Result<String> {
        Ok(self.http.get(format!("http://{}/", self.upstream)).send().await?.text().await?)
    }

    async fn fetch_with_hyper(&self) -> Result<Vec<u8>> {
        let socket = TokioIo::new(TokioStream::from(net::connect(self.upstream).await?));
        let (mut client, connection) = hyper::client::conn::http1::handshake(socket).await?;
        task::spawn(connection);
        let request = hyper::Request::get("/").header("host", self.upstream.to_string());
        let response = client.send_request(request.body(String::new())?).await?;
        Ok(response.collect().await?.to_bytes().into())
    }
}

fn main() -> ExitCode {
    let Args { server, postgres, redis, upstream } = Args::parse();
    let backends = Local::<Backends>::new();
    let router = Router::new()
        .get_async("/sqlx", async move |_| backends.share().multiply().await)
        .get_async("/redis", async move |_| backends.share().count().await)
        .get_async("/reqwest", async move |_| backends.share().fetch_with_reqwest().await)
        .get_async("/hyper", async move |_| backends.share().fetch_with_hyper().await);
    let server = server.into_server("127.0.0.1:8080").restartable();
    let server = server.state(backends, move |_| Backends::open(postgres, redis, upstream));
    anser::cli::run(server.serve(router))
}
