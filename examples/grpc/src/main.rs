//! Serves tonic's health and reflection services, and makes each kind of call to them.

use std::error::Error;

use anser::{Server, ServerHandle};
use anser_http::{Handler, Method, Router};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Code;
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_health::server::HealthReporter;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Result<()> {
    let (server, reporter) = serve()?;
    let channel =
        Channel::from_shared(format!("http://{}", server.local_addr()))?.connect().await?;
    call_unary(channel.clone()).await?;
    watch(channel.clone(), &reporter).await?;
    converse(channel).await?;
    println!("done");
    Ok(())
}

fn serve() -> Result<(ServerHandle, HealthReporter)> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = tonic_reflection::server::Builder::configure().build_v1()?;
    let router = Router::new()
        .route(Method::POST, "/grpc.health.v1.Health/{method}", Handler::tower(health))
        .route(
            Method::POST,
            "/grpc.reflection.v1.ServerReflection/{method}",
            Handler::tower(reflection),
        );
    Ok((Server::bind("127.0.0.1:0").serve(router).workers(1).start()?, reporter))
}

async fn call_unary(channel: Channel) -> Result<()> {
    let mut client = HealthClient::new(channel);
    let answer = client.check(HealthCheckRequest::default()).await?;
    assert_eq!(answer.get_ref().status(), ServingStatus::Serving);

    // A message of many windows, which fails with a status in place of an answer.
    let refusal = client.check(HealthCheckRequest { service: "x".repeat(3 << 20) }).await;
    assert_eq!(refusal.err().map(|status| status.code()), Some(Code::NotFound));
    Ok(())
}

/// The server streams, until the client cancels.
async fn watch(channel: Channel, reporter: &HealthReporter) -> Result<()> {
    let watched = HealthClient::new(channel).watch(HealthCheckRequest::default()).await?;
    let mut updates = watched.into_inner();
    for expected in [ServingStatus::Serving, ServingStatus::NotServing] {
        assert_eq!(updates.message().await?.map(|update| update.status()), Some(expected));
        reporter.set_service_status("", tonic_health::ServingStatus::NotServing).await;
    }
    Ok(())
}

/// Both sides stream, and each question waits for the answer before it.
async fn converse(channel: Channel) -> Result<()> {
    let (questions, queue) = mpsc::channel(1);
    let mut client = ServerReflectionClient::new(channel);
    let mut answers = client.server_reflection_info(ReceiverStream::new(queue)).await?.into_inner();
    for size in [1, 100, 200_000] {
        let host = "h".repeat(size);
        let message_request = Some(MessageRequest::ListServices(String::new()));
        questions.send(ServerReflectionRequest { host: host.clone(), message_request }).await?;
        assert!(answers.message().await?.is_some_and(|answer| answer.valid_host == host));
    }
    drop(questions);
    assert_eq!(answers.message().await?, None);
    Ok(())
}
