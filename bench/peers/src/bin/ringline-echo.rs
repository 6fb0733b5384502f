//! Echo on ringline, by its fastest path: the loop forwards each buffer without waking a task.

use std::error::Error;

use ringline::{AsyncEventHandler, ConfigBuilder, ConnCtx, RinglineBuilder};

struct Echo;

impl AsyncEventHandler for Echo {
    fn on_accept(&self, conn: ConnCtx) -> impl Future<Output = ()> + 'static {
        echo(conn)
    }

    fn create_for_worker(_: usize) -> Self {
        Echo
    }
}

async fn echo(conn: ConnCtx) {
    conn.run_direct_echo().await;
}

fn main() -> Result<(), Box<dyn Error>> {
    let config = ConfigBuilder::new()
        .workers(1)
        .pin_to_core(false)
        .backlog(peers::BACKLOG)
        .sq_entries(4096)
        .recv_buffer(1024, peers::BUFFER_SIZE as u32)
        .tick_timeout_us(0)
        .build()?;
    let builder = RinglineBuilder::new(config).bind(peers::address());
    let (_shutdown, workers) = builder.launch::<Echo>()?;
    for worker in workers {
        worker.join().expect("the worker does not panic")?;
    }
    Ok(())
}
