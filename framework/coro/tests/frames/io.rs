//! Bare `#[coro]` on server code, against a stand-in for the `anser` crate.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use anser::{Conn, coro};

mod anser {
    use std::cell::RefCell;
    use std::collections::VecDeque;
    use std::io;
    use std::pin::Pin;

    pub(super) use anser_coro::{self as coroutine, coro_in_anser as coro};
    use anser_coro::{Coroutine, Protocol, Step};

    thread_local! {
        pub(super) static ARRIVING: RefCell<VecDeque<&'static str>> = RefCell::default();
        static INPUT: RefCell<String> = RefCell::default();
        pub(super) static SENT: RefCell<String> = RefCell::default();
    }

    #[derive(Clone, Copy)]
    pub(super) enum Wait {
        Recv,
        Flush,
    }

    pub(super) type Event = Option<usize>;

    #[derive(Clone, Copy)]
    pub(super) struct Conn(pub(super) [u32; 2]);

    /// An operation of `N` words.
    pub(super) struct Operation<const N: usize>([u32; N]);

    impl Conn {
        pub(super) const fn recv(self) -> Operation<3> {
            Operation([self.0[0], self.0[1], 0])
        }

        pub(super) const fn flush(self) -> Operation<2> {
            Operation(self.0)
        }

        pub(super) fn take_input(self) -> String {
            assert_eq!(self.0, [1, 2]);
            INPUT.take()
        }

        pub(super) fn write(self, text: impl AsRef<str>) {
            assert_eq!(self.0, [1, 2]);
            SENT.with_borrow_mut(|sent| sent.push_str(text.as_ref()));
        }
    }

    impl<const N: usize> Coroutine for Operation<N> {
        type Yield = Wait;
        type Resume = Event;
        type Output = io::Result<usize>;

        fn start(&mut self, (): &mut ()) -> Step<Wait, Self::Output> {
            assert_eq!(self.0[..2], [1, 2]);
            Step::Yield(if N == 3 { Wait::Recv } else { Wait::Flush })
        }

        fn resume(&mut self, (): &mut (), event: Event) -> Step<Wait, Self::Output> {
            Step::Done(event.ok_or_else(|| io::ErrorKind::ConnectionReset.into()))
        }
    }

    fn answer(wait: Wait) -> Event {
        let Wait::Recv = wait else { return Some(0) };
        let text = ARRIVING.with_borrow_mut(VecDeque::pop_front)?;
        INPUT.with_borrow_mut(|input| input.push_str(text));
        Some(text.len())
    }

    /// Answers every wait at once.
    pub(super) struct Immediate<C>(Box<C>);

    impl<C: Coroutine<Yield = Wait, Resume = Event>> Future for Immediate<C> {
        type Output = C::Output;

        fn poll(mut self: Pin<&mut Self>, _: &mut super::Context<'_>) -> super::Poll<C::Output> {
            let mut step = self.0.start(&mut ());
            loop {
                match step {
                    Step::Yield(wait) => step = self.0.resume(&mut (), answer(wait)),
                    Step::Done(output) => return super::Poll::Ready(output),
                }
            }
        }
    }

    impl Protocol for Wait {
        type Resume = Event;
        type Future<C: Coroutine<Yield = Self, Resume = Event>> = Immediate<C>;

        fn into_future<C: Coroutine<Yield = Self, Resume = Event>>(coroutine: C) -> Immediate<C> {
            Immediate(Box::new(coroutine))
        }
    }
}

const CONN: Conn = Conn([1, 2]);

/// Awaits `handler` from a plain `async` block. Returns its result and what it sent.
fn serve<T>(handler: impl IntoFuture<Output = T>, arriving: &[&'static str]) -> (T, String) {
    anser::ARRIVING.set(arriving.iter().copied().collect());
    let task = pin!(async { (handler.await, anser::SENT.take()) });
    match task.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("every wait is answered at once"),
    }
}

#[coro]
async fn echo(conn: Conn) -> io::Result<()> {
    while conn.recv().await? > 0 {
        conn.write(conn.take_input());
        conn.flush().await?;
    }
    Ok(())
}

#[test]
fn echo_runs_in_24_bytes() {
    const fn movable<T: Send + Unpin + 'static>(frame: T) -> T {
        frame
    }
    assert_eq!(size_of_val(&echo(CONN)), 24);
    let (result, sent) = serve(movable(echo(CONN)), &["ab", "c", ""]);
    assert!(result.is_ok());
    assert_eq!(sent, "abc");
}

#[test]
fn failed_operation_returns_through_question_mark() {
    let (result, sent) = serve(echo(CONN), &["ab"]);
    assert_eq!(result.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
    assert_eq!(sent, "ab");
}

struct Reply(String);

impl Reply {
    fn line(mut self, text: impl AsRef<str>) -> Self {
        self.0.push_str(text.as_ref());
        self
    }

    fn render(self) -> String {
        self.0 + ";"
    }
}

#[coro]
async fn greet(conn: Conn, name: String) -> io::Result<usize> {
    let greeting = format!("hello {name};");
    conn.write(greeting);
    conn.flush().await?;

    let mut total = name.len() + conn.recv().await?;
    let line = conn.take_input();
    let line = line.trim();
    let parsed = line.parse::<usize>();
    total += parsed.map_err(|_| io::Error::other("not a number"))?;
    let reply = Reply(line.to_owned());
    let reply = reply.line("!");
    let last = reply.line(&name);
    conn.write(last.render());
    loop {
        match conn.recv().await {
            Ok(0) => break,
            Ok(count) => {
                total += count;
                conn.flush().await?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(total)
}

#[test]
fn ordinary_server_code_is_accepted_and_stores_only_what_it_must() {
    let frame = greet(CONN, "ann".to_owned());
    let stored = frame.layout().waits.last().unwrap().stored.iter();
    let stored: Vec<_> = stored.filter(|s| s.size > 0).map(|s| s.name).collect();
    assert_eq!(stored, ["conn", "name", "total", "line", "(awaited)"]);

    let (result, sent) = serve(frame, &[" 10", "xy", ""]);
    assert_eq!(result.unwrap(), 3 + 3 + 10 + 2);
    assert_eq!(sent, "hello ann;10!ann;");
}

#[coro(yield = char)]
async fn letter() {
    yield_!('a');
}

#[test]
fn attribute_with_arguments_needs_only_anser() {
    assert!(letter().eq(['a']));
}
