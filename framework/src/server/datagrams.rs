//! Serving UDP: a socket on each worker, and a task for each datagram.

use std::rc::Rc;
use std::sync::Arc;

use anser_reactor::monitor::Shed;
use anser_reactor::task::Outcome;

use super::Server;
use super::bind::Place;
use crate::monitor::log_limited;
use crate::net::{Datagram, UdpSocket};
use crate::{select, task, until_drain};

/// The most handlers that wait at once for one socket. Further datagrams are dropped.
const HANDLERS_MAX: usize = 16_384;

/// A UDP address and what serves it.
pub(super) struct UdpEndpoint {
    pub(super) place: Place,
    start: Start,
}

/// Starts a handler, which holds the token until it ends.
type Start = Arc<dyn Fn(UdpSocket, Datagram, Rc<()>) + Send + Sync>;

impl Server {
    /// Serves the addresses added since the last `serve` over UDP. Each worker has its own
    /// socket, and `handler` runs as a task for each datagram.
    ///
    /// While 16,384 handlers wait on one worker, further datagrams are dropped. A drain stops
    /// receiving and lets the handlers finish.
    ///
    /// ```no_run
    /// use anser::net::{Datagram, UdpSocket};
    ///
    /// let echo = |socket: UdpSocket, it: Datagram| socket.send_to(it.bytes, it.peer);
    /// anser::Server::bind("127.0.0.1:7000").serve_udp(echo).run()?;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn serve_udp<W>(
        mut self,
        handler: impl Fn(UdpSocket, Datagram) -> W + Send + Sync + 'static,
    ) -> Self
    where
        W: IntoFuture<Output: Outcome> + 'static,
    {
        let handler = Arc::new(handler);
        let start: Start = Arc::new(move |socket, datagram, token| {
            // Called within the task, so that a panic ends only that.
            let handler = handler.clone();
            task::spawn_now(async move {
                let _token = token;
                handler(socket, datagram).await.report();
            });
        });
        let places = self.take_unserved().into_iter();
        self.udp.extend(places.map(|place| UdpEndpoint { place, start: start.clone() }));
        self
    }
}

impl UdpEndpoint {
    /// The same service at another place.
    pub(super) fn at(&self, place: Place) -> Self {
        Self { place, start: self.start.clone() }
    }

    /// Receives until the drain.
    pub(super) fn serve(&self, socket: UdpSocket) -> impl Future<Output = ()> + use<> {
        let (start, token) = (self.start.clone(), Rc::new(()));
        async move {
            let handle = |datagram| {
                if Rc::strong_count(&token) <= HANDLERS_MAX {
                    start(socket.clone(), datagram, token.clone());
                } else {
                    Shed::Datagram.count();
                }
            };
            let receiving = async {
                loop {
                    match socket.recv().await {
                        Ok(datagram) => handle(datagram),
                        // Such an error is about one earlier datagram, and is reported once.
                        Err(error) => log_limited!(debug, %error, "a UDP socket reported an error"),
                    }
                }
            };
            let _: crate::Either<_, ()> = select(until_drain(), receiving).await;
            socket.take_rest_of_batch().into_iter().for_each(handle);
        }
    }
}
