//! Answers every request with one Postgres query, on hyper and tokio-postgres. The database is
//! the one that `POSTGRES_ADDR` names.

use std::error::Error;
use std::sync::Arc;

use hyper::Response;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_postgres::{Client, Config, NoTls, Statement};

fn main() -> Result<(), Box<dyn Error>> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(serve())
}

async fn serve() -> Result<(), Box<dyn Error>> {
    let socket = TcpStream::connect(std::env::var("POSTGRES_ADDR")?).await?;
    socket.set_nodelay(true)?;
    let (client, connection) = Config::new().user("postgres").connect_raw(socket, NoTls).await?;
    tokio::spawn(connection);
    let greeting = client.prepare("SELECT 'Hello, ' || $1 || '!'").await?;
    let database = Arc::new((client, greeting));

    let listener = peers::listener()?;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (stream, database) = (TokioIo::new(listener.accept().await?.0), database.clone());
        let service = service_fn(move |_| greet(database.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(stream, service));
    }
}

async fn greet(
    database: Arc<(Client, Statement)>,
) -> Result<Response<String>, tokio_postgres::Error> {
    let (client, greeting) = &*database;
    let mut response = Response::new(client.query_one(greeting, &[&"World"]).await?.try_get(0)?);
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("text/plain") });
    Ok(response)
}
