//! Answers `GET /` with one Postgres query, on a connection that each worker keeps.

use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;

use anser::tokio::TokioStream;
use anser::{Local, net, task};
use anser_http::{Result, Router};
use clap::Parser;
use tokio_postgres::{Client, Config, NoTls, Statement};

/// Answers `GET /` with one Postgres query.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: anser::cli::Flags,
    /// A database that trusts the user `postgres`
    #[arg(long, value_name = "ADDR", env = "POSTGRES_ADDR")]
    postgres: SocketAddr,
    /// Reach it through tokio's thread, and not on the worker's own socket
    #[arg(long)]
    via_tokio: bool,
}

struct Database {
    client: Client,
    greeting: Statement,
}

impl Database {
    async fn open(address: SocketAddr, via_tokio: bool) -> io::Result<Self> {
        let mut config = Config::new();
        config.user("postgres");
        let client = if via_tokio {
            let socket = tokio::net::TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            let (client, connection) =
                config.connect_raw(socket, NoTls).await.map_err(io::Error::other)?;
            tokio::spawn(connection);
            client
        } else {
            let socket = TokioStream::from(net::connect(address).await?);
            let (client, connection) =
                config.connect_raw(socket, NoTls).await.map_err(io::Error::other)?;
            // In the background, since a drain would otherwise wait for it to end.
            task::spawn_background(connection);
            client
        };
        let greeting = client.prepare("SELECT 'Hello, ' || $1 || '!'").await;
        Ok(Self { client, greeting: greeting.map_err(io::Error::other)? })
    }

    async fn greet(&self, name: &str) -> Result<String> {
        Ok(self.client.query_one(&self.greeting, &[&name]).await?.try_get(0)?)
    }
}

fn main() -> ExitCode {
    let Args { server, postgres, via_tokio } = Args::parse();
    let database = Local::<Database>::new();
    let router = Router::new().get_async("/", async move |_| database.share().greet("World").await);
    let server = server.into_server("127.0.0.1:8080").restartable();
    anser::cli::run(
        server.state(database, move |_| Database::open(postgres, via_tokio)).serve(router),
    )
}
