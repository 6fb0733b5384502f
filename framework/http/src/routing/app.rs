//! One core's way into the router: the seam between a wire version and all that lies above it.
//!
//! A connection takes a [blank request](App::blank_request), fills in its head,
//! body and connection, and [dispatches](App::dispatch) it. It gets the request
//! back with the response, and [recycles](App::recycle) it.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use anser::{Pooled, PooledFuture};

use super::Routes;
use super::handler::Plain;
use crate::request::Departure;
use crate::{Limits, Request, Response};

/// Each spare request keeps a few hundred bytes; a burst beyond this many is given back.
const SPARE_COUNT_MAX: usize = 1024;

pub(crate) struct App {
    routes: Arc<Routes>,
    spare: RefCell<Vec<Pooled<Request>>>,
}

pub(crate) enum Dispatched {
    Ready(Pooled<Request>, Response),
    /// The handler waits. A task must poll this soon, as it holds no waker yet.
    Waiting(Answer, Departure),
}

impl Dispatched {
    /// Where to announce that the request's client has gone.
    pub(crate) fn departure(&self) -> Departure {
        match self {
            Self::Ready(request, _) => request.departure.clone(),
            Self::Waiting(_, departure) => departure.clone(),
        }
    }
}

/// A handler at work. Dropping this drops the handler.
type Answer = PooledFuture<'static, (Pooled<Request>, Response)>;

impl App {
    pub(crate) fn new(routes: Arc<Routes>) -> Rc<Self> {
        Rc::new(Self { routes, spare: RefCell::default() })
    }

    #[inline]
    pub(crate) fn limits(&self) -> &Limits {
        &self.routes.limits
    }

    #[inline(always)]
    pub(crate) fn blank_request(&self) -> Pooled<Request> {
        let spare = self.spare.borrow_mut().pop();
        let mut request =
            spare.unwrap_or_else(|| Pooled::new(Request::new(Arc::clone(&self.routes))));
        request.departure.renew();
        request
    }

    #[inline(always)]
    pub(crate) fn recycle(&self, mut request: Pooled<Request>) {
        request.clear();
        let mut spare = self.spare.borrow_mut();
        if spare.len() < SPARE_COUNT_MAX {
            spare.push(request);
        }
    }

    /// Routes the request and runs its handler as far as it goes without waiting.
    #[inline]
    pub(crate) fn dispatch(self: &Rc<Self>, mut request: Pooled<Request>) -> Dispatched {
        let Some(plain) = self.route(&mut request) else { return self.start(request) };
        let response = plain(&mut request);
        Dispatched::Ready(request, response)
    }

    /// The first half of a dispatch: the handler to call now, if it is a plain one.
    #[inline(always)]
    pub(crate) fn route(&self, request: &mut Request) -> Option<&Plain> {
        let endpoint = self.routes.resolve(request);
        endpoint.handler.as_plain().inspect(|_| endpoint.label.enter())
    }

    /// The second half, for any other. Most never wait, and one poll in place spares them a task.
    #[inline(never)]
    pub(crate) fn start(self: &Rc<Self>, mut request: Pooled<Request>) -> Dispatched {
        let (app, departure) = (Rc::clone(self), request.departure.clone());
        let mut answer = PooledFuture::new(async move {
            let endpoint = app.routes.endpoint(request.endpoint);
            let response = {
                let mut run = pin!(endpoint.handler.chain().run(&mut request));
                let labelled = poll_fn(|cx| {
                    endpoint.label.enter();
                    run.as_mut().poll(cx)
                });
                labelled.await
            };
            (request, response.sendable())
        });
        match Pin::new(&mut answer).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready((request, response)) => Dispatched::Ready(request, response),
            Poll::Pending => Dispatched::Waiting(answer, departure),
        }
    }
}
