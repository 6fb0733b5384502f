//! When a handler is dropped, and when it is not.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anser::{Server, time};
use anser_http::{Body, Handler, Method, Request, Result, Router, middleware};

use crate::client::{Client, PATIENCE, Site, get};

/// Reports a handler's progress, and its drop.
struct Witness(Sender<&'static str>);

impl Witness {
    fn start(events: &Sender<&'static str>) -> Self {
        _ = events.send("started");
        Self(events.clone())
    }

    async fn work(self, millis: u64) -> Result<()> {
        time::sleep(Duration::from_millis(millis)).await?;
        _ = self.0.send("finished");
        Ok(())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        _ = self.0.send("dropped");
    }
}

struct Scene {
    site: Site,
    events: Receiver<&'static str>,
}

impl Scene {
    fn new(handler: impl FnOnce(Sender<&'static str>) -> Handler) -> Self {
        let (sender, events) = channel();
        let router = Router::new().route(Method::GET, "/", handler(sender));
        let hasty = |server: Server| server.drain_timeout(Duration::from_millis(100));
        let site = Site::with(router, hasty);
        Self { site, events }
    }

    fn begin(&self) -> Client {
        let client = self.site.send(&get("/"));
        self.expect("started");
        client
    }

    #[track_caller]
    fn expect(&self, event: &str) {
        assert_eq!(self.events.recv_timeout(PATIENCE), Ok(event));
    }
}

fn working(millis: u64, events: Sender<&'static str>) -> Handler {
    Handler::new_async(async move |_| Witness::start(&events).work(millis).await)
}

fn hurried(handler: Handler) -> Handler {
    handler.layer(middleware::timeout(Duration::from_millis(10)))
}

#[test]
fn reset_drops_the_handler() {
    let scene = Scene::new(|events| working(60_000, events));
    scene.begin().reset();
    scene.expect("dropped");
}

#[test]
fn close_lets_the_handler_finish() {
    let scene = Scene::new(|events| working(100, events));
    drop(scene.begin());
    scene.expect("finished");
}

#[test]
fn timeout_drops_the_handler_and_answers_503() {
    let scene = Scene::new(|events| hurried(working(60_000, events)));
    assert_eq!(scene.begin().reply().status, 503);
    scene.expect("dropped");
}

#[test]
fn drain_deadline_drops_any_handler() {
    let scene = Scene::new(|events| working(60_000, events).run_to_completion());
    let _client = scene.begin();
    scene.site.0.drain();
    scene.expect("dropped");
}

#[test]
fn run_to_completion_outlasts_a_reset_and_a_timeout() {
    let scene = Scene::new(|events| working(200, events).run_to_completion());
    scene.begin().reset();
    scene.expect("finished");
    scene.expect("dropped");
    assert_eq!(scene.begin().reply().status, 204);

    let scene = Scene::new(|events| hurried(working(1000, events).run_to_completion()));
    assert_eq!(scene.begin().reply().status, 503);
    scene.expect("finished");
}

#[test]
fn handler_learns_of_a_close_and_of_a_reset() {
    let scene = Scene::new(|events| {
        Handler::new_async(async move |request: &mut Request| {
            _ = events.send("started");
            request.disconnected().await;
            _ = events.send("told");
        })
    });
    for leave in [drop, Client::reset] {
        leave(scene.begin());
        scene.expect("told");
    }
}

#[test]
fn producer_is_dropped_once_its_bytes_cannot_be_sent() {
    let scene = Scene::new(|events| {
        Handler::new(move |_| {
            let witness = Witness::start(&events);
            Body::stream(async move |out| {
                let _witness = witness;
                loop {
                    out.send("tick").await;
                    time::sleep(Duration::from_millis(10)).await?;
                }
            })
        })
    });
    let mut client = scene.begin();
    client.head();
    client.chunk();
    drop(client);
    scene.expect("dropped");
}
