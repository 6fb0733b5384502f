//! A run of pipelined commands, spread over the shards and answered in order.

use std::hash::BuildHasher;
use std::{io, vec};

use anser::{Conn, Local, coro, sync, worker};
use rustc_hash::FxBuildHasher;

use crate::command::{self, Step};
use crate::reply::{Reply, Writer};
use crate::request::Parser;
use crate::shard::{Action, Shard};

/// A batch ends with the command that takes it past this many steps, so that others get a turn.
const STEPS_MAX: usize = 1024;

pub(crate) struct Batch {
    writer: Writer,
    /// The replies from the first that another core must give. Earlier ones are written already.
    slots: Vec<Slot>,
    /// What is asked of each core. Empty while nothing is.
    orders: Vec<Vec<(Box<[u8]>, Action)>>,
}

enum Slot {
    Ready(Reply),
    /// The next reply from that core.
    From(usize),
}

/// What a connection goes on with.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    Batch,
    Request,
    RestOfRequest,
    Close,
}

impl Batch {
    pub(crate) fn new(conn: Conn) -> Self {
        Self { writer: Writer::new(conn), slots: Vec::new(), orders: Vec::new() }
    }

    /// Consumes whole commands from the input, and does what this core's shard can.
    pub(crate) fn fill(&mut self, parser: &mut Parser, own: &mut Shard) -> Next {
        let (conn, here) = (self.writer.conn, worker());
        let (input, mut consumed, mut steps) = (conn.input(), 0, 0);
        let next = loop {
            let request = match parser.parse(&input[consumed..]) {
                Ok(Some(request)) => request,
                Ok(None) if consumed == input.len() => break Next::Request,
                Ok(None) => break Next::RestOfRequest,
                Err(problem) => {
                    self.answer(Reply::Error(format!("Protocol error: {problem}").into()));
                    break Next::Close;
                }
            };
            consumed += request.size;
            command::interpret(&request, |step| {
                steps += 1;
                match step {
                    Step::Reply(reply) => self.answer(reply),
                    Step::Apply(key, action) => match owner(key, here.count) {
                        core if core == here.index => self.answer(own.apply(key, action)),
                        core => {
                            self.orders.resize_with(here.count, Vec::new);
                            self.orders[core].push((key.into(), action));
                            self.slots.push(Slot::From(core));
                        }
                    },
                }
            });
            if steps >= STEPS_MAX {
                break Next::Batch;
            }
        };
        conn.consume(consumed);
        next
    }

    /// Has the other cores do their parts side by side, and writes the remaining replies.
    #[coro]
    pub(crate) async fn finish(batch: Self, shard: Local<Shard>) -> io::Result<()> {
        let Batch { mut writer, slots, orders } = batch;
        let calls = Vec::from_iter(orders.into_iter().enumerate().map(|(core, orders)| {
            let asked = !orders.is_empty();
            let apply = move |own: &mut Shard| {
                Vec::from_iter(orders.into_iter().map(|(key, action)| own.apply(&key, action)))
            };
            asked.then(|| sync::on_core(core, move || shard.with(apply)))
        }));
        let mut answers: Vec<vec::IntoIter<Reply>> = Vec::new();
        for call in calls {
            let replies = match call {
                Some(call) => call.await?,
                None => Vec::new(),
            };
            answers.push(replies.into_iter());
        }
        for slot in slots {
            writer.write(match slot {
                Slot::Ready(reply) => reply,
                Slot::From(core) => answers[core].next().expect("each order has its reply"),
            });
        }
        Ok(())
    }

    fn answer(&mut self, reply: Reply) {
        match self.slots.is_empty() {
            true => self.writer.write(reply),
            false => self.slots.push(Slot::Ready(reply)),
        }
    }
}

fn owner(key: &[u8], cores: usize) -> usize {
    (((FxBuildHasher.hash_one(key) & u64::from(u32::MAX)) * cores as u64) >> 32) as usize
}
