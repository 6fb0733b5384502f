//! Tasks that do not outlive the code that started them.

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use anser_coro::{Coroutine, Step};
use pin_project_lite::pin_project;

use super::{JoinHandle, TaskId, spawn};
use crate::{Armed, Event, Failure, Wait};

/// A group of tasks that ends only when all of them have: [`join`](Self::join) waits for
/// them, and dropping the scope drops them where they wait.
///
/// ```
/// use anser::task::Scope;
///
/// # anser::block_on(async {
/// let scope = Scope::new();
/// let sum = scope.spawn(async { 2 + 2 });
/// scope.spawn(anser::time::sleep(std::time::Duration::from_millis(5)));
/// scope.join().await?;
/// assert_eq!(sum.await?, 4);
/// # std::io::Result::Ok(()) }).unwrap().unwrap();
/// ```
#[derive(Debug, Default)]
#[must_use = "dropping a scope aborts its tasks"]
pub struct Scope {
    children: RefCell<Vec<TaskId>>,
    panicked: Rc<Cell<bool>>,
}

impl Scope {
    /// A scope without tasks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Like [`spawn`], for a task of this scope.
    pub fn spawn<W: IntoFuture<IntoFuture: 'static, Output: 'static>>(
        &self,
        work: W,
    ) -> JoinHandle<W::Output> {
        let child = spawn(Child { work: work.into_future(), panicked: self.panicked.clone() });
        let mut children = self.children.borrow_mut();
        // Ended tasks are squeezed out before the list grows, so a scope can last for ever.
        if children.len() == children.capacity() {
            children.retain(|child| child.is_live());
            let live = children.len();
            children.reserve(live);
        }
        children.push(child.id());
        child
    }

    /// [Cancels](TaskId::cancel) each of its tasks.
    pub fn cancel(&self) {
        self.children.borrow().iter().for_each(|child| child.cancel());
    }

    /// Waits until all its tasks have ended, and fails if any of them panicked.
    ///
    /// If the waiting task is cancelled, so are they, and the error comes once they have ended.
    /// If this is given up, as by a timeout, they are dropped with the scope.
    pub fn join(self) -> ScopeJoin {
        ScopeJoin { scope: self, cancelled: false }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.children.get_mut().drain(..).rev().for_each(TaskId::abort);
    }
}

pin_project! {
    struct Child<F> {
        #[pin]
        work: F,
        panicked: Rc<Cell<bool>>,
    }
}

impl<F: Future> Future for Child<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        struct Alarm<'a>(&'a Cell<bool>);

        impl Drop for Alarm<'_> {
            fn drop(&mut self) {
                self.0.set(true);
            }
        }

        let this = self.project();
        let alarm = Alarm(this.panicked);
        let outcome = this.work.poll(cx);
        std::mem::forget(alarm);
        outcome
    }
}

/// The operation behind [`Scope::join`].
#[derive(Debug)]
#[must_use = "an operation does nothing until it is awaited"]
pub struct ScopeJoin {
    scope: Scope,
    cancelled: bool,
}

impl Coroutine for ScopeJoin {
    type Yield = Wait;
    type Resume = Event;
    type Output = io::Result<()>;

    fn start(&mut self, (): &mut ()) -> Step<Wait, io::Result<()>> {
        let children = self.scope.children.get_mut();
        while children.pop_if(|child| !child.is_live()).is_some() {}
        match children.last() {
            Some(&task) => Step::Yield(Wait::Ended { task }),
            None if self.cancelled => Step::Done(Err(Failure::Cancelled.into())),
            None if self.scope.panicked.get() => {
                Step::Done(Err(io::Error::other("a task of the scope panicked")))
            }
            None => Step::Done(Ok(())),
        }
    }

    fn resume(&mut self, (): &mut (), event: Event) -> Step<Wait, io::Result<()>> {
        if event == Event::Failed(Failure::Cancelled) {
            self.cancelled = true;
            self.scope.cancel();
        }
        self.start(&mut ())
    }
}

impl IntoFuture for ScopeJoin {
    type Output = io::Result<()>;
    type IntoFuture = Armed<Self>;

    fn into_future(self) -> Armed<Self> {
        Armed::new(self)
    }
}
