//! The pages of the admin address. `server::admin` gives them a loop of their own.

mod responder;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anser_reactor::monitor::Pulses;

pub(crate) use self::responder::answer;
use self::responder::{Reply, Status};
use crate::monitor::{Metrics, TaskCursor, TaskPage};
use crate::server::Control;
use crate::sync::Cores;

/// A worker that one handler has held for this long counts as lost, with its share of the clients.
const HOLD_MAX: Duration = Duration::from_secs(10);
const TASKS_DEFAULT: usize = 100;

/// The server that the pages are about.
pub(crate) struct Subject {
    pub(crate) control: Arc<Control>,
    pub(crate) cores: Cores,
    pub(crate) pulses: Pulses,
}

impl Subject {
    async fn page(&self, path: &str, query: &str) -> io::Result<Reply> {
        Ok(match path {
            "/healthz" => match self.pulses.holds().position(|held| held >= HOLD_MAX) {
                Some(worker) => {
                    Reply::line(Status::Unavailable, format!("worker {worker} is stuck"))
                }
                None => Reply::line(Status::Ok, "ok"),
            },
            "/readyz" if self.control.is_ready() => Reply::line(Status::Ok, "ready"),
            "/readyz" => Reply::line(Status::Unavailable, "draining"),
            "/metrics" => {
                let body = self.cores.metrics().await?.to_prometheus();
                Reply { status: Status::Ok, content_type: Metrics::PROMETHEUS_TYPE, body }
            }
            "/tasks" => self.tasks(query).await?,
            _ => Reply::line(
                Status::NotFound,
                "the pages are /healthz, /readyz, /metrics and /tasks",
            ),
        })
    }

    async fn tasks(&self, query: &str) -> io::Result<Reply> {
        let Some((from, count)) = parse_page(query) else {
            let usage = format!("expected /tasks?from=WORKER.SLOT&count=1..{}", TaskPage::SIZE_MAX);
            return Ok(Reply::line(Status::BadRequest, usage));
        };
        let page = self.cores.tasks(from, count).await?;
        let next = page.next.map(|next| format!("next: /tasks?from={next}&count={count}\n"));
        Ok(Reply::text(Status::Ok, format!("{page}{}", next.unwrap_or_default())))
    }
}

fn parse_page(query: &str) -> Option<(TaskCursor, usize)> {
    let (mut from, mut count) = (TaskCursor::default(), TASKS_DEFAULT);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=')? {
            ("from", text) => from = text.parse().ok()?,
            ("count", text) => count = text.parse().ok()?,
            _ => return None,
        }
    }
    (1..=TaskPage::SIZE_MAX).contains(&count).then_some((from, count))
}
