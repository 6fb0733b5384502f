//! In the steady state, a request costs its worker no allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use anser_http::Router;

use crate::client::{Site, chunked, get, post};

thread_local! {
    pub static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: Every call goes to the system's allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: The caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: The caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn plain_and_async_requests_allocate_nothing() {
    let layered = Router::new()
        .get_async("/", async |_| "in")
        .layer(async |request, next| next.run(request).await.with_header("x-a", "b"));
    let router = http_server::router()
        .nest("/layered", layered)
        .get("/count", |_| anser_http::Response::json(&ALLOCATIONS.get()));
    let site = Site::of(router);
    let mut client = site.connect();
    let mut count_after_round = || {
        let requests = [
            get("/"),
            "GET /json HTTP/1.1~Host: a~User-Agent: b~Accept: */*~Connection: keep-alive~~".into(),
            get("/users/7"),
            get("/layered"),
            get("/sleep/0"),
            post("/", &"x".repeat(4096)),
            chunked("/", "2~hi~0~~"),
        ];
        for request in requests.iter().cycle().take(70) {
            client.send(request);
            assert_eq!(client.reply().status, 200);
        }
        client.send(&get("/count"));
        client.reply().ok().parse::<u64>().unwrap()
    };
    // Pools fill as the timing varies and shrink when idle, so look for one steady round.
    let counts: Vec<_> = (0..8).map(|_| count_after_round()).collect();
    assert!(counts[0] > 0 && counts.windows(2).any(|pair| pair[0] == pair[1]), "{counts:?}");
}
