//! The tasks of all workers, a page at a time.

use std::str::FromStr;
use std::{fmt, io, iter};

use anser_reactor::monitor::list_tasks;

use super::{TaskInfo, TaskState};
use crate::sync::Cores;

/// Where a page of tasks starts; by default, at the first. As text it is `WORKER.SLOT`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskCursor {
    worker: usize,
    slot: u32,
}

/// Some of a server's tasks. It displays as a table.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TaskPage {
    /// The tasks, each with its worker.
    pub tasks: Vec<(usize, TaskInfo)>,
    /// A worker that did not answer within a second, and so ends the page.
    pub silent: Option<usize>,
    /// Where the next page starts. A page can be short, or empty, and yet not the last.
    pub next: Option<TaskCursor>,
}

impl TaskPage {
    /// The most tasks on one page, which bounds how long it holds a worker.
    pub const SIZE_MAX: usize = 1000;
}

impl Cores {
    /// Lists up to `count` tasks, from 1 to [`TaskPage::SIZE_MAX`]. A task that stays on its
    /// worker while the pages are read is on exactly one of them.
    ///
    /// This needs a loop, as [`metrics`](Self::metrics) does.
    pub async fn tasks(&self, from: TaskCursor, count: usize) -> io::Result<TaskPage> {
        let (count, mut page) = (count.clamp(1, TaskPage::SIZE_MAX), TaskPage::default());
        let TaskCursor { mut worker, mut slot } = from;
        while worker < self.count() && page.tasks.len() < count && page.silent.is_none() {
            let room = count - page.tasks.len();
            match self.ask(iter::once(worker), move || list_tasks(slot, room)).await?.remove(0) {
                Some((tasks, next)) => {
                    page.tasks.extend(tasks.into_iter().map(|task| (worker, task)));
                    if let Some(next) = next {
                        slot = next;
                        break;
                    }
                }
                None => page.silent = Some(worker),
            }
            (worker, slot) = (worker + 1, 0);
        }
        page.next = (worker < self.count()).then_some(TaskCursor { worker, slot });
        Ok(page)
    }
}

impl fmt::Display for TaskPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn or_dash(value: Option<impl ToString>) -> String {
            value.map_or("-".into(), |value| value.to_string())
        }
        let mut row = |[worker, task, waits, seconds, peer, name]: [&str; 6]| {
            writeln!(f, "{worker:6} {task:16} {waits:19} {seconds:>9} {peer:21} {name}")
        };
        row(["WORKER", "TASK", "WAITS", "SECONDS", "PEER", "FUNCTION"])?;
        for (worker, task) in &self.tasks {
            let (waits, time) = match task.state {
                TaskState::Ready => ("(ready)".into(), None),
                TaskState::Waiting { on, time } => (on.to_string(), Some(time)),
                TaskState::Ended => ("(ended)".into(), None),
            };
            let seconds = or_dash(time.map(|time| format!("{:.2}", time.as_secs_f64())));
            let (peer, name) = (or_dash(task.peer), or_dash(task.name));
            row([&worker.to_string(), &task.id.to_string(), &waits, &seconds, &peer, &name])?;
        }
        self.silent.map_or(Ok(()), |worker| writeln!(f, "worker {worker} did not answer"))
    }
}

impl fmt::Display for TaskCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.worker, self.slot)
    }
}

impl FromStr for TaskCursor {
    type Err = std::num::ParseIntError;

    /// A worker's number alone is its first task.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (worker, slot) = text.split_once('.').unwrap_or((text, "0"));
        Ok(Self { worker: worker.parse()?, slot: slot.parse()? })
    }
}
