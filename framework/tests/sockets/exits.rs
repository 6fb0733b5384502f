//! Loops that meet the end of their thread or process, or a panic that is hard to contain.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::{panic, process, thread};

use anser::{Driver, block_on_driver, task, time};

use crate::support::*;

on_both_drivers!(
    loop_runs_in_a_thread_locals_destructor,
    exit_from_a_task_drops_no_other_task,
    panic_whose_payload_panics_too_ends_only_its_task,
);

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn loop_runs_in_a_thread_locals_destructor(driver: Driver) {
    type Farewell = OnDrop<Box<dyn FnMut()>>;
    thread_local!(static FAREWELL: Cell<Option<Farewell>> = const { Cell::new(None) });
    let work = move || {
        // Polled with another executor's waker, so that all the loop's thread-locals are used.
        let polls = async {
            let mut sleep = time::sleep(PATIENCE).into_future();
            Pin::new(&mut sleep).poll(&mut Context::from_waker(Waker::noop())).is_pending()
        };
        block_on_driver(driver, polls).unwrap()
    };
    alone(|| {
        let (report, reports) = mpsc::channel();
        thread::spawn(move || {
            // Set before the loop's own thread-locals, so destroyed after them.
            FAREWELL.set(Some(OnDrop(Box::new(move || report.send(work()).unwrap()))));
            work();
        });
        assert_eq!(reports.recv_timeout(PATIENCE), Ok(true));
    });
}

/// `exit` runs the destructors of its thread's thread-locals, with the loop still on the stack.
fn exit_from_a_task_drops_no_other_task(driver: Driver) {
    let Some(twin) = Twin::start() else {
        let exits = async {
            let needs_the_loop = OnDrop(|| drop(task::spawn(async {})));
            task::spawn(async move { drop(needs_the_loop) });
            process::exit(7)
        };
        return block_on_driver(driver, exits).unwrap();
    };
    assert_eq!(twin.exit_code(), Some(7));
}

fn panic_whose_payload_panics_too_ends_only_its_task(driver: Driver) {
    let panics = async { panic::panic_any(OnDrop(|| panic!("in the payload's destructor"))) };
    assert!(block_on_driver(driver, async { task::spawn(panics).await.is_err() }).unwrap());
}
