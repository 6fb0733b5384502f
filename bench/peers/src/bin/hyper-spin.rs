//! `/spin/{us}` on hyper with two threads: a runtime for each, or with the second argument
//! `stealing`, one work-stealing runtime.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;

thread_local! {
    /// Tasks of the work-stealing runtime belong to no thread, and all report 0.
    static WORKER: Cell<usize> = const { Cell::new(0) };
}

fn main() -> io::Result<()> {
    let serve =
        |stream| http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(spin));
    if env::args().nth(2).is_some_and(|mode| mode == "stealing") {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        return peers::serve_on(runtime.worker_threads(2), serve);
    }
    let cores = core_affinity::get_core_ids().expect("the cores can be listed");
    let run = move |worker, core| {
        WORKER.set(worker);
        core_affinity::set_for_current(core);
        peers::serve_on_tokio(serve)
    };
    let last = cores[cores.len() - 1];
    thread::spawn(move || run(1, last));
    run(0, cores[0])
}

async fn spin(request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let micros = request.uri().path().strip_prefix("/spin/").and_then(|text| text.parse().ok());
    let (start, duration) = (Instant::now(), Duration::from_micros(micros.unwrap_or(0)));
    while start.elapsed() < duration {}
    Ok(Response::new(WORKER.get().to_string()))
}
