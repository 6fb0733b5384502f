//! Frames as plain values.

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::thread;

use anser_coro::{Coroutine, Progress, Step, coro};

#[coro(yield = u32, resume = u32, fork)]
async fn sum(count: u32) -> u32 {
    let mut total = 0;
    for _ in 0..count {
        total += yield_!(total);
    }
    total
}

fn panic_message(run: impl FnOnce()) -> String {
    let payload = panic::catch_unwind(AssertUnwindSafe(run)).unwrap_err();
    *payload.downcast().unwrap()
}

#[test]
fn resume_on_a_fresh_frame_starts_it_and_ignores_the_value() {
    let mut frame = sum(1);
    assert_eq!(frame.progress(), Progress::Fresh);
    assert_eq!(frame.resume(&mut (), 100), Step::Yield(0));
    assert_eq!(frame.progress(), Progress::Waiting(0));
    assert_eq!(frame.resume(&mut (), 5), Step::Done(5));
    assert_eq!(frame.progress(), Progress::Finished);
}

#[test]
fn misused_frame_panics_with_its_name() {
    let mut frame = sum(0);
    assert_eq!(frame.start(&mut ()), Step::Done(0));
    let resumed = panic_message(|| _ = frame.resume(&mut (), 0));
    assert_eq!(resumed, "coroutine `sum` resumed after it finished");
    let started = panic_message(|| _ = frame.start(&mut ()));
    assert_eq!(started, "coroutine `sum` started twice");
}

#[test]
fn fork_goes_its_own_way_on_another_thread() {
    let mut frame = sum(2);
    assert_eq!(frame.start(&mut ()), Step::Yield(0));
    assert_eq!(frame.resume(&mut (), 1), Step::Yield(1));
    let mut fork = frame.clone();
    let forked = thread::spawn(move || fork.resume(&mut (), 20));
    assert_eq!(frame.resume(&mut (), 10), Step::Done(11));
    assert_eq!(forked.join().unwrap(), Step::Done(21));
}

#[test]
fn local_that_ends_before_the_wait_leaves_the_frame_send() {
    #[coro(yield = usize)]
    async fn count() {
        let shared = Rc::new(1);
        let owners = Rc::strong_count(&shared);
        drop(shared);
        yield_!(owners);
    }
    let frame = count();
    assert!(thread::spawn(move || frame.eq([1])).join().unwrap());
}

#[test]
fn generator_may_borrow_its_parameters_and_is_fused() {
    #[coro(yield = &'a T)]
    async fn every_other<'a, T>(items: &'a [T])
    where
        T: Display,
    {
        for item in items.iter().step_by(2) {
            yield_!(item);
        }
    }
    let mut items = every_other(&[1, 2, 3]);
    assert!(items.by_ref().eq([&1, &3]));
    assert_eq!(items.next(), None);
}

#[test]
fn methods_take_self_by_value_or_by_reference() {
    struct Counter {
        next: u32,
    }

    impl Counter {
        #[coro(yield = String)]
        async fn up_to(mut self, end: u32) -> Self {
            while self.next < end {
                let next = self.next;
                self.skip().await;
                yield_!(format!("{next} {}", self.next));
            }
            self
        }

        #[coro(yield = String)]
        async fn borrowing(&mut self) -> impl Display {
            yield_!(self.next.to_string());
            self.next += 1;
            self.next
        }
    }

    impl Counter {
        fn skip(&mut self) -> impl Coroutine<Yield = String, Resume = (), Output = ()> + use<> {
            #[coro(yield = String)]
            async fn nothing() {}
            self.next += 1;
            nothing()
        }
    }

    let mut frame = Counter { next: 1 }.up_to(2);
    assert!(matches!(frame.start(&mut ()), Step::Yield(text) if text == "1 2"));
    let Step::Done(mut counter) = frame.resume(&mut (), ()) else { panic!("one turn only") };
    let mut frame = counter.borrowing();
    assert!(matches!(frame.start(&mut ()), Step::Yield(text) if text == "2"));
    assert!(matches!(frame.resume(&mut (), ()), Step::Done(next) if next.to_string() == "3"));
}

#[test]
fn boxed_frame_may_await_itself() {
    type Walk = Box<dyn Coroutine<Yield = u32, Resume = (), Output = ()>>;

    #[coro(yield = u32)]
    async fn ruler(height: u32) {
        if height > 0 {
            (Box::new(ruler(height - 1)) as Walk).await;
            yield_!(height);
            (Box::new(ruler(height - 1)) as Walk).await;
        }
    }
    assert!(ruler(3).eq([1, 2, 1, 3, 1, 2, 1]));
}

#[test]
fn layout_lists_what_each_wait_stores() {
    let frame = sum(1);
    let line = frame.layout().waits[0].line;
    let source = include_str!("values.rs").lines().nth(line as usize - 1);
    assert_eq!(source.unwrap().trim(), "total += yield_!(total);");
    assert_eq!(
        frame.layout().to_string(),
        format!("sum: 16 bytes\n  fresh: count 4\n  line {line}: total 4, (iterator) 8")
    );
}
