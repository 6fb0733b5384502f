//! Serving a router: its state on each core, and the connections that use it.

mod answers;
mod http1;
mod http2;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anser::time::{self, Instant};
use anser::{Conn, Local, Server, Service};

use self::answers::Answers;
use crate::Router;
use crate::body::Upgrade;
use crate::routing::{App, Routes};
use crate::wire::date::{self, Date};

const IDLE_TIMEOUT: Duration = Duration::from_secs(75);

impl Service<Self> for Router {
    fn mount(self, server: Server) -> Server {
        let head_max = self.limits.unwrap_or_default().head_max;
        let routes = Routes::new(self).map(Arc::new).map_err(|error| error.to_string());
        let core = Local::new();
        server
            .state(core, move |_| {
                let routes = routes.clone();
                async { routes.map(Core::new).map_err(io::Error::other) }
            })
            .offer_protocols(&["h2", "http/1.1", "http/1.0"])
            .suggest_limits(|limits| {
                limits.idle_timeout = Some(IDLE_TIMEOUT);
                limits.input_max = limits.input_max.max(head_max);
            })
            .serve_movable(move |conn| http1::serve(conn, core))
    }
}

/// What one core's connections to one router share.
struct Core {
    app: Rc<App>,
    /// The value of the `date` field, and when its second ends.
    date: Cell<(Date, Instant)>,
    /// Room to put responses together, lent to one connection at a time.
    scratch: Cell<Vec<u8>>,
    /// Upgrades that an exchange has left for its connection's loop, which resumes next.
    upgrades: RefCell<Vec<(Conn, Upgrade)>>,
    http2: http2::Shared,
    http1_answers: Answers,
    http2_answers: Answers,
}

impl Core {
    fn new(routes: Arc<Routes>) -> Self {
        Self {
            app: App::new(routes),
            date: Cell::new(current_date()),
            scratch: Cell::default(),
            upgrades: RefCell::default(),
            http2: http2::Shared::default(),
            http1_answers: Answers::new("HTTP/1.1"),
            http2_answers: Answers::new("HTTP/2"),
        }
    }

    #[inline]
    fn date(&self, now: Instant) -> Date {
        if now >= self.date.get().1 {
            self.date.set(current_date());
        }
        self.date.get().0
    }
}

#[cold]
fn current_date() -> (Date, Instant) {
    let unix_time = time::unix_time();
    let rest_of_second = Duration::from_secs(unix_time.as_secs() + 1) - unix_time;
    (date::format(unix_time), time::now() + rest_of_second)
}
