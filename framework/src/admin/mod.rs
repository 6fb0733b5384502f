//! The pages of the admin address. `server::admin` gives them a loop of their own.

mod responder;

use std::sync::Arc;

pub(crate) use self::responder::answer;
use self::responder::{Reply, Status};
use crate::server::Control;

/// The server that the pages are about.
pub(crate) struct Subject {
    pub(crate) control: Arc<Control>,
}

impl Subject {
    async fn page(&self, path: &str, _query: &str) -> Reply {
        match path {
            "/healthz" => Reply::line(Status::Ok, "ok"),
            "/readyz" if self.control.is_ready() => Reply::line(Status::Ok, "ready"),
            "/readyz" => Reply::line(Status::Unavailable, "draining"),
            _ => Reply::line(Status::NotFound, "the pages are /healthz and /readyz"),
        }
    }
}
