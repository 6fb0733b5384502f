//! A store that speaks the Redis protocol. Each core owns the keys that hash to it, so nothing
//! is locked: a connection's task asks the owners, with one call to each for a whole pipeline.

mod batch;
mod command;
mod reply;
mod request;
mod shard;

use std::io;

use anser::{Conn, Local, Server, coro, task};

use crate::batch::{Batch, Next};
use crate::request::{Parser, REQUEST_MAX};
use crate::shard::Shard;

/// Many clients write a whole pipeline before they read any of it, so this many bytes of replies
/// may wait for one.
const BACKLOG_MAX: usize = 256 << 20;

/// Has `server` serve the store on its addresses.
pub fn mount(server: Server) -> Server {
    let shard = Local::new();
    server
        .state(shard, move |_| async move {
            task::spawn_background(shard::sweep(shard));
            Ok(Shard::default())
        })
        .suggest_limits(|limits| {
            limits.input_max = 2 * REQUEST_MAX;
            limits.output_max = BACKLOG_MAX;
        })
        .serve(move |conn| session(conn, shard))
}

#[coro]
async fn session(conn: Conn, shard: Local<Shard>) -> io::Result<()> {
    let mut parser = Parser::default();
    loop {
        let mut batch = Batch::new(conn);
        let next = shard.with(|own| batch.fill(&mut parser, own));
        Batch::finish(batch, shard).await?;
        let receive = match next {
            Next::Request => conn.recv().at_rest(),
            Next::RestOfRequest => conn.recv(),
            Next::Batch if conn.queued() > BACKLOG_MAX => {
                conn.flush().await?;
                continue;
            }
            Next::Batch => {
                task::yield_now().await?;
                continue;
            }
            Next::Close => return Ok(()),
        };
        if receive.await? == 0 {
            return Ok(());
        }
    }
}
